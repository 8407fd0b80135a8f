"""Readers of single values.

A reader returns the value in the form that the program uses. If the value is wrong, it raises
ValueError with words that complete the sentence "it must be ...".
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field
from typing import Any

from kubejam_base.checking.errors import WrongType
from kubejam_base.durations import parse_duration

Reader = Callable[[Any], Any]

LARGEST = 2**31 - 1


def key(read: Reader, default: Any = None) -> Any:
    """Declare a dataclass field that is checked by a reader instead of by its type."""
    return field(default_factory=lambda: default, metadata={"read": read})


def whole(least: int | None = None, most: int | None = LARGEST) -> Reader:
    """Return a reader of whole numbers between two bounds. None leaves that side open."""
    return _bounded("a whole number", (int,), least, most)


def number(least: float | None = None, most: float | None = None) -> Reader:
    """Return a reader of finite numbers between two bounds. None leaves that side open."""
    return _bounded("a number", (int, float), least, most)


def one_of(*choices: str) -> Reader:
    """Return a reader of words that ignores their case."""
    by_lower_case = {choice.lower(): choice for choice in choices}

    def read(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in by_lower_case:
            raise ValueError(f"one of {', '.join(choices)}")
        return by_lower_case[value.lower()]

    return read


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise WrongType("a string")
    return value


def truth(value: Any) -> bool:
    if not isinstance(value, bool):
        raise WrongType("true or false")
    return value


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise WrongType("a mapping")
    return value


def seconds(value: Any) -> float:
    """Read a duration such as `1m30s`, or a number of seconds."""
    with suppress(ValueError):
        return parse_duration(value) if isinstance(value, str) else float(number(0, LARGEST)(value))
    raise ValueError("a duration such as 500ms, 10s or 1m30s, or a number of seconds")


def _bounded(noun: str, types: tuple[type, ...], least: float | None, most: float | None) -> Reader:
    low, high = ("" if bound is None else _plain(bound) for bound in (least, most))
    bounds = f" from {low} to {high}" if low and high else f" from {low} up" if low else ""
    wanted = noun + (f" up to {high}" if high and not low else bounds)

    def read(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, types):
            raise WrongType(wanted)
        amount: Any = value
        too_low = least is not None and amount < least
        too_high = most is not None and amount > most
        if too_low or too_high or not -math.inf < amount < math.inf:
            raise ValueError(wanted)
        return value

    return read


def _plain(bound: float) -> str:
    return str(int(bound)) if bound == int(bound) else f"{bound:g}"
