"""Whether the thresholds held, and whether the run can be believed.

| What happened                                                    | Verdict      |
|------------------------------------------------------------------|--------------|
| Over a tenth of the load was sent late, or never                 | inconclusive |
| A threshold is missed even without the time the generator lost   | missed       |
| A threshold is missed, but only with that time                   | inconclusive |
| Every threshold holds, that time included                        | passed       |
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kubejam.load.measure.histogram import Timing
from kubejam.load.measure.tally import Row, Tally
from kubejam.load.profile import FIGURES, Thresholds
from kubejam.load.traffic.arrivals import LATE
from kubejam.load.units import readable

Verdict = Literal["passed", "missed", "inconclusive", "interrupted", "failed"]

FIGURE_LABELS = {
    "stream_wait": "wait for a stream",
    "watch_delay": "write to watcher",
    "pod_start": "pod start",
    "heartbeat_gap": "heartbeat gap",
}

_MOST_LATE = 0.1
_MISSES_NAMED = 3
_WAY_OUT = "Lower the load, or spread it with --workers or --shards."


@dataclass(frozen=True, slots=True)
class Check:
    subject: str
    statistic: str
    limit: float
    value: float | None
    """None without data, and infinite where that rank belongs to what never ended."""
    net: float | None

    @property
    def held(self) -> bool:
        return self.value is not None and self.value <= self.limit

    @property
    def excused(self) -> bool:
        return not self.held and self.net is not None and self.net <= self.limit

    def show(self, value: float | None) -> str:
        if value is None:
            return "no data"
        if self.statistic == "errors":
            return f"{value * 100:.3g}%"
        return "unfinished" if math.isinf(value) else readable(value)

    def __str__(self) -> str:
        return f"{self.subject}: {self.statistic} {self.show(self.value)}, limit {self.show(self.limit)}"


@dataclass(frozen=True, slots=True)
class Step:
    scale: float
    tally: Tally
    checks: list[Check]
    verdict: Verdict
    explanation: str


def judge(thresholds: Thresholds, scale: float, tally: Tally) -> Step:
    checks = list(_checks(thresholds, tally))
    due = tally.send_delay.count + tally.sums.get("unsent", 0)
    late = min(due, tally.sums.get("late", 0) + tally.sums.get("unsent", 0))
    missed = [check for check in checks if not check.held]
    certain = [check for check in missed if not check.excused]
    verdict: Verdict
    if late > _MOST_LATE * due:
        verdict = "inconclusive"
        explanation = (
            f"The generator was the bottleneck: it sent {late / due:.0%} of the load more than "
            f"{readable(LATE)} late, or not at all. {_WAY_OUT}"
        )
    elif certain:
        verdict = "missed"
        explanation = _name(certain)
    elif missed:
        verdict = "inconclusive"
        explanation = (
            f"The generator was the bottleneck: its own delays account for this. {_name(missed)} {_WAY_OUT}"
        )
    else:
        verdict = "passed"
        explanation = "Every threshold held."
    return Step(scale, tally, checks, verdict, explanation)


def _checks(thresholds: Thresholds, tally: Tally) -> Iterator[Check]:
    rows = [row for row in tally.rows if row.reportable]
    for row in rows:
        yield from _timing_checks(row.operation.label, thresholds.of_verb(row.operation.verb), row.latency)
        if row.total or row.errors:
            yield _error_check(row, thresholds.errors)
    for figure in FIGURES:
        if limits := thresholds.of_figure(figure):
            yield from _timing_checks(FIGURE_LABELS[figure], limits, tally.figure(figure))
    if not rows and not any(map(thresholds.of_figure, FIGURES)):
        yield from _timing_checks("any request", thresholds.of_verb("get"), Timing())


def _timing_checks(subject: str, limits: dict[str, float], timing: Timing) -> Iterator[Check]:
    seen = timing.seen.statistics(timing.total)
    net = timing.net.statistics(timing.total)
    for statistic, limit in limits.items():
        yield Check(subject, statistic, limit, seen.get(statistic), net.get(statistic))


def _error_check(row: Row, limit: float) -> Check:
    errors = sum(row.errors.values())
    own = min(row.errors.get("timeout", 0), row.latency.net.count - row.latency.seen.count)
    total = max(row.total, errors)
    return Check(row.operation.label, "errors", limit, errors / total, (errors - own) / total)


def _name(checks: list[Check]) -> str:
    more = len(checks) - _MISSES_NAMED
    return "; ".join(map(str, checks[:_MISSES_NAMED])) + (f"; and {more} more." if more > 0 else ".")
