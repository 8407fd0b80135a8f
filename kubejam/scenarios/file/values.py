"""The kinds of value that several sections of a scenario file share."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from kubejam_base.checking import values
from kubejam_base.checking.errors import Invalid

NUMBER = "%N%"
"""Stands for the number of a copy, counted from 0."""

LONGEST = 24 * 3600

_NAME = re.compile(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?")
_KEY = re.compile(r"[a-z][a-z0-9_]{0,63}")


def read_time(value: Any) -> float:
    """Read emulated seconds. A list of durations stands for their sum."""
    with suppress(ValueError):
        if (total := sum(map(values.seconds, value if isinstance(value, list) else [value]), 0.0)) <= LONGEST:
            return total
    raise ValueError("a duration of at most 24h, such as 10s or 1m30s, or a number of seconds")


def read_amount(value: Any) -> float:
    """Read a number, or a duration as its seconds."""
    with suppress(ValueError):
        return values.seconds(value) if isinstance(value, str) else float(values.number()(value))
    raise ValueError("a number, or a duration such as 30s")


Time = Annotated[float, read_time]
Amount = Annotated[float, read_amount]


def require(holds: object, key: str, problem: str) -> None:
    if not holds:
        raise Invalid.at((key,), problem)


def only_one(section: object, keys: Iterable[str]) -> str:
    """Return the one of the keys that a section has."""
    given = [key for key in keys if getattr(section, key) is not None]
    if not given:
        raise ValueError(f"it needs one of: {', '.join(keys)}")
    require(len(given) == 1, given[-1], f"it cannot go with {given[0]}; give each an entry of its own")
    return given[0]


def check_names(key: str, names: Iterable[str]) -> None:
    """Check the names of groups, which become parts of the names of nodes and of user agents."""
    for name in names:
        if not _NAME.fullmatch(name):
            raise Invalid.at((key, name), "a name has at most 40 of a-z, 0-9 and hyphens, and a letter first")


def check_keys(key: str, names: Iterable[str]) -> None:
    """Check the names of settings and measures, which become keys of result.json."""
    for name in names:
        if not _KEY.fullmatch(name):
            raise Invalid.at((key, name), "a name has at most 64 of a-z, 0-9 and _, and a letter first")


def numbered(value: Any, number: int) -> Any:
    """Return a JSON value with `%N%` replaced in every text."""
    if isinstance(value, str):
        return value.replace(NUMBER, str(number))
    if isinstance(value, list):
        return [numbered(item, number) for item in value]
    if isinstance(value, dict):
        return {numbered(key, number): numbered(item, number) for key, item in value.items()}
    return value
