"""Runs one variant: a writer, a throttled watcher and a healthy one, each on a connection of its own."""

import asyncio
import statistics
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from typing import Annotated

import msgspec
from msgspec import Meta

from kubejam.report.model import Recorder
from kubejam.scenarios.model import Outcome, Progress
from kubejam.scenarios.slow_watcher.verdict import Measurements, judge
from kubejam.stage.stage import monitor_lag, open_stage
from kubejam.stage.watching import watch
from kubejam_apiserver.codecs.json import event_line
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_wire.kube.client import Client, connect
from kubejam_wire.kube.objects import Object

_MAPS = "/api/v1/namespaces/default/configmaps"
_SLOW = {"user_agent": "slow-watcher", "verb": "watch"}
_CALM = 2.0
_LONGEST_RECOVERY = 10.0
_CAUGHT_UP = 5
_BETWEEN_LOOKS = 0.1
_COMPACTIONS_PER_HISTORY = 20


class Settings(msgspec.Struct, frozen=True):
    read_rate: Annotated[int, Meta(ge=10, le=1000)] = 40
    burst_rate: Annotated[int, Meta(ge=1, le=2000)] = 50
    burst_seconds: Annotated[int, Meta(ge=1, le=120)] = 12
    history: Annotated[int, Meta(ge=20, le=10_000)] = 200
    reconnect_ms: Annotated[int, Meta(ge=0, le=10_000)] = 200


