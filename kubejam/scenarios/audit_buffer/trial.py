"""Runs one variant: callers rewrite one object, and the server audits that to a slow disk.

The callers and the disk advance in the same steps. A slow host therefore stretches the run, and
leaves the race between them as it was.
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec

from kubejam.report.model import Recorder
from kubejam.scenarios.audit_buffer.disk import SlowDisk
from kubejam.scenarios.audit_buffer.settings import Settings
from kubejam.scenarios.audit_buffer.verdict import Measurements, judge
from kubejam.scenarios.memory import mebibytes, resident_bytes
from kubejam.scenarios.model import Outcome, Progress
from kubejam.stage.stage import monitor_lag, open_stage
from kubejam_apiserver.front.audit.settings import API_VERSION, AuditSettings, LogSettings
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_base.lag import LagMonitor
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.client import REQUEST_ERRORS, Client

CALLERS = 32
"""While all of them wait for an answer, a request that is due is not made."""

_STEPS_PER_SECOND = 100
_STEPS_BETWEEN_LOOKS = 25
_LONGEST_STRETCH = 4
_MOMENT = 0.001
_CONFIGMAPS = "/api/v1/namespaces/default/configmaps"


class Trial:
    def __init__(self, settings: Settings, level: str, log: LogSettings) -> None:
        self._settings = settings
        self._level = level
        self._log = log
        self._object = {"metadata": {"name": "busy"}, "data": {"filler": "x" * settings.object_bytes}}
        self._recorder = Recorder()
        self._latencies: list[float] = []
        self._waiting = self._offered = self._failed = self._charted = 0
        self._peak_events = self._peak_bytes = self._peak_growth = 0
        self._first_drop: float | None = None

    async def run(self, progress: Callable[[Progress], None]) -> Outcome:
        async with AsyncExitStack() as stack:
            # Both ends hold the FIFO open, so the folder can go before anything can interrupt the run.
            with tempfile.TemporaryDirectory(prefix="kubejam-") as folder:
                self._disk = SlowDisk(Path(folder))
                stack.callback(self._disk.close)
                stage = await open_stage(stack, self._server_settings(Path(folder)), Clock())
            stack.callback(self._disk.unthrottle)  # The server flushes its buffer as it stops.
            assert stage.server.auditor is not None
            self._counters = stage.server.auditor.counters
            client = stage.user
            await client.post(_CONFIGMAPS, self._object)
            callers = Tasks()
            stack.push_async_callback(callers.aclose)
            lag = monitor_lag(stack)
            self._start = time.monotonic()
            self._baseline = resident_bytes()
            await self._drive(client, callers, progress)
            outcome = judge(self._measure(lag), self._settings)
        return msgspec.structs.replace(outcome, series=self._recorder.series)

    def _server_settings(self, folder: Path) -> ServerSettings:
        policy = folder / "policy.json"
        rules = [{"level": self._level, "verbs": ["update"]}]
        policy.write_bytes(msgspec.json.encode({"apiVersion": API_VERSION, "kind": "Policy", "rules": rules}))
        audit = AuditSettings(
            policy_file=policy, log=msgspec.structs.replace(self._log, path=str(self._disk.path))
        )
        return ServerSettings(controllers=("none",), audit=audit)

    async def _drive(self, client: Client, callers: Tasks, progress: Callable[[Progress], None]) -> None:
        settings = self._settings
        for step in range(1, settings.seconds * _STEPS_PER_SECOND + 1):
            while self._offered < step * settings.rate // _STEPS_PER_SECOND:
                self._offered += 1
                if self._waiting < CALLERS:
                    self._waiting += 1
                    callers.spawn(self._update(client))
                await asyncio.sleep(0)  # So that only the audit can keep all callers waiting.
            await self._write(settings.disk_kib_per_second * 1024 // _STEPS_PER_SECOND)
            self._note_peaks()
            if step % _STEPS_BETWEEN_LOOKS == 0:
                progress(self._sample())
            if self._elapsed() > settings.seconds * _LONGEST_STRETCH:
                return
            await asyncio.sleep(step / _STEPS_PER_SECOND - self._elapsed())
        for _ in range(_STEPS_BETWEEN_LOOKS):  # For the last answers, unless the disk holds them up.
            await asyncio.sleep(bool(self._waiting) / _STEPS_PER_SECOND)
        self._note_peaks()
        progress(self._sample())

    async def _write(self, size: int) -> None:
        """Let the disk take `size` bytes. It waits for the server, so a slow host does not slow the disk."""
        while size:
            if taken := self._disk.take(size):
                size -= taken
            elif self._counters.held_events:
                await asyncio.sleep(_MOMENT)
            else:
                return

    async def _update(self, client: Client) -> None:
        """Send an update that changes nothing, so that only the audit takes memory."""
        began = time.monotonic()
        try:
            await client.put(f"{_CONFIGMAPS}/busy", self._object)
            self._latencies.append((time.monotonic() - began) * 1000)
        except REQUEST_ERRORS:
            self._failed += 1
        self._waiting -= 1

    def _elapsed(self) -> float:
        return time.monotonic() - self._start

    def _note_peaks(self) -> None:
        self._peak_events = max(self._peak_events, self._counters.held_events)
        self._peak_bytes = max(self._peak_bytes, self._counters.held_bytes)
        if self._first_drop is None and self._counters.errors:
            self._first_drop = round(self._elapsed(), 1)

    def _sample(self) -> Progress:
        counters = self._counters
        settings = self._settings
        now = self._elapsed()
        growth = max(0, resident_bytes() - self._baseline)
        dropped = counters.errors.total()
        self._peak_growth = max(self._peak_growth, growth)
        held = mebibytes(counters.held_bytes)
        self._recorder.sample(
            now,
            buffered=counters.held_events,
            buffered_mib=held,
            memory_growth_mib=mebibytes(growth),
            budget_mib=settings.budget_mib,
            written=self._disk.lines,
            dropped=dropped,
        )
        if self._log.mode == "batch":
            self._recorder.sample(now, buffer_size=self._log.batch_buffer_size)
        if recent := self._latencies[self._charted :]:
            self._recorder.sample(now, latency_ms=round(statistics.median(recent), 1))
            self._charted += len(recent)
        note = f"{counters.held_events} events in {held:.0f} MiB" + (
            f", {dropped} dropped" if dropped else ""
        )
        total = settings.rate * settings.seconds
        return Progress(now, len(self._latencies), total, note, held > settings.budget_mib)

    def _measure(self, lag: LagMonitor) -> Measurements:
        ordered = sorted(self._latencies)
        p50, p99 = (
            round(ordered[int(len(ordered) * share)], 1) if ordered else None for share in (0.5, 0.99)
        )
        return Measurements(
            seconds=round(self._elapsed(), 1),
            requests_offered=self._offered,
            requests_served=len(ordered),
            requests_failed=self._failed,
            latency_p50_ms=p50,
            latency_p99_ms=p99,
            events=self._counters.events,
            events_written=self._disk.lines,
            events_dropped=self._counters.errors.total(),
            first_drop_seconds=self._first_drop,
            bodies_logged=self._disk.saw_bodies,
            peak_buffered_events=self._peak_events,
            peak_buffered_mib=mebibytes(self._peak_bytes),
            memory_growth_mib=mebibytes(self._peak_growth),
            longest_lag_ms=round(lag.longest * 1000),
        )
