"""A container's log."""

import math
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from itertools import islice

from kubejam_base import realtime
from kubejam_kubelet.pods.run import Run
from kubejam_kubelet.serving.call import Call, Refusal, until
from kubejam_wire.kube.objects import parse_timestamp

Line = tuple[float, str]

_LINES_PER_WRITE = 500
_WAITING_FOR = {
    "ErrImagePull": "image can't be pulled",
    "ImagePullBackOff": "trying and failing to pull image",
}


async def serve(call: Call) -> None:
    exchange = call.exchange
    run = _choose_run(call)
    try:
        tail = int(call.parameter("tailLines") or run.lines_written)
        room = int(call.parameter("limitBytes") or 2**63)
        since = _since(call)
    except (ValueError, OverflowError) as error:
        raise Refusal(400, f"Unable to decode query: {error}") from None
    exchange.start(200, [("content-type", "text/plain")])
    async with aclosing(batches(run, run.lines_written - tail, follow=call.flag("follow"))) as log:
        async for lines in log:
            data = encode((line for line in lines if line[0] >= since), timestamps=call.flag("timestamps"))
            exchange.write(data[: max(0, room)])
            if (room := room - len(data)) <= 0 or exchange.ended:
                return
            await exchange.drained()


async def batches(run: Run, position: int, *, follow: bool) -> AsyncGenerator[list[Line], None]:
    """Yield the log from a line's number on. With `follow`, go on until the run has ended."""

    def has_news() -> bool:
        return run.lines_written > position or run.finished is not None

    while True:
        unread = max(0, run.lines_written - position)
        position = run.lines_written
        lines = list(islice(reversed(run.log), min(unread, len(run.log))))[::-1]
        for start in range(0, len(lines), _LINES_PER_WRITE):
            yield lines[start : start + _LINES_PER_WRITE]
        if not follow or (run.finished is not None and position == run.lines_written):
            return
        await until(has_news, run)


def encode(lines: Iterable[Line], *, timestamps: bool = False) -> bytes:
    texts = (f"{_timestamp(at)} {text}\n" if timestamps else f"{text}\n" for at, text in lines)
    return "".join(texts).encode(errors="surrogateescape")


def _timestamp(at: float) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(at))}.{int(at % 1 * 1e9):09}Z"


def _since(call: Call) -> float:
    if seconds := call.parameter("sinceSeconds"):
        return realtime.time() - int(seconds)
    return parse_timestamp(text) if (text := call.parameter("sinceTime")) else -math.inf


def _choose_run(call: Call) -> Run:
    where = f'container "{call.subject}" in pod "{call.pod_name}"'
    if (container := call.pod().container(call.subject)) is None:
        raise Refusal(400, f"{where} is not available")
    if call.flag("previous"):
        if container.previous_run is None:
            raise Refusal(400, f"previous terminated {where} not found")
        return container.previous_run
    if container.run is None:
        reason = container.waiting.reason if container.waiting else "no logs yet"
        raise Refusal(400, f"{where} is waiting to start: {_WAITING_FOR.get(reason, reason)}")
    return container.run
