"""Runs one variant: callers watch Events and leave, while another client lists. Times are emulated."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from msgspec.structs import replace

from kubejam.report.model import Recorder
from kubejam.scenarios.etcd_watch_leak.settings import Settings
from kubejam.scenarios.etcd_watch_leak.verdict import Measurements, judge
from kubejam.scenarios.model import Outcome, Progress
from kubejam.stage.stage import monitor_lag, open_etcd, open_stage
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.settings import EtcdSettings
from kubejam_base.clock import Clock
from kubejam_base.tasks import a_few_at_a_time, together
from kubejam_wire.kube.client import ApiError
from kubejam_wire.kube.objects import Object

_EVENTS = "/api/v1/namespaces/default/events"
_PROBES = {
    "events": _EVENTS,
    "events_k8s_io": "/apis/events.k8s.io/v1/namespaces/default/events",
    "pods": "/api/v1/namespaces/default/pods",
}
_REQUEST_TIMEOUT = 60.0
_WATCH_PERIOD = 1.0
_PROBE_PERIOD = 5.0
_PATIENCE = 20.0


class Trial:
    def __init__(self, settings: Settings, etcd: EtcdSettings, clock: Clock, *, reads_first: bool) -> None:
        self._settings = settings
        self._server = ServerSettings(controllers=(), etcd=etcd, request_timeout=clock.real(_REQUEST_TIMEOUT))
        self._clock = clock
        self._reads_first = reads_first
        self._recorder = Recorder()
        self._answers: Counter[tuple[str, int]] = Counter()
        self._cancelled = self._lagged = 0
        self._first_504: float | None = None
        self._start = 0.0

    async def run(self, progress: Callable[[Progress], None]) -> Outcome:
        async with AsyncExitStack() as stack:
            self._etcd, settings = await open_etcd(stack, self._server)
            self._user = (await open_stage(stack, settings, self._clock)).user
            events = map(_event, range(self._settings.events))
            await a_few_at_a_time(events, lambda event: self._user.post(_EVENTS, event))
            self._lag = monitor_lag(stack)
            self._start = self._clock.now()
            async with asyncio.TaskGroup() as group:
                sampling = group.create_task(self._sample(progress))
                probing = group.create_task(self._probe_periodically())
                await self._call_and_leave()
                await self._clock.sleep(_PROBE_PERIOD)
                afterwards, *_ = await together(map(self._probe, _PROBES))
                probing.cancel()
                sampling.cancel()
            measured = self._measure(afterwards)
        return replace(judge(measured, self._clock.speed), series=self._recorder.series)

    @property
    def _seconds(self) -> float:
        return round(self._clock.now() - self._start, 1)

    @property
    def _orphans(self) -> int:
        """The number of watch streams that are open at etcd and carry no watch."""
        return sum(not stream.watchers for stream in self._etcd.watch_streams)

    async def _call_and_leave(self) -> None:
        """Start the callers in turn. Each waits longer for the one before it if the host is lagging."""
        async with asyncio.TaskGroup() as callers:
            for _ in range(self._settings.watches):
                began = time.monotonic()
                caller = callers.create_task(self._watch_briefly())
                await self._clock.sleep(_WATCH_PERIOD)
                while not caller.done() and self._lag.explains(began, time.monotonic()):
                    await self._clock.sleep(_WATCH_PERIOD / 4)

    async def _watch_briefly(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._clock.real(_PATIENCE)):
                with await self._user.watch(_EVENTS, {}) as stream:
                    unread = self._settings.events if self._reads_first else 1
                    while unread > 0 and (data := await stream.read()):
                        unread -= data.count(b"\n")
                    if self._reads_first:  # Only silence tells it that the initial events are over.
                        await self._clock.sleep(_WATCH_PERIOD)
        self._cancelled += 1

    async def _probe_periodically(self) -> None:
        async with asyncio.TaskGroup() as probes:
            while True:
                for resource in _PROBES:
                    probes.create_task(self._probe(resource))
                await self._clock.sleep(_PROBE_PERIOD)

    async def _probe(self, resource: str) -> int:
        began = time.monotonic()
        code = 200
        try:
            await self._user.get(_PROBES[resource], {"limit": "1"})
        except ApiError as error:
            code = error.code
            self._lagged += self._lag.explains(began, time.monotonic())
        if code == 504 and self._first_504 is None:
            self._first_504 = self._seconds
        self._answers[resource, code] += 1
        self._recorder.mark(self._seconds, f"{resource}_{code}")
        return code

    async def _sample(self, progress: Callable[[Progress], None]) -> None:
        limit = self._server.etcd.max_streams
        while True:
            seconds = self._seconds
            orphans = self._orphans
            failed = self._answers["events", 504]
            self._recorder.sample(seconds, watches_cancelled=self._cancelled, orphaned_streams=orphans)
            if limit:
                self._recorder.sample(seconds, stream_limit=limit)
            note = f"{orphans} streams orphaned" + (f", {failed} Events lists gave 504" if failed else "")
            progress(Progress(seconds, self._cancelled, self._settings.watches, note, 0 < limit <= orphans))
            await asyncio.sleep(0.2)

    def _measure(self, afterwards: int) -> Measurements:
        counts = {f"{name}_{code}": self._answers[name, code] for name in _PROBES for code in (200, 504)}
        return Measurements(
            seconds=self._seconds,
            watches_cancelled=self._cancelled,
            orphaned_streams=self._orphans,
            stream_limit=self._server.etcd.max_streams or None,
            first_504_seconds=self._first_504,
            events_status_afterwards=afterwards,
            failures_under_lag=self._lagged,
            **counts,
        )


def _event(index: int) -> Object:
    return {
        "metadata": {"name": f"web-{index}.pulled"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": f"web-{index}"},
        "source": {"component": "kubelet", "host": "node-0"},
        "type": "Normal",
        "reason": "Pulled",
        "message": 'Container image "example.com/web:1" already present on machine',
        "count": 1,
    }
