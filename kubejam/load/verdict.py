"""Decides whether the thresholds held, and whether the run can be believed. The first row that fits wins.

| What happened                                                    | Verdict      |
|------------------------------------------------------------------|--------------|
| Over a tenth of the load was sent late, or never                 | inconclusive |
| Someone else deleted the run's Nodes or pods                     | inconclusive |
| A threshold is missed even without the time the generator lost   | missed       |
| Pods did not start, or held watches did not open                 | inconclusive |
| A threshold is missed, but only with the generator's lost time   | inconclusive |
| Every threshold holds, that time included                        | passed       |
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from kubejam.load.measure.histogram import Timing
from kubejam.load.measure.server import ServerCost
from kubejam.load.measure.tally import Row, Tally
from kubejam.load.profile import FIGURES, Profile
from kubejam.load.traffic.arrivals import LATE
from kubejam.load.units import readable
from kubejam.terminal import counted

Verdict = Literal["passed", "missed", "inconclusive", "interrupted", "failed"]

FIGURE_LABELS = {
    "stream_wait": "wait for a stream",
    "watch_delay": "write to watcher",
    "pod_start": "pod start",
    "heartbeat_gap": "heartbeat gap",
}

_MOST_LATE = 0.1
_MOST_UNDELIVERED = 0.01
_MISSES_NAMED = 3
_WAY_OUT = "Lower the load, or spread it with --workers or --shards."


@dataclass(frozen=True, slots=True)
class Check:
    subject: str
    statistic: str
    limit: float
    value: float | None
    """It is None without data, and infinite if that rank belongs to an operation that never ended."""
    net: float | None
    """The value without the time that the generator itself lost."""
    detail: str = ""

    @property
    def held(self) -> bool:
        return self.value is not None and self.value <= self.limit

    @property
    def excused(self) -> bool:
        """Whether the threshold is missed only because of the generator's own delays."""
        return not self.held and self.net is not None and self.net <= self.limit

    def show(self, value: float | None) -> str:
        if value is None:
            return "no data"
        if self.statistic == "errors":
            return f"{value * 100:.3g}%"
        return "unfinished" if math.isinf(value) else readable(value)

    def __str__(self) -> str:
        text = f"{self.subject}: {self.statistic} {self.show(self.value)}, limit {self.show(self.limit)}"
        return f"{text} ({self.detail})" if self.detail else text


@dataclass(frozen=True, slots=True)
class Step:
    scale: float
    tally: Tally
    checks: list[Check]
    verdict: Verdict
    explanation: str
    server: ServerCost = field(default_factory=ServerCost)


def judge(profile: Profile, scale: float, tally: Tally, server: ServerCost) -> Step:
    checks = list(_checks(profile, tally))
    verdict, sentences = _decide(checks, tally)
    return Step(scale, tally, checks, verdict, " ".join([*sentences, *_rejections(tally, server)]), server)


def _decide(checks: list[Check], tally: Tally) -> tuple[Verdict, list[str]]:
    sums = Counter(tally.sums)
    due = tally.send_delay.count + sums["unsent"]
    late = min(due, sums["late"] + sums["unsent"])
    missed = [check for check in checks if not check.held]
    certain = [check for check in missed if not check.excused]
    undelivered = list(_undelivered(sums, tally))
    if late > _MOST_LATE * due:
        share = f"it sent {late / due:.0%} of the load more than {readable(LATE)} late, or not at all"
        return "inconclusive", [f"The generator was the bottleneck: {share}.", _WAY_OUT]
    if removed := list(_removed(sums)):
        return "inconclusive", [_not_delivered(removed)]
    if certain:
        return "missed", [_name(certain), *([_not_delivered(undelivered)] if undelivered else [])]
    if undelivered:
        return "inconclusive", [_not_delivered(undelivered)]
    if missed:
        cause = "The generator was the bottleneck: its own delays account for this."
        return "inconclusive", [cause, _name(missed), _WAY_OUT]
    return "passed", ["Every threshold held."]


def _removed(sums: Mapping[str, int]) -> Iterator[str]:
    if sums["nodes_deleted"]:
        yield f"someone else deleted {sums['nodes_deleted']} of its {counted(sums['nodes'], 'Node')}"
    if sums["pods_removed"] > _MOST_UNDELIVERED * sums["pods"]:
        yield f"someone else deleted or failed {sums['pods_removed']} of its {counted(sums['pods'], 'pod')}"


def _undelivered(sums: Mapping[str, int], tally: Tally) -> Iterator[str]:
    if sums["nodes_unchecked"]:
        yield "the server did not answer whether its Nodes still existed"
    starts = tally.figure("pod_start")
    pods = max(sums["pods"], starts.total)
    if starts.endless > _MOST_UNDELIVERED * pods:
        yield f"{starts.endless} of its {counted(pods, 'pod')} never started"
    if sums["watches_unopened"] > _MOST_UNDELIVERED * sums["watches"]:
        yield f"{sums['watches_unopened']} of its {sums['watches']} held watches never opened"


def _not_delivered(reasons: list[str]) -> str:
    return f"The run did not deliver the profile's load: {', and '.join(reasons)}."


def _rejections(tally: Tally, server: ServerCost) -> Iterator[str]:
    """Name each priority level that rejected requests, as the server counted or else as the run did."""
    rejected: Counter[str] = Counter()
    for row in tally.rows:
        rejected.update(row.rejected)
    reasons = {level.name: level.rejected for level in server.priority_levels if level.rejected}
    for name in sorted(rejected.keys() | reasons.keys()):
        number = max(rejected[name], sum(reasons.get(name, {}).values()))
        why = f" ({', '.join(reasons[name])})" if name in reasons else ""
        yield f"The priority level {name} rejected {counted(number, 'request')}{why}."


def _checks(profile: Profile, tally: Tally) -> Iterator[Check]:
    thresholds = profile.thresholds
    rows = [row for row in tally.rows if row.reportable]
    for row in rows:
        if row.latency.total or row.operation.source == "requests":
            yield from _timing_checks(
                row.operation.label, thresholds.of_verb(row.operation.verb), row.latency
            )
        if row.total or row.errors:
            yield _error_check(row, thresholds.errors)
    for figure in FIGURES:
        yield from _timing_checks(FIGURE_LABELS[figure], profile.limits_of(figure), tally.figure(figure))
    if not rows and not any(map(profile.limits_of, FIGURES)):
        yield from _timing_checks("any request", thresholds.of_verb("get"), Timing())


def _timing_checks(subject: str, limits: dict[str, float], timing: Timing) -> Iterator[Check]:
    for statistic, limit in limits.items():
        seen, net = (each.statistics(timing.total).get(statistic) for each in (timing.seen, timing.net))
        yield Check(subject, statistic, limit, seen, net)


def _error_check(row: Row, limit: float) -> Check:
    errors = sum(row.errors.values())
    own = min(row.errors.get("timeout", 0), row.latency.net.count - row.latency.seen.count)
    total = max(row.total + row.open_before, errors)
    detail = f"{errors} of {total}"
    return Check(row.operation.label, "errors", limit, errors / total, (errors - own) / total, detail)


def _name(checks: list[Check]) -> str:
    more = len(checks) - _MISSES_NAMED
    return "; ".join(map(str, checks[:_MISSES_NAMED])) + (f"; and {more} more." if more > 0 else ".")
