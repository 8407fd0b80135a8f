"""What the tables of several libraries share."""

from collections.abc import Callable
from typing import Any

Functions = dict[str, Callable[..., Any]]


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    """Make a function such as `isURL` from the parser behind `url`."""

    def test(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


def comparisons(kind: str) -> Functions:
    """Return the methods that compare two values of an ordered type."""
    return {
        f"<{kind}>.isGreaterThan({kind}) -> bool": lambda left, right: left > right,
        f"<{kind}>.isLessThan({kind}) -> bool": lambda left, right: left < right,
        f"<{kind}>.compareTo({kind}) -> int": lambda left, right: (left > right) - (left < right),
    }
