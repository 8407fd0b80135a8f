"""Defines a column of a Table, and the cell formats that many columns share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, dig, parse_timestamp

Cell = Callable[[Object], Any]

NONE = "<none>"
UNSET = "<unset>"

_MINUTE = 60
_HOUR = 3600
_DAY = 86400
_YEAR = 365 * 86400
_SUFFIXES = {1: "s", _MINUTE: "m", _HOUR: "h", _DAY: "d", _YEAR: "y"}
# Each row holds the age below which it applies, the unit, and the smaller unit for the remainder.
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
    """A column with a priority above 0 is shown only by `-o wide`."""
    format: str = ""
    description: str = ""


def wide(name: str, cell: Cell) -> Column:
    return Column(name, cell, priority=1)


def count(name: str, path: str) -> Column:
    return Column(name, at(path, 0), "integer")


def flag(name: str, path: str) -> Column:
    return Column(name, at(path, False), "boolean")


def size(*paths: str) -> Cell:
    """Return the cell that counts the items in these lists or maps."""
    return lambda obj: sum(len(dig(obj, *path.split(".")) or ()) for path in paths)


def at(path: str, absent: Any = "") -> Cell:
    keys = path.split(".")
    return lambda obj: absent if (value := dig(obj, *keys)) in (None, "") else value


def duration(seconds: float) -> str:
    """Return a duration to two or three significant figures, as kubectl shows an age."""
    if seconds < -1:
        return "<invalid>"
    whole = max(0, int(seconds))
    unit, minor = next(((u, m) for limit, u, m in _PRECISIONS if whole < limit), (_YEAR, None))
    rest = whole % unit // minor if minor else 0
    return f"{whole // unit}{_SUFFIXES[unit]}" + (f"{rest}{_SUFFIXES[minor]}" if minor and rest else "")


def since(moment: str | None, absent: str = "<unknown>") -> str:
    return duration(realtime.time() - parse_timestamp(moment)) if moment else absent


def joined(items: Iterable[object], absent: str = NONE, *, separator: str = ",") -> str:
    return separator.join(map(str, items)) or absent


def first_few(items: list[str], absent: str, *, most: int = 3, separator: str = ",") -> str:
    rest = f" + {len(items) - most} more..." if len(items) > most else ""
    return joined(items[:most], absent, separator=separator) + rest


def labels_text(labels: Mapping[str, str] | None) -> str:
    return joined(f"{key}={value}" for key, value in sorted((labels or {}).items()))


NAME = Column("Name", at("metadata.name"), format="name")
AGE = Column("Age", lambda obj: since(obj["metadata"].get("creationTimestamp")))
