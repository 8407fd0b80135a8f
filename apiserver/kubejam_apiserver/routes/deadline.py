"""How long a handler may take, and kube-apiserver's two forms of 504.

When the deadline passes, the real server answers with JSON that is labelled as text. Its handlers
of writes give up sooner, and answer with an ordinary Status. A watch has only its own
`timeoutSeconds`, and logs, exec and the like have no deadline.
"""

import asyncio
import types
from collections.abc import Awaitable, Generator
from contextlib import suppress

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request

_FINISHED = object()
_WRITE_TIMEOUT = 34.0
_WRITES = ("create", "update", "patch", "delete", "deletecollection")
_TIMED_OUT = msgspec.json.encode(
    {
        "metadata": {},
        "status": "Failure",
        "message": "Timeout: request did not complete within the allotted timeout",
        "reason": "Timeout",
        "details": {},
        "code": 504,
    }
)


async def within_deadline(longest: float, proceed: Handler, request: Request) -> None:
    if request.long_running and request.verb != "watch":
        await proceed(request)
        return
    seconds = request.timeout(longest)
    capped = seconds > _WRITE_TIMEOUT and request.verb in _WRITES
    try:
        await _limited(proceed(request), _WRITE_TIMEOUT if capped else seconds)
    except TimeoutError:
        if capped:
            raise status.timed_out("context deadline exceeded") from None
        if request.exchange.started:
            request.exchange.end()
        else:
            request.reply_text(_TIMED_OUT.decode() + "\n", 504)


async def _limited(work: Awaitable[None], seconds: float) -> None:
    """Act as `asyncio.wait_for`, but set the timer only if the work has to wait, which few requests do."""
    steps = work.__await__()
    if (awaited := next(steps, _FINISHED)) is not _FINISHED:
        async with asyncio.timeout(seconds):
            await _remaining(steps, awaited)


@types.coroutine
def _remaining(steps: Generator[object, None, None], awaited: object) -> Generator[object, None, None]:
    """Run the rest of a coroutine that has just begun to wait for `awaited`."""
    with suppress(StopIteration):
        while True:
            try:
                yield awaited
            except BaseException as error:
                awaited = steps.throw(error)
            else:
                awaited = steps.send(None)
