"""How CEL sees a value that an OpenAPI schema describes: its type, and the value itself.

The type checker learns object types from protobuf descriptors, so each object becomes a message.
Protobuf has no list or map directly inside another, so the items of an inner one have type `dyn`.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, struct_pb2, timestamp_pb2

from kubejam_apiserver import formats
from kubejam_apiserver.cel.values import KeyedList
from kubejam_wire.kube.objects import Object, dig

_Field = descriptor_pb2.FieldDescriptorProto

_SCALARS = {"boolean": "bool", "integer": "int", "number": "double", "string": "string"}
_FORMATS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "byte": ("bytes", formats.parse_bytes),
    "date": ("timestamp", formats.parse_date),
    "date-time": ("timestamp", formats.parse_date_time),
    "duration": ("duration", formats.parse_duration),
}
_FIELD_TYPES = {
    "bool": _Field.TYPE_BOOL,
    "bytes": _Field.TYPE_BYTES,
    "double": _Field.TYPE_DOUBLE,
    "int": _Field.TYPE_INT64,
    "string": _Field.TYPE_STRING,
    "uint": _Field.TYPE_UINT64,
}
_MESSAGES = {
    "duration": "google.protobuf.Duration",
    "dyn": "google.protobuf.Value",
    "list": "google.protobuf.ListValue",
    "map": "google.protobuf.Struct",
    "timestamp": "google.protobuf.Timestamp",
}
_WELL_KNOWN_FILES = (duration_pb2.DESCRIPTOR, struct_pb2.DESCRIPTOR, timestamp_pb2.DESCRIPTOR)
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace"
    "|return|var|void|while"
)
_STRING = {"type": "string"}
_RESOURCE_FIELDS = {
    "apiVersion": _STRING,
    "kind": _STRING,
    "metadata": {"type": "object", "properties": {"name": _STRING, "generateName": _STRING}},
}


@lru_cache(maxsize=4096)
def _spellings(name: str) -> tuple[str, ...]:
    """Return the names by which an expression can select a property. Some properties have none."""
    if _RESERVED.fullmatch(name):
        return f"__{name}__", name
    if not re.fullmatch("[a-zA-Z_./-][a-zA-Z0-9_./-]*", name):
        return ()
    return (re.sub("__|[./-]", lambda found: _ESCAPES[found[0]], name),)


def _properties(schema: Object) -> Object:
    declared: Object = schema.get("properties", {})
    if not schema.get("x-kubernetes-embedded-resource"):
        return declared
    # The real server keeps the declared metadata only if the schema has all these fields itself.
    metadata = dig(declared, "metadata", "properties") or {}
    is_complete = declared.keys() >= _RESOURCE_FIELDS.keys() and metadata.keys() >= {"name", "generateName"}
    return declared if is_complete else declared | _RESOURCE_FIELDS


def property_schema(schema: Object, spelling: str) -> Object:
    """Return the schema of the property that an expression selects, or an empty one if there is none."""
    return next((each for name, each in _properties(schema).items() if spelling in _spellings(name)), {})


class ObjectTypes:
    """The object types of one environment. They get only the fields that its expressions name."""

    def __init__(self, expressions: Iterable[str]) -> None:
        self._words = {word for expression in expressions for word in re.findall(r"\w+", expression)}
        dependencies = [file.name for file in _WELL_KNOWN_FILES]
        self._file = descriptor_pb2.FileDescriptorProto(name="objects.proto", dependency=dependencies)
        self._names: set[str] = set()

    def serialize(self) -> bytes:
        """Return bytes that are equal for equal sets of types."""
        return bytes(self._file.SerializeToString())

    def pool(self, opaque_types: Iterable[str]) -> Any:
        """Return the descriptors. The checker tells opaque types apart only if they are messages too."""
        pool = descriptor_pool.DescriptorPool()
        for full_name in opaque_types:
            package, _, name = full_name.rpartition(".")
            pool.Add(
                descriptor_pb2.FileDescriptorProto(
                    name=full_name, package=package, message_type=[{"name": name}]
                )
            )
        for file in _WELL_KNOWN_FILES:
            pool.AddSerializedFile(file.serialized_pb)
        pool.Add(self._file)
        return pool

    def declare(self, name: str, schema: Object) -> str | None:
        """Return the type of the schema's values, or None if expressions cannot see such values."""
        kind = schema.get("type", "")
        if schema.get("x-kubernetes-int-or-string"):
            return "dyn"
        if kind == "string" and schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]][0]
        if kind == "array":
            item = self.declare(name, schema["items"]) if isinstance(schema.get("items"), dict) else None
            return item and f"list({item})"
        if kind != "object":
            return _SCALARS.get(kind)
        if isinstance(schema.get("additionalProperties"), dict):
            value = self.declare(name, schema["additionalProperties"])
            return value and f"map(string, {value})"
        fields: dict[str, str] = {}
        for key, described in _properties(schema).items():
            used = [spelling for spelling in _spellings(key) if spelling in self._words]
            if used and (found := self.declare(f"{name}_{used[0]}", described)):
                fields |= dict.fromkeys(used, found)
        return self.declare_object(name, fields)

    def declare_object(self, name: str, fields: dict[str, str]) -> str:
        """Define an object type by the types of its fields, and return its name."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        message = self._file.message_type.add(name=name)
        taken = set(fields)
        for number, (field_name, written) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number, json_name=str(number))
            container, _, inner = written.removesuffix(")").partition("(")
            # A map is a list of entries whose type has this name, which two fields may compete for.
            entry_name = "".join(word[:1].upper() + word[1:] for word in field_name.split("_")) + "Entry"
            if container == "list":
                self._set_type(field, inner, repeated=True)
            elif inner.startswith("string, ") and entry_name.isidentifier() and entry_name not in taken:
                taken.add(entry_name)
                entry = message.nested_type.add(name=entry_name, options={"map_entry": True})
                self._set_type(entry.field.add(name="key", number=1), "string")
                self._set_type(entry.field.add(name="value", number=2), inner.removeprefix("string, "))
                self._names.add(f"{name}.{entry_name}")
                self._set_type(field, f"{name}.{entry_name}", repeated=True)
            else:
                self._set_type(field, "dyn" if inner else written)
        return name

    def _set_type(self, field: Any, written: str, *, repeated: bool = False) -> None:
        name = written.partition("(")[0]
        field.label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
        field.type = _FIELD_TYPES.get(name, _Field.TYPE_MESSAGE)
        if name not in _FIELD_TYPES:
            field.type_name = "." + (name if name in self._names else _MESSAGES.get(name, _MESSAGES["dyn"]))


class Converter:
    """Converts JSON values to CEL values. It remembers them, since rules see the same ones at each level."""

    def __init__(self) -> None:
        self._done: dict[tuple[int, int], Any] = {}

    def convert(self, value: Any, schema: Object) -> Any:
        if isinstance(value, dict | list):
            key = id(value), id(schema)
            if key not in self._done:
                convert = self._convert_object if isinstance(value, dict) else self._convert_list
                self._done[key] = convert(value, schema)
            return self._done[key]
        if type(value) is int and (schema.get("type") == "number" or not -(2**63) <= value < 2**63):
            return float(value) if abs(value) < 1e308 else value
        name = schema.get("format", "")
        if type(value) is str and name in _FORMATS and formats.has_format(value, name):
            return _FORMATS[name][1](value)
        return value

    def _convert_list(self, value: Any, schema: Object) -> Any:
        if "items" not in schema:
            return value
        items = [self.convert(item, schema["items"]) for item in value]
        if schema.get("x-kubernetes-list-type", "atomic") == "atomic":
            return items
        keys = schema.get("x-kubernetes-list-map-keys", ())
        return KeyedList(items, tuple(next(iter(_spellings(key)), key) for key in keys))

    def _convert_object(self, value: Any, schema: Object) -> Any:
        if isinstance(others := schema.get("additionalProperties"), dict):
            return {key: self.convert(item, others) for key, item in value.items()}
        properties = _properties(schema)
        fields = {}
        for key, item in value.items():
            if key not in properties:
                fields[key] = item
            elif item is not None:
                fields |= dict.fromkeys(_spellings(key) or (key,), self.convert(item, properties[key]))
        return fields
