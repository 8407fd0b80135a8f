"""A column of a Table, and the ways in which many cells are written."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, dig, parse_timestamp

Cell = Callable[[Object], Any]

NONE = "<none>"

_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86400, 365 * 86400
_SUFFIXES = {1: "s", _MINUTE: "m", _HOUR: "h", _DAY: "d", _YEAR: "y"}
# Up to which age, in which unit, and the smaller unit for the remainder.
_PRECISIONS = (
    (2 * _MINUTE, 1, None),
    (10 * _MINUTE, _MINUTE, 1),
    (3 * _HOUR, _MINUTE, None),
    (8 * _HOUR, _HOUR, _MINUTE),
    (2 * _DAY, _HOUR, None),
    (8 * _DAY, _DAY, _HOUR),
    (2 * _YEAR, _DAY, None),
    (8 * _YEAR, _YEAR, _DAY),
)


class Column(NamedTuple):
    name: str
    cell: Cell
    type: str = "string"
    priority: int = 0
    """Above 0, only `-o wide` shows it."""
    format: str = ""
    description: str = ""


def wide(name: str, cell: Cell) -> Column:
    return Column(name, cell, priority=1)


def count(name: str, path: str) -> Column:
    return Column(name, at(path, 0), "integer")


def at(path: str, absent: Any = "") -> Cell:
    keys = path.split(".")
    return lambda obj: absent if (value := dig(obj, *keys)) in (None, "") else value


def duration(seconds: float) -> str:
    """Two or three significant figures, as kubectl shows an age."""
    if seconds < -1:
        return "<invalid>"
    whole = max(0, int(seconds))
    unit, minor = next(((u, m) for limit, u, m in _PRECISIONS if whole < limit), (_YEAR, None))
    rest = whole % unit // minor if minor else 0
    return f"{whole // unit}{_SUFFIXES[unit]}" + (f"{rest}{_SUFFIXES[minor]}" if minor and rest else "")


def since(moment: str | None, absent: str = "<unknown>") -> str:
    return duration(realtime.time() - parse_timestamp(moment)) if moment else absent


def joined(items: Iterable[object], absent: str = NONE) -> str:
    return ",".join(map(str, items)) or absent


def labels_text(labels: Mapping[str, str] | None) -> str:
    return joined(f"{key}={value}" for key, value in sorted((labels or {}).items()))


NAME = Column("Name", at("metadata.name"), format="name")
AGE = Column("Age", lambda obj: since(obj["metadata"].get("creationTimestamp")))
