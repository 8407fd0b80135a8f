"""Readers of the values in a fault rule: the general ones, and those that only faults need."""

import re
from typing import Any

from kubejam_base.checking.values import key, mapping, number, one_of, seconds, truth, whole
from kubejam_wire.framing import ErrorCode

__all__ = ["key", "mapping", "one_of", "seconds", "truth", "whole"]

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-z]{1,256}")
_HEADER_VALUE = re.compile(r"[\t -~]{0,8192}")
_FRAMING_HEADERS = ("connection", "content-length", "keep-alive", "transfer-encoding", "upgrade")


fraction = number(0, 1)


def revision(value: Any) -> Any:
    """Read a number, or a resourceVersion, which the API writes as a string of digits."""
    return whole(1, 2**63 - 1)(int(value) if re.fullmatch("[0-9]{1,19}", str(value)) else value)


def seconds_or_forever(value: Any) -> float | None:
    try:
        return None if value == "forever" else seconds(value)
    except ValueError as error:
        raise ValueError(f"forever, or {error}") from None


def offsets(value: Any) -> list[int]:
    if not isinstance(value, list) or not value or not all(type(n) is int and n > 0 for n in value):
        raise ValueError("a list of byte offsets from 1 up")
    return sorted(set(value))


def error_code(value: Any) -> ErrorCode:
    for code in ErrorCode:
        if (type(value) is int and value == code) or str(value).upper() == code.name:
            return code
    raise ValueError(f"one of {', '.join(code.name for code in ErrorCode)}")


def body(value: Any) -> Any:
    if not isinstance(value, str | dict | list):
        raise ValueError("a text, or a mapping or list to send as JSON")
    return value


def headers(value: Any) -> dict[str, str]:
    found = {}
    for name, text in mapping(value).items():
        if not _HEADER_NAME.fullmatch(name.lower()):
            raise ValueError("a mapping whose names are HTTP tokens, such as Retry-After")
        if name.lower() in _FRAMING_HEADERS:
            raise ValueError(f"a mapping without those that the server sets: {', '.join(_FRAMING_HEADERS)}")
        if type(text) not in (str, int, float) or not _HEADER_VALUE.fullmatch(str(text)):
            raise ValueError("a mapping whose values are each one line of ASCII text, with no newline")
        found[name.lower()] = str(text).strip()
    return found
