"""Estimates how far a measured figure could be off, as a 95% confidence interval.

Latencies come in bursts, so their samples are not independent. The interval from the number of samples
is therefore widened to cover how much the figure wanders between equal parts of the run.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from kubejam.load.measure.histogram import Histogram

_Z = 1.96
_STUDENT_T = {3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36}
"""By the number of parts. With fewer than three, nothing can be said."""


class Estimate(NamedTuple):
    value: float
    low: float = -math.inf
    high: float = math.inf


def of_percentile(histogram: Histogram, total: int, percent: int, parts: Sequence[float]) -> Estimate:
    """`total` includes the operations that never ended. `parts` has the percentile of each part."""
    share = percent / 100
    reach = _Z * math.sqrt(total * share * (1 - share))
    ranks = [math.ceil(total * share + offset) for offset in (0, -reach, reach + 1)]
    value, low, high = histogram.at_ranks([max(1, rank) for rank in ranks])
    wander = (_wander(parts) or 0) if math.isfinite(value) else 0
    return Estimate(value, min(low if ranks[1] > 0 else 0, value - wander), max(high, value + wander))


def of_share(count: int, total: int) -> Estimate:
    """Return the Wilson interval, which is sound even when the count is 0."""
    middle = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z / (total + _Z**2) * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    return Estimate(count / total, middle - reach, middle + reach)


def of_mean(value: float, parts: Sequence[float]) -> Estimate:
    wander = _wander(parts)
    return Estimate(value) if wander is None else Estimate(value, value - wander, value + wander)


def _wander(parts: Sequence[float]) -> float | None:
    if len(parts) < min(_STUDENT_T):
        return None
    return _STUDENT_T[min(len(parts), max(_STUDENT_T))] * statistics.stdev(parts) / math.sqrt(len(parts))
