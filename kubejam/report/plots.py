"""Turns series into SVG paths in a square that the page stretches. The page draws all text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby

from kubejam.report.axes import Axis, figure, linear_axis, logarithmic_axis, time_axis
from kubejam.report.model import Chart, Column, Line, Point

SIDE = 1000
_SLICES = 500
_CALM = ("blue", "teal", "violet", "olive", "slate")
_ALARMING = ("red", "orange", "pink")
# A limit further above all the data than this is named but not drawn, since it would flatten them.
_FARTHEST_LIMIT = 2


@dataclass(frozen=True, slots=True)
class Key:
    """A line, and its colour in every column."""

    line: Line
    colour: str


@dataclass(frozen=True, slots=True)
class Shape:
    key: Key
    path: str
    figure: str
    """A line's highest value, a limit's level, a band's length, or the number of marks."""
    area: str = ""
    level: float | None = None
    """The share of the value axis at which a limit's figure stands."""


@dataclass(frozen=True, slots=True)
class Panel:
    column: Column
    shapes: Sequence[Shape]
    end: float
    """The share of the time axis at which this column's run was over."""


@dataclass(frozen=True, slots=True)
class Plot:
    chart: Chart
    keys: Sequence[Key]
    values: Axis | None
    """The value axis, or None if the chart has only bands and marks."""
    panels: Sequence[Panel]


def shared_time(columns: Sequence[Column]) -> Axis:
    return time_axis(max(map(_end, columns), default=0), 4 if len(columns) > 2 else 6)


def plot(chart: Chart, columns: Sequence[Column], time: Axis) -> Plot:
    keys = [key for key in _keys(chart) if any(_points(column, key.line) for column in columns)]
    values = _value_axis(chart, columns)
    panels = [
        Panel(column, list(_shapes(chart, keys, column, time, values)), time.share(_end(column)))
        for column in columns
    ]
    return Plot(chart, keys, values, panels)


def _keys(chart: Chart) -> Iterator[Key]:
    calm = cycle(_CALM)
    alarming = cycle(_ALARMING)
    for line in chart.lines:
        if line.style == "limit":
            yield Key(line, "red" if line.alarming else "ink")
        elif line.style == "band":
            yield Key(line, "red" if line.alarming else "slate")
        else:
            yield Key(line, next(alarming if line.alarming else calm))


def _points(column: Column, line: Line) -> list[Point]:
    points = (point for point in column.series.get(line.key, ()) if all(map(math.isfinite, point)))
    return sorted(points, key=lambda point: point[0])


def _end(column: Column) -> float:
    return max((t for points in column.series.values() for t, _ in points if math.isfinite(t)), default=0)


def _value_axis(chart: Chart, columns: Sequence[Column]) -> Axis | None:
    def values(style: str) -> list[float]:
        lines = [line for line in chart.lines if line.style == style]
        return [value for line in lines for column in columns for _, value in _points(column, line)]

    data = values("line")
    limits = values("limit")
    if not data and not limits:
        return None
    if chart.logarithmic:
        return logarithmic_axis(data + limits)
    reach = _FARTHEST_LIMIT * max(data, default=0) or math.inf
    return linear_axis(data + [limit for limit in limits if limit <= reach], 5)


def _shapes(
    chart: Chart, keys: Sequence[Key], column: Column, time: Axis, values: Axis | None
) -> Iterator[Shape]:
    lanes = [key for key in keys if key.line.style == "marks"]
    lines = [key for key in keys if key.line.style == "line"]
    for key in keys:
        if not (points := _points(column, key.line)):
            continue
        if key.line.style == "band":
            yield _band(key, points, time, _end(column))
        elif values is None or key.line.style == "marks":
            height = 100 if values else SIDE // len(lanes)
            yield _marks(key, points, time, lanes.index(key) * height, height)
        elif key.line.style == "limit":
            yield _limit(key, points, time, values, chart.unit)
        else:
            yield _line(key, points, time, values, chart.unit, filled=len(lines) <= 2 and key is lines[0])


def _line(key: Key, points: list[Point], time: Axis, values: Axis, unit: str, *, filled: bool) -> Shape:
    corners = _corners(points, time, values)
    floor = _y(values, 0)
    levels = [value for _, value in points]
    if key.line.alarming and not any(levels):
        return Shape(Key(key.line, "slate"), _path(corners), "none")
    area = _path([(corners[0][0], floor), *corners, (corners[-1][0], floor)]) if filled else ""
    word = "" if levels == sorted(levels) else "peak "
    return Shape(key, _path(corners), word + figure(max(levels), unit), area)


def _limit(key: Key, points: list[Point], time: Axis, values: Axis, unit: str) -> Shape:
    text = f"limit {figure(points[0][1], unit)}"
    level = values.share(points[0][1])
    if all(value > values.high for _, value in points):
        return Shape(key, "", f"{text} ↑", level=level)
    across = [(time.low, points[0][1]), *points, (time.high, points[-1][1])]
    return Shape(key, _path(_corners(across, time, values)), text, level=level)


def _band(key: Key, points: list[Point], time: Axis, end: float) -> Shape:
    changes = [next(run) for _, run in groupby(points, lambda point: point[1] != 0)]
    stops = [*(t for t, _ in changes[1:]), end]
    spans = [(start, stop) for (start, value), stop in zip(changes, stops, strict=True) if value]
    boxes = dict.fromkeys((_x(time, start), _x(time, stop)) for start, stop in spans)
    path = "".join(f"M{left} 0h{max(right - left, 2)}V{SIDE}H{left}z" for left, right in boxes)
    return Shape(key, path, figure(sum(stop - start for start, stop in spans), "s") if spans else "")


def _marks(key: Key, points: list[Point], time: Axis, top: int, height: int) -> Shape:
    places = dict.fromkeys(_x(time, t) for t, _ in points)
    path = "".join(f"M{x} {top + height // 5}v{height * 3 // 5}" for x in places)
    return Shape(key, path, figure(len(points)))


def _corners(points: list[Point], time: Axis, values: Axis) -> list[tuple[int, int]]:
    """Thin out the points. Each slice of the width keeps its ends and extremes, so no spike is lost."""
    corners = []
    placed = ((_x(time, t), _y(values, value)) for t, value in points)
    for _, run in groupby(placed, lambda corner: corner[0] * _SLICES // SIDE):
        within = list(run)
        heights = [y for _, y in within]
        kept = {0, heights.index(min(heights)), heights.index(max(heights)), len(within) - 1}
        corners += [within[index] for index in sorted(kept)]
    return corners


def _path(corners: Sequence[tuple[int, int]]) -> str:
    """Return an SVG path. The closing `h0` draws a lone point as a dot."""
    return "M" + " ".join(f"{x},{y}" for x, y in corners) + "h0"


def _x(time: Axis, seconds: float) -> int:
    return round(SIDE * time.share(seconds))


def _y(values: Axis, value: float) -> int:
    return round(SIDE * (1 - values.share(value)))
