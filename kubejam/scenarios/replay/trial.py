"""Runs one variant's plan from start to end."""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from kubejam.report.model import Recorder, Series
from kubejam.scenarios.file.plan import Plan
from kubejam.scenarios.model import Outcome, Progress
from kubejam.scenarios.replay.cluster import ScenarioCluster
from kubejam.scenarios.replay.sources import Sources
from kubejam.scenarios.replay.statistics import series_of
from kubejam.scenarios.replay.timeline import Timeline
from kubejam.scenarios.replay.verdict import Evidence, judge
from kubejam.stage.stage import monitor_lag
from kubejam.terminal import printable
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_base.clock import Clock
from kubejam_base.lag import LagMonitor
from kubejam_kubelet.node import heartbeat

_SECONDS_BETWEEN_READINGS = 1.0
_PAUSE_PER_CPU_SECOND = 10
"""If the measures are costly to read, they are read less often, so that they do not become the load."""
_MEASURES_IN_PROGRESS = 2


def step_key(index: int) -> str:
    """Return the key of a step's marks among the series."""
    return f"timeline[{index}]"


class Trial:
    def __init__(self, plan: Plan, folder: Path, clock: Clock) -> None:
        self._plan = plan
        self._folder = folder
        self._clock = clock
        self._stalls: list[tuple[float, float]] = []
        timeouts = (group.timeout for group in plan.clients.values() if group.requests)
        self._shortest_timeout = min(heartbeat.TIMEOUT, plan.control_plane.request_timeout, *timeouts)

    async def run(self, progress: Callable[[Progress], None]) -> Outcome:
        plan = self._plan
        clock = self._clock
        async with AsyncExitStack() as stack:
            server = ControlPlane(plan.control_plane.server_settings(clock), clock)
            cluster = ScenarioCluster(plan, self._folder, await stack.enter_async_context(server), stack)
            timeline = Timeline(cluster)
            await timeline.prepare()
            await cluster.start_groups()
            lag = monitor_lag(stack)
            sources = Sources(cluster, timeline, lag)
            cluster.spawn(timeline.follow(sources.start))
            await self._watch(cluster, timeline, sources, lag, progress)
            end = await sources.read(final=True)
            cluster.on_call.clear()
        verdict, explanation = judge(plan, sources.samples, end, self._stalls, clock.speed)
        if failed := next((each for each in cluster.exits if each.ending.code), None):
            explanation += f" Note: {failed.member} {failed.ending}"
        measured = Evidence(plan, sources.samples, end).measured()
        return Outcome(verdict, measured, explanation, self._series(sources, timeline, end))

    async def _watch(
        self,
        cluster: ScenarioCluster,
        timeline: Timeline,
        sources: Sources,
        lag: LagMonitor,
        progress: Callable[[Progress], None],
    ) -> None:
        plan = self._plan
        now = 0.0
        while True:
            if cluster.failure is not None:
                raise cluster.failure
            began = time.process_time()
            before = now
            now = await sources.read()
            self._note_stall(lag, sources.start, before, now)
            evidence = Evidence(plan, sources.samples, now)
            progress(self._progress(evidence, timeline, now))
            if now >= plan.duration or (plan.until and not evidence.unmet(plan.until)):
                return
            costly = (time.process_time() - began) * _PAUSE_PER_CPU_SECOND * self._clock.speed
            await self._clock.sleep(min(max(_SECONDS_BETWEEN_READINGS, costly), plan.duration - now))

    def _note_stall(self, lag: LagMonitor, start: float, before: float, now: float) -> None:
        """If lag could have made a request time out, leave out that time and the timeout that follows."""
        clock = self._clock
        since = min(before, now - self._shortest_timeout)
        if lag.explains(clock.monotonic(start + since), clock.monotonic(start + now)):
            if self._stalls and self._stalls[-1][1] >= since:
                since = self._stalls.pop()[0]
            self._stalls.append((since, now + self._shortest_timeout))

    def _progress(self, evidence: Evidence, timeline: Timeline, now: float) -> Progress:
        """Show the measures that the verdict rests on, or the latest step until their windows begin."""
        conditions = self._plan.verdict.incident.when
        known = [name for name in (*conditions, *self._plan.measures) if evidence.value(name) is not None]
        shown = list(dict.fromkeys(known))[:_MEASURES_IN_PROGRESS]
        note = ", ".join(f"{_in_words(name)} {evidence.text(name)}" for name in shown)
        notes = (self._plan.timeline[index].note for index, _ in reversed(timeline.taken))
        note = note or printable(next(filter(None, notes), ""))
        total = round(self._plan.duration)
        return Progress(now, min(round(now), total), total, note, not evidence.unmet(conditions))

    def _series(self, sources: Sources, timeline: Timeline, end: float) -> Series:
        recorder = Recorder()
        measures = self._plan.measures
        all_drawn = not any(measure.chart for measure in measures.values())
        for name, measure in measures.items():
            points = series_of(measure, sources.samples[name], end) if measure.chart or all_drawn else []
            for at, value in points:
                if measure.style == "marks":
                    recorder.mark(at, name)
                else:
                    recorder.sample(at, **{name: round(value, 3)})
        for index, at in timeline.taken:
            if self._plan.timeline[index].note:
                recorder.mark(max(0.0, at - sources.start), step_key(index))
        return recorder.series


def _in_words(measure: str) -> str:
    return measure.removesuffix("_seconds").replace("_", " ")
