"""Functions on lists."""

from datetime import timedelta
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from kubejam_apiserver.cel.library.signatures import Functions
from kubejam_apiserver.cel.operators import add, less
from kubejam_apiserver.cel.values import NoSuchOverload, Optional, Uint, equal

_ZEROS = {"int": 0, "uint": Uint(0), "double": 0.0, "duration": timedelta(0)}
_ORDERED = (*_ZEROS, "bool", "string", "bytes", "timestamp")


def _is_sorted(items: list[Any]) -> bool:
    return not any(less(second, first) for first, second in pairwise(items))


def _extreme(name: str, items: list[Any]) -> Any:
    if not items:
        raise ValueError(f"{name} called on empty list")
    return reduce(
        lambda best, item: item if (less(item, best) if name == "min" else less(best, item)) else best, items
    )


def _sum(zero: Any, items: list[Any]) -> Any:
    return reduce(add, items) if items else zero


def _positions(items: list[Any], wanted: Any) -> list[int]:
    return [position for position, item in enumerate(items) if equal(item, wanted)] or [-1]


def _unwrap(items: list[Any]) -> list[Any]:
    if not all(isinstance(item, Optional) for item in items):
        raise NoSuchOverload
    return [item.value for item in items if item.present]


FUNCTIONS: Functions = {
    **{f"<list({kind})>.isSorted() -> bool": _is_sorted for kind in _ORDERED},
    **{f"<list({kind})>.min() -> {kind}": partial(_extreme, "min") for kind in _ORDERED},
    **{f"<list({kind})>.max() -> {kind}": partial(_extreme, "max") for kind in _ORDERED},
    **{f"<list({kind})>.sum() -> {kind}": partial(_sum, zero) for kind, zero in _ZEROS.items()},
    "<list(dyn)>.indexOf(dyn) -> int": lambda items, wanted: _positions(items, wanted)[0],
    "<list(dyn)>.lastIndexOf(dyn) -> int": lambda items, wanted: _positions(items, wanted)[-1],
    "optional.unwrap(list(optional_type(~T))) -> list(~T)": _unwrap,
    "<list(optional_type(~T))>.unwrapOpt() -> list(~T)": _unwrap,
}
