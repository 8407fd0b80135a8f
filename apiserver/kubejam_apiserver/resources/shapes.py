"""The shape of a JSON value: its type, and how patches merge it.

`read` gives a value as it would come back from a round trip through the Go struct behind it, which
is the form that clients see and that decides whether a write changes anything:

- a wrong type is an error, and an unknown field is dropped and noted;
- an empty value is dropped, unless Go has a pointer there or always writes the field;
- a struct that is not a pointer is always present;
- times and quantities take their one spelling;
- an absent field takes its type's default.

    {"containerPort": 80, "name": "", "typo": 1}  ->  {"containerPort": 80, "protocol": "TCP"}
"""

import base64
import datetime
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from kubejam_apiserver.quantity import canonical_quantity

Path = tuple["Path", str | int] | None

MAX_DEPTH = 100
MAX_VALUES = 100_000
"""The most values in one object. A 3 MiB body could hold a million, and block other clients for a minute."""

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "bool"}


def format_path(path: Path) -> str:
    text = ""
    while path is not None:
        path, step = path
        text = (f"[{step}]" if isinstance(step, int) else f".{step}") + text
    return text.lstrip(".")


class ShapeError(Exception):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{format_path(path)}: {problem}" if path else problem)


class Reading(msgspec.Struct):
    partial: bool = False
    """Whether to keep exactly the fields that were given, as server-side apply needs."""
    unknown: list[str] = msgspec.field(default_factory=list)


def check_size(value: dict[str, Any] | list[Any], depth: int = 0) -> None:
    """Raise ShapeError if the value nests too deeply or holds too many values."""
    level = [value]
    values = 0
    while level:
        if depth > MAX_DEPTH:
            raise ShapeError(None, f"values nest more than {MAX_DEPTH} deep")
        if (values := values + sum(map(len, level))) > MAX_VALUES:
            raise ShapeError(None, f"it holds more than {MAX_VALUES} values")
        items = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = [item for item in items if type(item) is dict or type(item) is list]
        depth += 1


class Shape:
    """The shape of any JSON value. Each subclass accepts only some values."""

    name = "any"
    omitted_when_empty = False
    granular = True
    """Whether the keys of an object can have different owners."""

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        return value

    def zero(self) -> Any:
        return None

    def for_null(self, reading: Reading) -> Any:
        """Return the value that Go gives a null when the field is not a pointer."""
        return self.zero()

    def child(self, key: str) -> tuple["Shape", bool]:
        """Return the shape under a key of an object, and whether the schema names that key."""
        return ANY, False

    def _mismatch(self, value: Any, path: Path) -> ShapeError:
        found = _JSON_TYPES.get(type(value), "number")
        return ShapeError(path, f"cannot unmarshal {found} into a field of type {self.name}")


class Opaque(Shape):
    """A Go type that carries JSON of its own, such as RawExtension."""

    granular = False

    def __init__(self, name: str) -> None:
        self.name = name


class Scalar(Shape):
    omitted_when_empty = True

    def __init__(self, name: str, zero: Any) -> None:
        self.name = name
        self._zero = zero
        self._type = type(zero)

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not self._type:
            raise self._mismatch(value, path)
        return value

    def zero(self) -> Any:
        return self._zero


class Integer(Scalar):
    def __init__(self, bits: int) -> None:
        super().__init__(f"int{bits}", 0)
        self._bound = 1 << bits - 1

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not int or not -self._bound <= value < self._bound:
            raise self._mismatch(value, path)
        return value


class Number(Scalar):
    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) not in (int, float):
            raise self._mismatch(value, path)
        return value


class Bytes(Scalar):
    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        text = super().read(value, path, reading).replace("\n", "").replace("\r", "")
        try:
            return base64.b64encode(base64.b64decode(text, validate=True)).decode()
        except ValueError:
            raise ShapeError(path, "illegal base64 data") from None


class IntOrString(Shape):
    name = "int or string"

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        return value if type(value) is str else INT32.read(value, path, reading)

    def zero(self) -> Any:
        return 0


class Quantity(Shape):
    name = "quantity"

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) not in (str, int, float):
            raise self._mismatch(value, path)
        try:
            canonical = canonical_quantity(str(value))
        except ValueError as error:
            raise ShapeError(path, str(error)) from None
        return value if reading.partial else canonical

    def zero(self) -> Any:
        return "0"


class Time(Shape):
    name = "time"

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self._canonical = lru_cache(maxsize=256)(self._parse)

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not str:
            raise self._mismatch(value, path)
        try:
            return self._canonical(value)
        except (ValueError, OverflowError):
            example = self.format(datetime.datetime(2006, 1, 2, 15, 4, 5, tzinfo=datetime.UTC))
            raise ShapeError(path, f'"{value}" is not a time like {example}') from None

    def _parse(self, text: str) -> str:
        parts = _RFC_3339.fullmatch(text)
        if not parts or (self.precision == "microseconds" and len(parts[1] or "") != len(".000000")):
            raise ValueError(text)
        return self.format(datetime.datetime.fromisoformat(text).astimezone(datetime.UTC))

    def format(self, moment: datetime.datetime) -> str:
        return moment.isoformat(timespec=self.precision).removesuffix("+00:00") + "Z"


