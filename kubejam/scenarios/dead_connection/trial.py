"""Runs one variant: a node's connection goes silent, and a pod is bound to the node meanwhile."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from itertools import pairwise

from msgspec.structs import replace

from kubejam.report.model import Recorder
from kubejam.scenarios.dead_connection.verdict import Measurements, judge
from kubejam.scenarios.model import Outcome, Progress
from kubejam.stage.observers import Heartbeats, Readiness
from kubejam.stage.stage import monitor_lag, open_stage
from kubejam.stage.watching import watch
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_kubelet.node.heartbeat import LEASES
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.objects import Object, dig

_PODS = "/api/v1/namespaces/default/pods"
_BEFORE_CUT = 25.0
"""Emulated seconds that are shown before the cut."""
_LONGEST_RECOVERY = 120.0
_SECONDS_BETWEEN_LOOKS = 1.0


class Trial:
    def __init__(self, release: Release, outage: int, clock: Clock) -> None:
        self._release = release
        self._outage = outage
        self._clock = clock
        self._heartbeats = Heartbeats(clock)
        self._readiness = Readiness(clock, self._heartbeats)
        self._pod = _PodStart(clock)
        self._recorder = Recorder()
        self._dials: list[float] = []

    async def run(self, progress: Callable[[Progress], None]) -> Outcome:
        clock = self._clock
        async with AsyncExitStack() as stack:
            stage = await open_stage(stack, ServerSettings(), clock, nodes=1, release=self._release)
            server = self._server = stage.server
            self._kubelet = stage.kubelet
            user = stage.user
            watch(stack, user, {"/api/v1/nodes": self._readiness, LEASES: self._heartbeats, _PODS: self._pod})
            self._lag = monitor_lag(stack)
            self._start = clock.now()
            await self._sample_until(progress, lambda: clock.now() - self._start >= _BEFORE_CUT)
            self._cut = clock.now()
            rule = {"fault": "blackhole", "at": "now", "match": {"user_agent": "kubelet/"}}
            killed = (await server.faults.add(rule | {"duration": clock.real(self._outage)})).fired
            spec = {
                "nodeName": stage.kubelet.identity.name,
                "containers": [{"name": "app", "image": "example.com/app"}],
            }
            await user.post(_PODS, {"metadata": {"name": "late"}, "spec": spec})
            await self._sample_until(progress, self._over)
            measured = self._measure(killed)
        failures = [clock.at(failure.ended) for failure in self._kubelet.heartbeat.recent_failures]
        marks = {"heartbeat": self._heartbeats.times, "heartbeat_failed": failures, "dialled": self._dials}
        for key, times in marks.items():
            for time in times:
                self._recorder.mark(max(0.0, time - self._start), key)
        return replace(judge(measured, clock.speed), series=self._recorder.series)

    def _over(self) -> bool:
        """Whether the node has recovered for two heartbeats, or the time for that has run out."""
        beats = sum(time > self._cut for time in self._heartbeats.times)
        recovered = beats >= 2 and self._readiness.ready and self._pod.running_at is not None
        return recovered or self._clock.now() - self._cut >= self._outage + _LONGEST_RECOVERY

    async def _sample_until(self, progress: Callable[[Progress], None], done: Callable[[], bool]) -> None:
        clock = self._clock
        total = round(_BEFORE_CUT + self._outage)
        while True:
            now = clock.now()
            ready = self._readiness.ready
            links = [link for link, client in self._server.journal.clients() if client.is_kubelet]
            self._dials += [at for link in links if (at := clock.at(link.opened)) not in self._dials]
            dead = any(link.blackhole and link.blackhole.silent for link in links)
            silence = now - max([self._start, *self._heartbeats.times[-1:]])
            self._recorder.sample(
                seconds := now - self._start,
                dead=int(dead),
                silence=round(silence, 1),
                grace_period=self._server.settings.node_grace_period,
                not_ready=int(not ready),
            )
            note = f"{'dead' if dead else 'live'} connection, last heartbeat {silence:.0f} s ago"
            note += "" if ready else ", NotReady"
            progress(Progress(seconds, min(round(seconds), total), total, note, dead or not ready))
            if done():
                return
            await clock.sleep(_SECONDS_BETWEEN_LOOKS)

    def _measure(self, killed: int) -> Measurements:
        clock = self._clock
        cut = self._cut
        now = self._clock.now()
        gap = max(pairwise((self._start, *self._heartbeats.times, now)), key=lambda gap: gap[1] - gap[0])
        dialled = next((at for at in self._dials if at > cut), None)
        running = self._pod.running_at
        return Measurements(
            seconds=round(now - self._start, 1),
            outage_seconds=self._outage,
            connections_killed=killed,
            reconnected_seconds=dialled and round(dialled - cut, 1),
            longest_heartbeat_gap_seconds=round(gap[1] - gap[0], 1),
            heartbeats_failed=self._kubelet.heartbeat.failed,
            not_ready_seconds=round(sum(up - down for down, up in self._readiness.outages(now)), 1),
            pod_started_seconds=running and round(running - cut, 1),
            lag_in_gap_seconds=round(self._lag.lost(*map(clock.monotonic, gap)) * clock.speed, 1),
        )


class _PodStart:
    def __init__(self, clock: Clock) -> None:
        self.running_at: float | None = None
        self._clock = clock

    def replace(self, items: list[Object]) -> None:
        for pod in items:
            self.apply("ADDED", pod)

    def apply(self, event_type: str, obj: Object) -> None:
        if self.running_at is None and dig(obj, "status", "phase") == "Running":
            self.running_at = self._clock.now()
