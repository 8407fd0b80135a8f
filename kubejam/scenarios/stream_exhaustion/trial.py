"""Runs the Jobs of one variant on one node, and measures the kubelet's connections and heartbeats."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack

from msgspec.structs import replace

from kubejam.manifests import Manifest
from kubejam.report.model import Recorder, Series
from kubejam.scenarios.model import Outcome, Progress
from kubejam.scenarios.stream_exhaustion.verdict import Measurements, judge
from kubejam.stage.observers import Completions, Heartbeats, Readiness
from kubejam.stage.stage import monitor_lag, open_stage
from kubejam.stage.watching import watch
from kubejam.stage.workload import count_work, create_workload, work_paths
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_kubelet.node.heartbeat import LEASES
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.client import Client
from kubejam_wire.kube.reflector import Store

WINDOW = 600.0
"""Emulated seconds that an incident is watched for. A run that still makes progress goes on."""

_REAL_SECONDS_BETWEEN_LOOKS = 0.2
_CONNECTIONS_SHOWN = 3
_REPORTING_TIME = 60.0  # For a pod's end to reach its Job, behind the QPS bucket.


class Trial:
    def __init__(
        self, release: Release, server: ServerSettings, template: list[Manifest], jobs: int, clock: Clock
    ) -> None:
        self._release = release
        self._template = template
        self._jobs = jobs
        self._total = count_work(template, jobs)
        self._clock = clock
        self._settings = server
        self._completions = Completions(clock)
        self._heartbeats = Heartbeats(clock)
        self._readiness = Readiness(clock, self._heartbeats)
        self._recorder = Recorder()
        self._last_running = 0.0
        self._closed = 0
        self._sampled_at = 0.0

    async def run(self, seed: int, progress: Callable[[Progress], None]) -> Outcome:
        async with AsyncExitStack() as stack:
            stage = await open_stage(
                stack, self._settings, self._clock, nodes=1, release=self._release, seed=seed
            )
            self._server = stage.server
            self._kubelet = stage.kubelet
            user = stage.user
            stores: dict[str, Store] = dict.fromkeys(work_paths(self._template), self._completions)
            stores |= {"/api/v1/nodes": self._readiness, LEASES: self._heartbeats}
            self._reflectors = watch(stack, user, stores)
            self._lag = monitor_lag(stack)
            self._kubelet.pool.forget_waits()
            self._start = self._clock.now()
            creating = asyncio.create_task(create_workload(user, self._template, self._jobs))
            stack.callback(creating.cancel)
            while not self._over(measured := self._measure()):
                self._sample(measured)
                progress(self._progress(measured))
                await asyncio.sleep(_REAL_SECONDS_BETWEEN_LOOKS)
                if creating.done():
                    creating.result()
            self._sample(measured)
            progress(self._progress(measured))
            series = self._series()
            warning = await _last_warning(user) if measured.jobs_finished < self._total else None
        outcome = judge(measured, self._clock.speed, warning)
        notes = (f"Note: {text}." for text in sorted(user.warnings))
        return replace(outcome, explanation=" ".join((outcome.explanation, *notes)), series=series)

    def _over(self, measured: Measurements) -> bool:
        if measured.jobs_finished >= self._total:
            return True
        if measured.seconds < WINDOW:
            return False
        return measured.incident or measured.symptoms_under_lag > 0 or self._stuck()

    def _stuck(self) -> bool:
        """Whether no Job has finished for a whole window, not counting lag, and no pod is about to."""
        clock = self._clock
        now = self._clock.now()
        since = max(self._completions.times.values(), default=self._start)
        lost = self._lag.lost(clock.monotonic(since), clock.monotonic(now)) * clock.speed
        if any(worker.will_finish for worker in self._kubelet.pods.workers.values()):
            self._last_running = now
        return now - since - lost >= WINDOW and now - self._last_running >= _REPORTING_TIME

    def _measure(self) -> Measurements:
        clock = self._clock
        start = self._start
        now = self._clock.now()
        pool = self._kubelet.pool
        heartbeat = self._kubelet.heartbeat
        finished = list(self._completions.times.values())
        outages = self._readiness.outages(now)
        failures = heartbeat.recent_failures
        lagged = {f for f in failures if self._lag.explains(f.started, f.ended)}
        grace = self._server.settings.node_grace_period
        silences = [(clock.monotonic(down - grace), clock.monotonic(down)) for down, _ in outages]
        end = finished[-1] if len(finished) >= self._total else now
        return Measurements(
            seconds=_tenths(now - start),
            jobs=self._total,
            jobs_finished=len(finished),
            jobs_failed=self._completions.failed,
            last_finished_seconds=_tenths(finished[-1] - start) if finished else None,
            longest_stall_seconds=_tenths(self._completions.longest_gap(start, end)),
            peak_watches=max(0, self._server.watches.peak - len(self._reflectors)),
            stream_limit=self._server.settings.max_streams,
            peak_streams_per_connection=pool.peak_streams,
            connections_opened=pool.dialled,
            pool_full_at_seconds=pool.first_full and _tenths(clock.at(pool.first_full) - start),
            longest_stream_wait_seconds=_tenths(pool.longest_wait * clock.speed),
            heartbeats_failed=heartbeat.failed,
            heartbeats_starved=sum(f.starved and f not in lagged for f in failures),
            not_ready_seconds=_tenths(sum(up - down for down, up in outages)),
            flaps=len(outages),
            longest_lag_seconds=_tenths(self._lag.longest * clock.speed),
            symptoms_under_lag=len(lagged) + sum(self._lag.explains(*s) for s in silences),
        )

    def _sample(self, measured: Measurements) -> None:
        pool = self._kubelet.pool
        self._draw_closes(pool.dialled - len(pool.connections), measured.seconds)
        used = [len(connection.streams) for connection in pool.connections]
        self._recorder.sample(
            measured.seconds,
            streams=max(used, default=0),
            stream_limit=measured.stream_limit,
            requests_waiting=pool.waiting,
            jobs_finished=measured.jobs_finished,
            not_ready=int(not self._readiness.ready),
        )
        if len(used) > 1 or "streams_elsewhere" in self._recorder.series:
            self._recorder.sample(measured.seconds, streams_elsewhere=sum(used) - max(used, default=0))

    def _draw_closes(self, closed: int, now: float) -> None:
        """A new connection fills within milliseconds, so sampling alone would miss most of the closes."""
        fresh = closed - self._closed
        for number in range(1, fresh + 1):
            between = self._sampled_at + (now - self._sampled_at) * number / (fresh + 1)
            self._recorder.sample(between, streams=0)
            self._recorder.mark(between, "connection_closed")
        self._closed = closed
        self._sampled_at = now

    def _series(self) -> Series:
        failures = [self._clock.at(failure.ended) for failure in self._kubelet.heartbeat.recent_failures]
        for key, times in (("heartbeat", self._heartbeats.times), ("heartbeat_failed", failures)):
            for time in times:
                self._recorder.mark(max(0.0, time - self._start), key)
        return self._recorder.series

    def _progress(self, measured: Measurements) -> Progress:
        pool = self._kubelet.pool
        ready = self._readiness.ready
        used = [len(connection.streams) for connection in pool.connections] or [0]
        note = f"{'+'.join(map(str, used))}/{measured.stream_limit} streams"
        if len(used) > _CONNECTIONS_SHOWN:
            note = f"{sum(used)} streams on {len(used)} connections"
        if pool.full:
            note += f", {pool.waiting} waiting"
        if not ready:
            note += ", NotReady"
        return Progress(measured.seconds, measured.jobs_finished, self._total, note, pool.full or not ready)


def _tenths(seconds: float) -> float:
    return round(max(0.0, seconds), 1)


async def _last_warning(user: Client) -> str | None:
    """Return the latest Warning event, which may explain why the workload is stuck."""
    events = await user.list("/api/v1/events", {"fieldSelector": "type=Warning"})
    # A pod that waits for room is only a consequence of whatever holds up the others.
    latest = max(
        events["items"],
        key=lambda event: (event.get("reason") != "FailedScheduling", event["lastTimestamp"] or ""),
        default=None,
    )
    return f"{latest.get('reason')}: {latest.get('message')}" if latest else None
