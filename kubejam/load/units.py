"""Durations and sizes as a profile writes them, and as a person reads them."""

import re
from typing import Self

from kubejam_base.durations import parse_duration

_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(?:([kKM])(i?))?B?")


class Seconds(float):
    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(parse_duration(str(value)))

    def written(self) -> str:
        return f"{self:.9f}".rstrip("0").rstrip(".") + "s"


class Bytes(int):
    @classmethod
    def parse(cls, value: object) -> Self:
        if not (size := _SIZE.fullmatch(str(value))):
            raise ValueError(f'invalid size "{value}": write it as 512, 4Ki or 1Mi')
        power = 0 if size[2] is None else 2 if size[2] == "M" else 1
        return cls(float(size[1]) * (1024 if size[3] else 1000) ** power)

    def written(self) -> int:
        return int(self)


def readable(seconds: float) -> str:
    """To three digits."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"
