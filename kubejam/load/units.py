"""Durations and sizes as a profile writes them, and as a person reads them."""

import re
from contextlib import suppress
from typing import Annotated, Self

from kubejam_base.durations import parse_duration

LARGEST_OBJECT = 1 << 20

_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(?:([kKM])(i?))?B?")


class Seconds(float):
    @classmethod
    def parse(cls, value: object) -> Self:
        with suppress(ValueError):
            return cls(parse_duration(str(value)))
        raise ValueError("a duration such as 500ms, 10s or 1m30s")

    def written(self) -> str:
        return f"{self:.9f}".rstrip("0").rstrip(".") + "s"


def parse_size(value: object) -> int:
    if match := _SIZE.fullmatch(str(value)):
        power = 0 if match[2] is None else 2 if match[2] == "M" else 1
        if (size := int(float(match[1]) * (1024 if match[3] else 1000) ** power)) <= LARGEST_OBJECT:
            return size
    raise ValueError("a size of at most 1Mi, such as 512 or 4Ki")


Duration = Annotated[Seconds, Seconds.parse]
Bytes = Annotated[int, parse_size]


def readable(seconds: float) -> str:
    """Format a time with three significant digits."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"


def readable_size(size: float) -> str:
    """Format a number of bytes with about three significant digits."""
    unit = "bytes"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if size >= 1024:
            size /= 1024
            unit = larger
    return f"{size:.3g} {unit}" if size < 100 else f"{size:.0f} {unit}"
