"""The values that a rule's keys take. A reader raises ValueError with what it wanted."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field
from typing import Any

from kubejam_base.durations import parse_duration
from kubejam_wire.framing import ErrorCode

Reader = Callable[[Any], Any]

_LARGEST = 2**31 - 1
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-z]{1,256}")
_HEADER_VALUE = re.compile(r"[\t -~]{0,8192}")
_FRAMING_HEADERS = ("connection", "content-length", "keep-alive", "transfer-encoding", "upgrade")


def key(read: Reader, default: Any = None) -> Any:
    """A dataclass field that a rule may set."""
    return field(default_factory=lambda: default, metadata={"read": read})


def whole(least: int, most: int = _LARGEST) -> Reader:
    def read(value: Any) -> int:
        if type(value) is not int or not least <= value <= most:
            raise ValueError(f"a whole number from {least} to {most}")
        return value

    return read


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if not isinstance(value, str) or not (found := [c for c in choices if c.lower() == value.lower()]):
            raise ValueError(f"one of: {', '.join(choices)}")
        return found[0]

    return read


def revision(value: Any) -> Any:
    """A number, or a resourceVersion as the API spells it."""
    return whole(1, 2**63 - 1)(int(value) if re.fullmatch("[0-9]{1,19}", str(value)) else value)


def truth(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def fraction(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError("a number from 0 to 1")
    return float(value)


def seconds(value: Any) -> float:
    if type(value) in (int, float) and 0 <= value <= _LARGEST:
        return float(value)
    with suppress(ValueError):
        if isinstance(value, str):
            return parse_duration(value)
    raise ValueError("a duration such as 500ms, 10s or 1m30s, or a number of seconds")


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
    raise ValueError(f"one of: {', '.join(code.name for code in ErrorCode)}")


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("a mapping")
    return value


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
