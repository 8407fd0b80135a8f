"""Parses resource quantities such as `500m` and `1Gi`, and spells them as the API stores them."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_PATTERN = re.compile(
    r"(?P<sign>[-+]?)(?P<whole>[0-9]{0,40})(?:\.(?P<fraction>[0-9]{0,40}))?"
    r"(?:(?P<binary>[KMGTPE]i)|[eE](?P<exponent>[-+]?[0-9]{1,3})|(?P<decimal>[numkMGTPE]?))"
)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SYNTAX = "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"


def _parse(text: str) -> tuple[Fraction, re.Match[str]]:
    parts = _PATTERN.fullmatch(text.strip())
    if parts is None or not text.strip():
        raise ValueError(_SYNTAX)
    fraction = parts["fraction"] or ""
    value = Fraction(int(parts["whole"] + fraction or 0), 10 ** len(fraction))
    if parts["binary"]:
        value = min(value * 1024 ** _BINARY.index(parts["binary"]), Fraction(2**63 - 1))
    else:
        value *= Fraction(10) ** int(parts["exponent"] or _DECIMAL[parts["decimal"]])
    return -value if parts["sign"] == "-" else value, parts


@lru_cache(maxsize=1024)
def parse_quantity(text: str) -> Fraction:
    return _parse(text)[0]


def format_quantity(value: Fraction, like: str) -> str:
    """Spell a value with the same family of suffixes as the quantity `like`."""
    return _spell(value, _parse(like)[1], 9)


@lru_cache(maxsize=1024)
def canonical_quantity(text: str, *, digits: int = 9) -> str:
    """Return the quantity with the largest suffix of its family that leaves a whole number.

    What lies beyond `digits` decimal places is rounded away from zero.
    """
    if not _PATTERN.fullmatch(canonical := _spell(*_parse(text), digits)):
        raise ValueError("the quantity has too many digits")  # What is stored must be readable again.
    return canonical


def _spell(value: Fraction, parts: re.Match[str], digits: int) -> str:
    sign = "-" if value < 0 else ""
    value = Fraction(math.ceil(abs(value) * 10**digits), 10**digits)
    if value == 0:
        return "0"
    if parts["binary"] and value.denominator == 1 and value >= 1024:
        number = int(value)
        power = 0
        while number % 1024 == 0:
            number //= 1024
            power += 1
        return f"{sign}{number}{_BINARY[power]}"
    number = int(value * 10**9)
    exponent = -9
    while number % 1000 == 0 and (parts["exponent"] or exponent < 18):
        number //= 1000
        exponent += 3
    if parts["exponent"]:
        return f"{sign}{number}e{exponent}" if exponent else f"{sign}{number}"
    return f"{sign}{number}{_DECIMAL_SUFFIX[exponent]}"
