"""Sets of completion indexes, which a Job's status spells as ranges: `0-2,5,6`."""

import re
from bisect import bisect_right
from collections.abc import Iterator

_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


class Indexes:
    def __init__(self, text: str | None, completions: int) -> None:
        """Read the ranges, and leave out the indexes that a Job with this many completions lacks."""
        self._ranges: list[range] = []
        """They are sorted, and no two of them touch."""
        for first, last in _RANGE.findall(text or ""):
            self._add(range(int(first), min(int(last or first) + 1, completions)))

    def __len__(self) -> int:
        return sum(map(len, self._ranges))

    def __contains__(self, index: int) -> bool:
        return self.end_of_run(index) > index

    def __str__(self) -> str:
        return ",".join(f"{r[0]}-{r[-1]}" if len(r) > 2 else ",".join(map(str, r)) for r in self._ranges)

    def add(self, index: int) -> None:
        self._add(range(index, index + 1))

    def end_of_run(self, index: int) -> int:
        """Return the first index from this one on that is not in the set."""
        position = bisect_right(self._ranges, index, key=lambda run: run.start)
        return max(index, self._ranges[position - 1].stop) if position else index

    def count_shared(self, other: "Indexes") -> int:
        overlaps = (min(a.stop, b.stop) - max(a.start, b.start) for a in self._ranges for b in other._ranges)
        return sum(max(0, overlap) for overlap in overlaps)

    def _add(self, added: range) -> None:
        if added:
            first = bisect_right(self._ranges, added.start - 1, key=lambda run: run.stop)
            end = bisect_right(self._ranges, added.stop, key=lambda run: run.start)
            merged = [added, *self._ranges[first:end]]
            self._ranges[first:end] = [range(min(r.start for r in merged), max(r.stop for r in merged))]


def open_indexes(completions: int, succeeded: Indexes, failed: Indexes) -> Iterator[int]:
    """Yield the indexes that have neither succeeded nor failed, lowest first."""
    index = 0
    while index < completions:
        following = failed.end_of_run(succeeded.end_of_run(index))
        if following == index:
            yield index
            following += 1
        index = following
