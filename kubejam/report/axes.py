"""Chooses axes with round ticks, and formats numbers for reading."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_MOST_DECADES = 5
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True, slots=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[float]
    logarithmic: bool = False

    def share(self, value: float) -> float:
        """Return a value's position, from 0 at the low end to 1 at the high end, and never beyond."""
        value = min(max(value, self.low), self.high)
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def time_axis(end: float, intervals: int) -> Axis:
    """Return an axis that ends where the longest run does, even between two ticks."""
    end = end if end > 0 else 1
    step = _round_step(end / (intervals + 0.5))
    return Axis(0, end, [step * n for n in range(math.floor(end / step) + 1)])


def linear_axis(values: Sequence[float], intervals: int) -> Axis:
    low = min([0, *values])
    high = max([0, *values])
    step = _round_step((high - low or 1) / intervals)
    if all(float(value).is_integer() for value in values):
        step = max(step, 1)
    first = math.floor(low / step)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return Axis(first * step, last * step, [step * n for n in range(first, last + 1)])


def logarithmic_axis(values: Sequence[float]) -> Axis:
    positive = [value for value in values if value > 0] or [1]
    last = math.ceil(math.log10(max(positive)))
    first = max(min(math.floor(math.log10(min(positive))), last - 1), last - _MOST_DECADES)
    ticks = [10.0**n for n in range(first, last + 1)]
    if min(values) <= 0:  # Zero has no logarithm, so it gets a step of its own.
        return Axis(ticks[0] / 10, ticks[-1], [0, *ticks], logarithmic=True)
    return Axis(ticks[0], ticks[-1], ticks, logarithmic=True)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def figure(value: float, unit: str = "") -> str:
    """Format a number without decimals from 100 up, and with three significant digits below that."""
    decimals = 0 if value == 0 else max(0, 2 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return f"{text.rstrip('0').rstrip('.') if decimals else text} {unit}".strip()


def tick_label(value: float) -> str:
    for size, prefix in _PREFIXES:
        if abs(value) >= size:
            return figure(value / size) + prefix
    return figure(value)
