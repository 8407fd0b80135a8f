"""Runs one variant: a writer, a slow watcher and a healthy one, each on a connection of its own."""

import asyncio
import statistics
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from kubejam.report.model import Recorder
from kubejam.scenarios.model import Outcome, Progress
from kubejam.scenarios.slow_watcher.reader import Position, read_slowly
from kubejam.scenarios.slow_watcher.verdict import Measurements, judge
from kubejam.stage.stage import monitor_lag, open_stage
from kubejam.stage.watching import watch
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.cache import HISTORY_BYTES
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.client.pool import GO_CURRENT, Pool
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
    reconnect_ms: Annotated[int, Meta(ge=0, le=10_000)] = 0
    object_kib: Annotated[int, Meta(ge=1, le=1000)] = 2
    window_kib: Annotated[int, Meta(ge=64, le=1 << 20)] = 64

    def __post_init__(self) -> None:
        if self.history * self.object_kib << 10 > HISTORY_BYTES:
            limit = HISTORY_BYTES >> 20
            raise ValueError(f"the watch cache holds {limit} MiB of history; lower history or object_kib")


class Trial:
    def __init__(self, settings: Settings, buffer: Mapping[str, object]) -> None:
        self._settings = settings
        self._buffer = buffer
        self._written: list[float] = []
        """When each write was sent. Its number is in the object."""
        self._versions: list[str] = []
        self._slow = Position(self._written)
        self._healthy = Position(self._written)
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
                longest_lag_ms=round(lag.longest * 1000),
            )
        for listed in self._slow.lists[1:]:
            self._recorder.mark(listed - self._start, "relisted")
        return replace(judge(measured, settings.read_rate), series=self._recorder.series)

    @property
    def _resumes(self) -> bool:
        return self._buffer.get("overflow") == "resume"

    @property
    def _behind(self) -> int:
        return len(self._written) - 1 - self._slow.latest

    async def _set_up(self, stack: AsyncExitStack) -> None:
        server = self._server
        settings = self._settings
        healthy = await stack.enter_async_context(connect(server.access()))
        pool = Pool(server.access().endpoint, replace(GO_CURRENT, stream_window=settings.window_kib << 10))
        stack.push_async_callback(pool.aclose)
        await self._writer.post(_MAPS, self._numbered(-1))
        self._rule = (await server.faults.add({"fault": "watch_buffer", "match": _SLOW, **self._buffer})).id
        slow = Client(server.access(), pool, server.clock, user_agent=_SLOW["user_agent"])
        tasks = Tasks()
        stack.push_async_callback(tasks.aclose)
        tasks.spawn(read_slowly(slow, _MAPS, self._slow, settings.read_rate, settings.reconnect_ms / 1000))
        watch(stack, healthy, {_MAPS: self._healthy})
        while len(server.watches) < 2:
            await asyncio.sleep(_BETWEEN_LOOKS)

    async def _write(self, rate: float, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        """Write at a rate on a fixed schedule, so that a late write does not delay the next one."""
        due = time.monotonic()
        end = due + seconds
        while (now := time.monotonic()) < end and not done():
            self._written.append(now)
            stored = await self._writer.put(f"{_MAPS}/counter", self._numbered(len(self._written) - 1))
            self._versions.append(stored["metadata"]["resourceVersion"])
            await self._limit_history()
            if now >= self._next_look:
                self._sample()
            due += 1 / rate
            await asyncio.sleep(min(due, end) - time.monotonic())

    async def _limit_history(self) -> None:
        """Keep the server's history at the size that the settings give, whatever the watchers do."""
        history = self._settings.history
        count = len(self._versions)
        if count > history and count % (history // _COMPACTIONS_PER_HISTORY) == 0:
            await self._server.compact(int(self._versions[-history]))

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

    def _numbered(self, number: int) -> Object:
        padding = "x" * (self._settings.object_kib << 10)
        return {"metadata": {"name": "counter"}, "data": {"number": str(number), "padding": padding}}
