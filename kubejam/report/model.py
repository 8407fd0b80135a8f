"""What a report shows. Scenarios and load runs declare it; the page knows none of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Point = tuple[float, float]
"""Seconds since the start, and a value."""
Series = dict[str, list[Point]]
Tone = Literal["good", "bad", "unsure"]


@dataclass(frozen=True, slots=True)
class Line:
    key: str
    """The key in `Series`. A column that lacks the key does not draw the line."""
    label: str
    style: Literal["line", "limit", "band", "marks"] = "line"
    """A limit is a level to stay under. A band covers the times at which the value is not 0. A
    mark is one moment, whatever its value."""
    alarming: bool = False


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    lines: Sequence[Line]
    unit: str = ""
    logarithmic: bool = False


@dataclass(frozen=True, slots=True)
class Column:
    """A variant, or a load run. All columns share one time axis, and each chart one value axis."""

    name: str
    caption: str
    verdict: str
    tone: Tone
    explanation: str
    series: Series


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    title: str
    verdict: str
    """The headline, in one sentence."""
    summary: str = ""
    warnings: Sequence[str] = ()
    link: str = ""
    time_label: str
    charts: Sequence[Chart]
    columns: Sequence[Column]
    tables: Sequence[Table]
    settings: Mapping[str, str]
    command: Sequence[str]


class Recorder:
    """Collects series. A run of equal values keeps only its ends."""

    def __init__(self) -> None:
        self.series: Series = {}

    def sample(self, seconds: float, **values: float) -> None:
        for key, value in values.items():
            points = self.series.setdefault(key, [])
            if len(points) > 1 and points[-1][1] == points[-2][1] == value:
                points.pop()
            points.append((round(seconds, 2), value))

    def mark(self, seconds: float, key: str) -> None:
        self.series.setdefault(key, []).append((round(seconds, 2), 1))
