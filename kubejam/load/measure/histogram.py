"""HDR histograms of seconds. They travel in HdrHistogram's own encoding, and merge exactly."""

import math
from bisect import bisect_left
from itertools import accumulate
from typing import Self

from hdrh.histogram import HdrHistogram
from msgspec import Struct, field

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}

_PER_SECOND = 1_000_000
_LONGEST = 24 * 3600 * _PER_SECOND
_BITS = {2: 8, 3: 11}
"""The leading bits that a bucket keeps, by significant digits."""


class Histogram:
    __slots__ = ("_digits", "_folded", "_unfolded", "count")

    def __init__(self, digits: int = 3) -> None:
        self.count = 0
        self._digits = digits
        self._folded: HdrHistogram | None = None
        self._unfolded: dict[int, int] = {}
        """Counts that the library has not seen yet, by bucket. It takes five times as long per sample."""

    def __repr__(self) -> str:
        return f"<Histogram of {self.count}>"

    @classmethod
    def parse(cls, text: str) -> Self:
        decoded = HdrHistogram.decode(text)
        histogram = cls(decoded.significant_figures)
        histogram.count = decoded.total_count
        if decoded.total_count:
            histogram._hdr.add(decoded)
        return histogram

    def written(self) -> str:
        return str(self._hdr.encode().decode())

    def record(self, seconds: float, times: int = 1) -> None:
        value = int(seconds * _PER_SECOND) if seconds > 0 else 0
        if (blur := value.bit_length() - _BITS[self._digits]) > 0:
            value = value >> blur << blur
        self._unfolded[value] = self._unfolded.get(value, 0) + times
        self.count += times

    def add(self, other: "Histogram") -> None:
        if other.count:
            self._hdr.add(other._hdr)
            self.count += other.count

    def statistics(self, total: int = 0) -> dict[str, float]:
        """Return the percentiles by nearest rank. What `total` has beyond the samples never ended."""
        if not (total := max(total, self.count)):
            return {}
        ranks = [-(-total * percent // 100) for percent in PERCENTILES.values()]
        return dict(zip(PERCENTILES, self.at_ranks(ranks), strict=True))

    def at_ranks(self, ranks: list[int]) -> list[float]:
        """Return the sample at each rank, counting from 1. Beyond the last sample it is infinite."""
        below = list(accumulate(self._hdr.counts[:]))
        indexes = (bisect_left(below, rank) for rank in ranks)
        return [self._value(index) if index < len(below) else math.inf for index in indexes]

    @property
    def _hdr(self) -> HdrHistogram:
        if self._folded is None:
            self._folded = HdrHistogram(1, _LONGEST, self._digits)
        while self._unfolded:
            value, times = self._unfolded.popitem()
            self._folded.record_value(min(value, _LONGEST), times)
        return self._folded

    def _value(self, index: int) -> float:
        hdr = self._hdr
        return float(hdr.get_highest_equivalent_value(hdr.get_value_from_index(index))) / _PER_SECOND


class Timing(Struct):
    """How long something took, both as seen and without the generator's own delays."""

    seen: Histogram = field(default_factory=Histogram)
    net: Histogram = field(default_factory=Histogram)
    """The same samples, less the time in which the generator could not have noticed an answer."""
    endless: int = 0
    """The number of operations that never ended. They are not samples, but rank above every sample."""
    slices: list[Histogram] = []
    """The samples of each equal part of the counted time. They show how much a figure wanders."""

    @property
    def total(self) -> int:
        return self.seen.count + self.endless

    def add(self, other: "Timing") -> None:
        self.seen.add(other.seen)
        self.net.add(other.net)
        self.endless += other.endless
        for number, histogram in enumerate(other.slices):
            self.slice(number).add(histogram)

    def slice(self, number: int) -> Histogram:
        while len(self.slices) <= number:
            self.slices.append(Histogram(digits=2))
        return self.slices[number]
