"""Reduces the events or the samples of a measure to one value, and to the series of its chart.

Times count emulated seconds from the start of the run. A `Window` can leave out the times at which
the host stalled, so that a verdict can be checked against what was measured while it kept up.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from kubejam.report.model import Point
from kubejam.scenarios.file.measures import Measure

COUNTING = ("count", "rate", "first_at", "last_at")
"""With these statistics, the chart of a measure shows its events per second."""

_BINS = 30
_POINTS_OF_A_GAP = 300
_TIME = attrgetter("time")


class Sample(NamedTuple):
    """An event, or one reading of a level. A level holds its value until the next reading."""

    time: float
    value: float
    group: str = ""


class Window(NamedTuple):
    start: float
    end: float
    stalls: Sequence[tuple[float, float]] = ()

    @property
    def length(self) -> float:
        return self.between(self.start, self.end)

    def between(self, first: float, last: float) -> float:
        """Return the seconds from `first` to `last`, without those in which the host stalled."""
        return last - first - sum(max(0, min(last, end) - max(first, start)) for start, end in self.stalls)

    def kept(self, samples: Sequence[Sample]) -> list[Sample]:
        return [s for s in samples if not any(start <= s.time <= end for start, end in self.stalls)]


Statistic = Callable[[Sequence[Sample], Window], float | None]


def _of_values(reduce: Callable[[list[float]], float]) -> Statistic:
    """Return a statistic that has no value if there are no samples."""
    return lambda samples, window: reduce(v) if (v := [s.value for s in window.kept(samples)]) else None


def _percentile(share: float) -> Statistic:
    return _of_values(lambda values: sorted(values)[math.ceil(share * len(values)) - 1])


def _longest_gap(samples: Sequence[Sample], window: Window) -> float:
    return max(window.between(*pair) for pair in pairwise((window.start, *map(_TIME, samples), window.end)))


def _seconds_above_zero(samples: Sequence[Sample], window: Window) -> float:
    held = pairwise((*samples, Sample(window.end, 0)))
    return sum((window.between(now.time, then.time) for now, then in held if now.value > 0), 0.0)


def _time_of(index: int) -> Statistic:
    return lambda samples, window: window.between(window.start, samples[index].time) if samples else None


_STATISTICS: dict[str, Statistic] = {
    "count": lambda samples, window: len(window.kept(samples)),
    "rate": lambda samples, window: len(window.kept(samples)) / window.length if window.length > 0 else None,
    "sum": lambda samples, window: sum(sample.value for sample in window.kept(samples)),
    "max": _of_values(max),
    "min": _of_values(min),
    "mean": _of_values(lambda values: sum(values) / len(values)),
    "final": _of_values(lambda values: values[-1]),
    "increase": _of_values(lambda values: values[-1] - values[0]),
    "p50": _percentile(0.5),
    "p99": _percentile(0.99),
    "longest_gap": _longest_gap,
    "seconds": _seconds_above_zero,
    "first_at": _time_of(0),
    "last_at": _time_of(-1),
}


def value_of(measure: Measure, samples: Sequence[Sample], window: Window) -> float | None:
    """Return a measure's statistic over a window. `samples` are in order of time."""
    if measure.reduction in ("first_at", "last_at") and not measure.has_events:
        samples = [sample for sample in samples if sample.value > 0]
    return _highest(measure.reduction, samples, window)


def _highest(statistic: str, samples: Sequence[Sample], window: Window) -> float | None:
    """Return the statistic of the group in which it is highest."""
    if window.end < window.start:
        return None
    first = bisect_left(samples, window.start, key=_TIME)
    inside = samples[first : bisect_right(samples, window.end, key=_TIME)]
    groups: dict[str, list[Sample]] = {sample.group: [] for sample in samples} or {"": []}
    for sample in inside:
        groups[sample.group].append(sample)
    if statistic == "share":
        counts = [len(window.kept(group)) for group in groups.values()]
        return max(counts) / sum(counts) if any(counts) else None
    values = [_STATISTICS[statistic](group, window) for group in groups.values()]
    if statistic == "first_at" and None in values:  # "Never" is later than any time.
        return None
    return max((value for value in values if value is not None), default=None)


def series_of(measure: Measure, samples: Sequence[Sample], end: float) -> list[Point]:
    """Return what a chart shows of a measure, over the whole run."""
    if measure.style == "marks":
        return [(sample.time, 1) for sample in samples if sample.time >= 0]
    if not measure.has_events:
        return [(sample.time, sample.value) for sample in samples]
    if measure.statistic == "longest_gap":
        return _time_since_last(samples, end)
    statistic = "rate" if measure.reduction in COUNTING else measure.reduction
    edges = [end * number / _BINS for number in range(_BINS + 1)]
    bins = ((last, _highest(statistic, samples, Window(first, last))) for first, last in pairwise(edges))
    return [(time, value) for time, value in bins if value is not None]


def _time_since_last(samples: Sequence[Sample], end: float) -> list[Point]:
    times: defaultdict[str, list[float]] = defaultdict(lambda: [0.0])
    for sample in samples:
        times[sample.group].append(max(0.0, sample.time))
    groups = list(times.values()) or [[0.0]]
    moments = (end * number / _POINTS_OF_A_GAP for number in range(_POINTS_OF_A_GAP + 1))
    return [(now, max(now - each[bisect_right(each, now) - 1] for each in groups)) for now in moments]
