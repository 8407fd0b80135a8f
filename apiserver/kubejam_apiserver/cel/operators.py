"""CEL's operators, apart from those that may leave an operand unevaluated."""

import math
import operator
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from kubejam_apiserver.cel.cost import COST_PER_CHARACTER, spend
from kubejam_apiserver.cel.values import (
    NONE,
    EvaluationError,
    KeyedList,
    NoSuchOverload,
    Optional,
    Uint,
    contains,
    equal,
)

_NUMBERS = frozenset((int, Uint, float))
_ORDERED = frozenset((bool, str, bytes, timedelta, datetime))
_KEYS = frozenset((str, int, Uint, bool, float))
_TIMES = frozenset((timedelta, datetime))


class _Missing(EvaluationError):
    """A key or an index is not there, which `.?` and `[?]` turn into an empty optional."""


def less(left: Any, right: Any) -> bool:
    return _comparable(left, right) and bool(left < right)


def _comparable(left: Any, right: Any) -> bool:
    kind = type(left)
    if (kind in _NUMBERS and type(right) in _NUMBERS) or (kind is type(right) and kind in _ORDERED):
        return True
    raise NoSuchOverload


def _arithmetic(
    on_integers: Callable[..., int], on_doubles: Callable[..., float] | None
) -> Callable[..., Any]:
    def apply(left: Any, right: Any) -> Any:
        kind = type(left)
        if kind is float and type(right) is float and on_doubles:
            return on_doubles(left, right)
        if kind is not type(right) or kind not in (int, Uint):
            raise NoSuchOverload
        result = on_integers(left, right)
        if kind is Uint and not 0 <= result < 2**64:
            raise EvaluationError("unsigned integer overflow")
        if kind is int and not -(2**63) <= result < 2**63:
            raise EvaluationError("integer overflow")
        return kind(result)

    return apply


def _quotient(left: int, right: int) -> int:
    """Divide and round toward zero."""
    if right == 0:
        raise EvaluationError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    if right == 0:
        raise EvaluationError("modulus by zero")
    return left - right * _quotient(left, right)


def _divide_doubles(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _on_times(apply: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    try:
        return apply(left, right)
    except OverflowError:
        raise EvaluationError("timestamp overflow") from None
    except TypeError:
        raise NoSuchOverload from None


_add_numbers = _arithmetic(operator.add, operator.add)
_subtract_numbers = _arithmetic(operator.sub, operator.sub)


def add(left: Any, right: Any) -> Any:
    if type(left) in _TIMES:
        return _on_times(operator.add, left, right)
    if isinstance(left, KeyedList) and isinstance(right, list):
        return KeyedList((left.by_key(left) | left.by_key(right)).values(), left.keys)
    if isinstance(left, str | bytes | list) and isinstance(right, type(left)):
        spend((len(left) + len(right)) * COST_PER_CHARACTER)
        return operator.add(left, right)
    return _add_numbers(left, right)


def _subtract(left: Any, right: Any) -> Any:
    return _on_times(operator.sub, left, right) if type(left) in _TIMES else _subtract_numbers(left, right)


def _negate(value: Any) -> Any:
    return -value if type(value) is float else _subtract_numbers(0, value)


def boolean(value: Any) -> bool:
    if type(value) is not bool:
        raise NoSuchOverload
    return value


def map_key(value: Any) -> Any:
    if type(value) not in _KEYS:
        raise NoSuchOverload
    return value


def _is_in(item: Any, container: Any) -> bool:
    if isinstance(container, list):
        return contains(container, item)
    if isinstance(container, dict):
        return type(item) in _KEYS and item in container
    raise NoSuchOverload


def index(container: Any, key: Any) -> Any:
    """Look up `container[key]` or `container.key`. On an optional, the result is an optional too."""
    if isinstance(container, dict | Mapping):
        try:
            return container[map_key(key)]
        except KeyError:
            raise _Missing(f"no such key: {key}") from None
    if isinstance(container, Optional):
        return _optional_index(container, key)
    if not isinstance(container, list):
        raise _Missing(f"no such key: {key}")
    if type(key) not in _NUMBERS or key % 1:
        raise EvaluationError(f"unsupported index type '{'string' if type(key) is str else 'dyn'}' in list")
    if not 0 <= key < len(container):
        raise _Missing(f"index out of bounds: {key}")
    return container[int(key)]


def _optional_index(container: Any, key: Any) -> Optional:
    if isinstance(container, Optional):
        return _optional_index(container.value, key) if container.present else NONE
    try:
        return Optional(index(container, key))
    except _Missing:
        return NONE


def has(container: Any, key: str) -> bool:
    return _optional_index(container, key).present


OPERATORS: dict[str, Callable[..., Any]] = {
    "_==_": equal,
    "_!=_": lambda left, right: not equal(left, right),
    "_<_": less,
    "_>_": lambda left, right: less(right, left),
    "_<=_": lambda left, right: _comparable(left, right) and left <= right,
    "_>=_": lambda left, right: _comparable(left, right) and left >= right,
    "_+_": add,
    "_-_": _subtract,
    "_*_": _arithmetic(operator.mul, operator.mul),
    "_/_": _arithmetic(_quotient, _divide_doubles),
    "_%_": _arithmetic(_remainder, None),
    "-_": _negate,
    "!_": lambda value: not boolean(value),
    "@in": _is_in,
    "_[_]": index,
    "_[?_]": _optional_index,
    "_?._": _optional_index,
}