class SchemaOr(Shape):
    """A field of a CustomResourceDefinition that holds either a schema, or a bool or an array."""

    def __init__(self, name: str, schema: Shape) -> None:
        self.name = name
        self.schema = schema

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not (bool if self.name.endswith("Bool") else list):
            return self.schema.read(value, path, reading)
        return value


class Array(Shape):
    name = "array"
    omitted_when_empty = True

    def __init__(self, item: Shape, schema: dict[str, Any]) -> None:
        self.item = item
        self.list_type: str = schema.get("x-kubernetes-list-type", "atomic")
        self.keys: tuple[str, ...] = tuple(schema.get("x-kubernetes-list-map-keys", ()))
        self.merges = "merge" in schema.get("x-kubernetes-patch-strategy", "")
        """Whether a strategic merge patch merges this list, by `merge_key` if it holds objects."""
        self.merge_key: str | None = schema.get("x-kubernetes-patch-merge-key")

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not list:
            raise self._mismatch(value, path)
        item = self.item
        return [
            item.for_null(reading) if entry is None else item.read(entry, (path, index), reading)
            for index, entry in enumerate(value)
        ]


class Map(Shape):
    name = "map"
    omitted_when_empty = True

    def __init__(self, item: Shape, *, atomic: bool = False) -> None:
        self.item = item
        self.granular = not atomic

    def child(self, key: str) -> tuple[Shape, bool]:
        return self.item, False

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not dict:
            raise self._mismatch(value, path)
        item = self.item
        return {
            key: item.for_null(reading) if entry is None else item.read(entry, (path, key), reading)
            for key, entry in sorted(value.items())
        }


class Field(msgspec.Struct, frozen=True):
    shape: Shape
    pointer: bool = False
    always: bool = False
    default: Any = None
    default_as_key: Any = None
    """The value that identifies a list item which omits this key field, if it differs from `default`."""
    replaced: bool = False
    """Whether a strategic merge patch replaces the value instead of merging it."""

    @property
    def kept_when_empty(self) -> bool:
        """Whether an empty value stays. Without a pointer, it is stored just like an absent one."""
        if self.pointer or not self.shape.omitted_when_empty:
            return True
        return self.always and self.default is None and isinstance(self.shape, Scalar)

    @property
    def never_absent(self) -> bool:
        return self.always or not (self.pointer or self.shape.omitted_when_empty)

    def absent_value(self, reading: Reading) -> Any:
        if self.default is not None:
            return self.shape.read(self.default, None, reading)
        return None if self.pointer else self.shape.for_null(reading)


class Struct(Shape):
    def __init__(self, name: str, *, atomic: bool = False) -> None:
        self.name = name
        self.granular = not atomic
        self.fields: dict[str, Field] = {}
        self.message = ""
        """The name of its protobuf message, if it is a built-in type."""
        self.finish: Callable[[dict[str, Any]], None] | None = None
        """The function that sets the defaults which depend on other fields."""

    def child(self, key: str) -> tuple[Shape, bool]:
        return (self.fields[key].shape, True) if key in self.fields else (ANY, False)

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not dict:
            raise self._mismatch(value, path)
        result: dict[str, Any] = {}
        fields = self.fields
        for name, given in value.items():
            known = fields.get(name)
            if known is None:
                reading.unknown.append(format_path((path, name)))
            elif known.shape is STRING and type(given) is str and given:  # This is the commonest field.
                result[name] = given
            elif given is not None:
                read = known.shape.read(given, (path, name), reading)
                if read or reading.partial or known.kept_when_empty:
                    result[name] = read
            elif reading.partial:
                result[name] = None
        if not reading.partial:
            for name, known, constant in self._never_absent:
                if name not in result:
                    result[name] = known.absent_value(reading) if constant is None else constant
            if self.finish is not None:
                self.finish(result)
        return result

    def for_null(self, reading: Reading) -> Any:
        return self.read({}, None, reading)

    def zero(self) -> Any:
        """Return the empty object without its defaults, as a bookmark carries it."""
        return {
            name: None if known.pointer else known.shape.zero()
            for name, known in self.fields.items()
            if known.never_absent
        }

    @cached_property
    def _never_absent(self) -> list[tuple[str, Field, Any]]:
        """Return the fields that are filled in when absent, each with its value if that is a scalar."""
        return [
            (name, known, known.absent_value(Reading()) if type(known.shape) in (Scalar, Integer) else None)
            for name, known in self.fields.items()
            if known.never_absent or known.default is not None
        ]


ANY = Shape()
ATOMIC = Opaque("value")
STRING = Scalar("string", "")
BOOLEAN = Scalar("bool", False)
INT32 = Integer(32)
INT64 = Integer(64)
NUMBER = Number("float64", 0)
BYTES = Bytes("[]byte", "")
