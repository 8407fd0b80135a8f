"""CEL's values as Python objects. JSON values stand for themselves."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar

from kubejam_apiserver.cel.cost import COST_PER_CHARACTER, spend


class EvaluationError(Exception):
    """An error value of CEL. The operators `&&` and `||` ignore it if their other side decides."""


class NoSuchOverload(EvaluationError):
    def __init__(self) -> None:
        super().__init__("no such overload")


class Uint(int):
    """An unsigned integer, which CEL keeps apart from a signed one."""


class Opaque:
    """A value of a type that only the functions of its library can look into."""

    type_name: ClassVar[str]


@dataclass(frozen=True, slots=True)
class TypeValue(Opaque):
    type_name = "type"
    name: str


@dataclass(frozen=True, slots=True)
class Optional(Opaque):
    type_name = "optional_type"
    value: Any = None
    present: bool = True


NONE = Optional(present=False)


class KeyedList(list[Any]):
    """A list of the list type `set` or `map`. Its order does not count, and `+` merges."""

    def __init__(self, items: Iterable[Any], keys: tuple[str, ...]) -> None:
        super().__init__(items)
        self.keys = keys

    def by_key(self, items: list[Any]) -> dict[str, Any]:
        spend_on_contents(items)
        return {repr(self._key(item)): item for item in items}

    def _key(self, item: Any) -> Any:
        return [item.get(key) for key in self.keys] if self.keys and isinstance(item, dict) else item


_TYPE_NAMES: dict[type, str] = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    Uint: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    KeyedList: "list",
    timedelta: "google.protobuf.Duration",
    datetime: "google.protobuf.Timestamp",
}


def type_name(value: Any) -> str:
    return _TYPE_NAMES.get(type(value)) or (value.type_name if isinstance(value, Opaque) else "map")


def equal(left: Any, right: Any) -> bool:
    """Compare as `==` does. Numbers of different types can be equal, but a bool equals no number."""
    if isinstance(left, list):
        if not isinstance(right, list) or len(left) != len(right):
            return False
        if isinstance(left, KeyedList):
            return equal(left.by_key(left), left.by_key(right))
        spend(len(left) * COST_PER_CHARACTER)
        return all(map(equal, left, right))
    if isinstance(left, dict):
        spend(len(left) * COST_PER_CHARACTER)
        same_keys = isinstance(right, dict) and left.keys() == right.keys()
        return same_keys and all(equal(value, right[key]) for key, value in left.items())
    if isinstance(left, Optional) and isinstance(right, Optional):
        return left.present == right.present and equal(left.value, right.value)
    if type(left) is str and type(right) is str and len(left) == len(right) > 100:
        spend(len(left) * COST_PER_CHARACTER)
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def contains(items: list[Any], wanted: Any) -> bool:
    spend(len(items))
    return any(equal(wanted, item) for item in items)


def spend_on_contents(value: Any) -> None:
    """Count the cost of reading all of a value. A list may hold the same large value many times."""
    if isinstance(value, str | bytes):
        spend(len(value) * COST_PER_CHARACTER)
    elif isinstance(value, list | dict):
        spend(len(value))
        for item in value.items() if isinstance(value, dict) else value:
            spend_on_contents(list(item) if isinstance(item, tuple) else item)
    elif isinstance(value, Optional):
        spend_on_contents(value.value)
