"""Numbers of pods that are given either as a count or as a percentage, such as `maxUnavailable`."""

import math

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """Return the number of pods that a count, or a percentage of `total`, stands for."""
    if isinstance(amount, int):
        return amount
    share = _percent(amount) * total / 100
    return math.ceil(share) if round_up else math.floor(share)


def is_zero(amount: int | str) -> bool:
    """Return whether an amount is zero. Like the real server, this takes any malformed text for zero."""
    return amount == 0 or (isinstance(amount, str) and _percent(amount) == 0)


def check_amount(field: str, amount: int | str, *, at_most_all: bool = True) -> Causes:
    if isinstance(amount, int):
        yield from causes.check_not_negative(field, amount)
    elif problems := names.percentage(amount):
        yield causes.invalid(field, amount, problems[0])
    elif at_most_all and _percent(amount) > 100:
        yield causes.invalid(field, amount, "must not be greater than 100%")


def _percent(text: str) -> int:
    digits = text.removesuffix("%").lstrip("0")
    return int(digits[:18]) if digits.isdecimal() else 0