class Trial:
    def __init__(self, settings: Settings, buffer: Mapping[str, object]) -> None:
        self._settings = settings
        self._buffer = buffer
        self._written: list[float] = []
        """When each write was sent. Its number is in the object."""
        self._versions: list[str] = []
        self._slow = _Reader(self._written)
        self._healthy = _Reader(self._written)
        self._recorder = Recorder()
        self._overflows = 0
        self._peak_behind = 0
        self._delays_sampled = 0

    async def run(self, progress: Callable[[Progress], None]) -> Outcome:
        settings = self._settings
        self._progress = progress
        async with AsyncExitStack() as stack:
            stage = await open_stage(stack, ServerSettings(controllers=("none",)), Clock())
            self._server = stage.server
            self._writer = stage.user
            await self._set_up(stack)
            lag = monitor_lag(stack)
            self._start = self._next_look = time.monotonic()
            await self._write(settings.read_rate / 2, _CALM)
            first = len(self._written)
            began = time.monotonic()
            await self._write(settings.burst_rate, settings.burst_seconds)
            last = len(self._written)
            ended = time.monotonic()
            await self._write(settings.read_rate / 2, _LONGEST_RECOVERY, lambda: self._behind <= _CAUGHT_UP)
            recovery = time.monotonic() - ended if self._behind <= _CAUGHT_UP else None
            await self._write(settings.read_rate / 2, _CALM)
            self._sample()
            delays = [delay for number, delay in self._healthy.delays if first <= number < last] or [0.0]
            measured = Measurements(
                seconds=round(time.monotonic() - self._start, 1),
                burst_rate_asked=settings.burst_rate,
                burst_rate_reached=round((last - first) / (ended - began), 1),
                forced_closes=0 if self._resumes else self._overflows,
                pauses=self._overflows if self._resumes else 0,
                relists=len(self._slow.lists) - 1,
                peak_events_behind=self._peak_behind,
                caught_up_seconds=None if recovery is None else round(recovery, 1),
                healthy_median_delay_ms=round(statistics.median(delays) * 1000, 1),
                healthy_longest_delay_ms=round(max(delays) * 1000, 1),
                lag_share=round(lag.lost(began, ended) / (ended - began), 3),
            )
        for listed in self._slow.lists[1:]:
            self._recorder.mark(listed - self._start, "relisted")
        return msgspec.structs.replace(judge(measured, settings.read_rate), series=self._recorder.series)

    @property
    def _resumes(self) -> bool:
        return self._buffer.get("overflow") == "resume"

    @property
    def _behind(self) -> int:
        return len(self._written) - 1 - self._slow.latest

    async def _set_up(self, stack: AsyncExitStack) -> None:
        server = self._server
        settings = self._settings
        other, healthy = [await stack.enter_async_context(connect(server.access())) for _ in range(2)]
        created = await self._writer.post(_MAPS, _numbered(-1))
        event_size = len(event_line("MODIFIED", msgspec.json.encode(created)))
        _, _, buffer = await server.faults.add_all(
            [
                {"fault": "throttle", "match": _SLOW, "bytes_per_second": settings.read_rate * event_size},
                {"fault": "delay", "match": _SLOW, "duration": settings.reconnect_ms / 1000},
                {"fault": "watch_buffer", "match": _SLOW, **self._buffer},
            ]
        )
        self._rule = buffer.id
        slow = Client(server.access(), other.pool, server.clock, user_agent=_SLOW["user_agent"])
        watch(stack, slow, {_MAPS: self._slow})
        watch(stack, healthy, {_MAPS: self._healthy})
        while len(server.watches) < 2:
            await asyncio.sleep(_BETWEEN_LOOKS)

    async def _write(self, rate: float, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        """Write at a rate on a fixed schedule, so that a late write does not delay the next one."""
        due = time.monotonic()
        end = due + seconds
        history = self._settings.history
        while (now := time.monotonic()) < end and not done():
            self._written.append(now)
            stored = await self._writer.put(f"{_MAPS}/counter", _numbered(len(self._written) - 1))
            self._versions.append(stored["metadata"]["resourceVersion"])
            if (count := len(self._versions)) > history and count % (
                history // _COMPACTIONS_PER_HISTORY
            ) == 0:
                await self._server.faults.add({"fault": "compact", "revision": self._versions[-history]})
            if now >= self._next_look:
                self._sample()
            due += 1 / rate
            await asyncio.sleep(min(due, end) - time.monotonic())

    def _sample(self) -> None:
        now = time.monotonic()
        settings = self._settings
        behind = self._behind
        seconds = now - self._start
        self._next_look = now + _BETWEEN_LOOKS
        overflows = self._server.faults.get(self._rule).fired
        for _ in range(overflows - self._overflows):
            self._recorder.mark(seconds, "paused" if self._resumes else "closed")
        self._overflows = overflows
        self._peak_behind = max(self._peak_behind, behind)
        fresh = self._healthy.delays[self._delays_sampled :]
        self._delays_sampled = len(self._healthy.delays)
        if fresh:
            self._recorder.sample(seconds, healthy_delay=round(max(delay for _, delay in fresh) * 1000))
        if seconds >= 1:
            self._recorder.sample(seconds, written=len(self._written) - bisect_left(self._written, now - 1))
        self._recorder.sample(seconds, read_rate=settings.read_rate, behind=behind, history=settings.history)
        closes = 0 if self._resumes else overflows
        note = f"{behind} events behind" + (f", {closes} closes" if closes else "")
        self._progress(Progress(seconds, self._slow.latest + 1, len(self._written), note, closes > 0))


def _numbered(number: int) -> Object:
    """Return the object. Every version has the same size, so a rate in bytes is also one in events."""
    return {"metadata": {"name": "counter"}, "data": {"number": f"{number:09}"}}


class _Reader:
    """A reflector's store that notes which write it has reached, and how late each event came."""

    def __init__(self, written: list[float]) -> None:
        self.latest = -1
        self.lists: list[float] = []
        self.delays: list[tuple[int, float]] = []
        self._written = written

    def replace(self, items: list[Object]) -> None:
        self.lists.append(time.monotonic())
        self.latest = int(items[0]["data"]["number"])

    def apply(self, event_type: str, obj: Object) -> None:
        self.latest = int(obj["data"]["number"])
        self.delays.append((self.latest, time.monotonic() - self._written[self.latest]))
