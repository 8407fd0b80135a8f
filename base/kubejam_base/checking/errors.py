"""The errors that checking raises, and how they name a place and a value."""

import json
from collections.abc import Iterable

from kubejam_base.errors import BadInput

Place = tuple[str | int, ...]
"""The keys and list indexes that lead to a value, such as `("requests", 0, "rate")`."""

_LONGEST_SHOWN = 80


class Invalid(BadInput):
    """A value is wrong. `place` leads to it, so that a file's reader can find its line."""

    def __init__(self, message: str, place: Place = (), *, wrong_type: bool = False) -> None:
        super().__init__(message)
        self.place = place
        self.wrong_type = wrong_type

    @classmethod
    def at(cls, place: Place, problem: str) -> "Invalid":
        """Return an error whose message starts with the name of the place."""
        return cls(f"{place_name(place)}: {problem}" if place else problem, place)


class WrongType(ValueError):
    """A reader was given a value of another type. Python callers get it as a TypeError."""


def place_name(place: Place) -> str:
    """Return a place as users write it, such as `requests[0].rate`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")


def shown(value: object) -> str:
    """Return a value as JSON, cut short if it is long."""
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        text = repr(value)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def unknown(what: str, given: object, choices: Iterable[str]) -> Invalid:
    """Return the error for a name that is not among the choices, with the closest one as a hint."""
    from difflib import get_close_matches

    choices = list(choices)
    close = get_close_matches(str(given), choices, 1)
    hint = f' (did you mean "{close[0]}"?)' if close else ""
    return Invalid(f'there is no {what} "{given}"{hint}; choose from: {", ".join(choices)}')
