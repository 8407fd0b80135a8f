"""The sizes of a profile's objects: one size, an even spread over a range, or weighted choices."""

from typing import Annotated

from msgspec import Meta, Struct

from kubejam.load.units import Bytes, readable_size

_GOLDEN_RATIO = 0.6180339887498949


class SizeRange(Struct, frozen=True):
    min: Bytes
    max: Bytes

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError("min must not be above max")


class WeightedSize(Struct, frozen=True):
    size: Bytes
    weight: Annotated[float, Meta(ge=1e-6, le=1e9)]


Sizes = Bytes | SizeRange | tuple[WeightedSize, ...]


def nth_size(sizes: Sizes, serial: int) -> int:
    """Return the size of one object. Any run of serial numbers follows the distribution closely."""
    if isinstance(sizes, int):
        return sizes
    rank = (0.5 + serial * _GOLDEN_RATIO) % 1
    if isinstance(sizes, SizeRange):
        return round(sizes.min + rank * (sizes.max - sizes.min))
    left = rank * sum(choice.weight for choice in sizes)
    return next((choice for choice in sizes if (left := left - choice.weight) < 0), sizes[-1]).size


def mean_size(sizes: Sizes) -> float:
    if isinstance(sizes, tuple):
        return sum(choice.size * choice.weight for choice in sizes) / sum(choice.weight for choice in sizes)
    return sum(size_bounds(sizes)) / 2


def size_bounds(sizes: Sizes) -> tuple[int, int]:
    """Return the smallest and the largest size."""
    if isinstance(sizes, SizeRange):
        return sizes.min, sizes.max
    possible = [sizes] if isinstance(sizes, int) else [choice.size for choice in sizes]
    return min(possible), max(possible)


def describe_sizes(sizes: Sizes) -> str:
    least, most = size_bounds(sizes)
    if least == most:
        return readable_size(most)
    return f"{readable_size(least)} to {readable_size(most)} ({readable_size(mean_size(sizes))} on average)"
