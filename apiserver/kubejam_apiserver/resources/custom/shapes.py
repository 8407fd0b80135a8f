"""Turns a structural schema into a shape, which prunes and sets defaults. Validation checks the types."""

from copy import deepcopy
from typing import Any

from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.custom.keywords import EMBEDDED, KEEPS_UNKNOWN, MAP_TYPE
from kubejam_apiserver.resources.shapes import (
    ANY,
    STRING,
    Array,
    Field,
    Path,
    Reading,
    Shape,
    Struct,
    format_path,
)
from kubejam_wire.kube.objects import Object


class _Object(Struct):
    def __init__(self, name: str, schema: Object, *, is_resource: bool) -> None:
        super().__init__(name, atomic=schema.get(MAP_TYPE) == "atomic")
        for key, described in schema.get("properties", {}).items():
            self.fields[key] = _field(described)
        if is_resource:
            self.fields |= dict.fromkeys(("apiVersion", "kind"), Field(STRING))
            self.fields["metadata"] = Field(builtin.struct(builtin.META + "ObjectMeta"))
        others = schema.get("additionalProperties")
        self._others: Field | None = None
        if isinstance(others, dict):
            self._others = _field(others)
        elif others is not None or schema.get(KEEPS_UNKNOWN):
            self._others = Field(ANY, pointer=True)

    def child(self, key: str) -> tuple[Shape, bool]:
        if key in self.fields or self._others is None:
            return super().child(key)
        return self._others.shape, False

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not dict:
            return value
        result = {}
        for key, given in sorted(value.items()):
            known = self.fields.get(key, self._others)
            if known is None:
                reading.unknown.append(format_path((path, key)))
            elif given is not None:
                result[key] = known.shape.read(given, (path, key), reading)
            elif known.pointer or reading.partial:
                result[key] = None
            elif known.default is not None:
                result[key] = known.shape.read(deepcopy(known.default), None, reading)
        for key, known in () if reading.partial else self.fields.items():
            if key not in result and known.default is not None:
                result[key] = known.shape.read(deepcopy(known.default), None, reading)
        return result

    def zero(self) -> Any:
        return {"metadata": {}}


class _List(Array):
    def __init__(self, schema: Object) -> None:
        items = schema["items"] | ({KEEPS_UNKNOWN: True} if schema.get(KEEPS_UNKNOWN) else {})
        super().__init__(shape_of(items), schema)
        self._default = None if items.get("nullable") else items.get("default")

    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        if type(value) is not list:
            return value
        if self._default is not None and not reading.partial:
            value = [deepcopy(self._default) if item is None else item for item in value]
        return [self.item.read(item, (path, index), reading) for index, item in enumerate(value)]


class _Scalar(Shape):
    def read(self, value: Any, path: Path, reading: Reading) -> Any:
        whole = type(value) is float and value.is_integer() and abs(value) < 2**53
        return int(value) if whole else value


def _field(schema: Object) -> Field:
    """Describe a property. A nullable one keeps its null, as a pointer in Go does."""
    return Field(shape_of(schema), schema.get("nullable", False), default=schema.get("default"))


def shape_of(schema: Object) -> Shape:
    if schema.get("type") == "array":
        return _List(schema)
    if schema.get("type") == "object" or "properties" in schema:
        return _Object("object", schema, is_resource=schema.get(EMBEDDED, False))
    return ANY if schema.get(KEEPS_UNKNOWN) else _Scalar()


def resource_shape(kind: str, schema: Object) -> Struct:
    return _Object(kind, schema, is_resource=True)
