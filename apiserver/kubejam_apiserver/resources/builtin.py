"""Reads the generated tables of Kubernetes 1.34. A type is parsed when it is first used."""

import copy
import threading
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kubejam_apiserver.resources import defaults, shapes
from kubejam_apiserver.resources.shapes import Array, Field, Map, Shape, Struct
from kubejam_wire.kube.objects import Object

META = "io.k8s.apimachinery.pkg.apis.meta.v1."

_GENERATED = Path(__file__).with_name("generated")
_SPECIAL: dict[str, Shape] = {
    META + "Time": shapes.Time("seconds"),
    META + "MicroTime": shapes.Time("microseconds"),
    "io.k8s.apimachinery.pkg.api.resource.Quantity": shapes.Quantity(),
    "io.k8s.apimachinery.pkg.util.intstr.IntOrString": shapes.IntOrString(),
}
_SCALARS: dict[str, Shape] = {
    "string": shapes.STRING,
    "byte": shapes.BYTES,
    "boolean": shapes.BOOLEAN,
    "int32": shapes.INT32,
    "int64": shapes.INT64,
    "double": shapes.NUMBER,
}
_building = threading.RLock()  # Several clusters may start at once, each on its own thread.
_shapes = dict(_SPECIAL)


@cache
def _table(name: str) -> dict[str, msgspec.Raw]:
    return msgspec.json.decode((_GENERATED / name).read_bytes(), type=dict[str, msgspec.Raw])


@cache
def discovery() -> dict[str, list[Object]]:
    """Return each group version's resources and subresources, as a real server lists them."""
    return {version: msgspec.json.decode(raw) for version, raw in _table("resources.json").items()}


def has_schema(type_name: str) -> bool:
    return type_name in _table("schemas.json")


def schema(type_name: str) -> Object:
    return msgspec.json.decode(_table("schemas.json")[type_name], type=Object)


def referenced_type(schema: Object) -> str | None:
    reference: str | None = schema.get("allOf", [schema])[0].get("$ref")
    return reference and reference.rpartition("/")[2]


def struct(type_name: str) -> Struct:
    with _building:
        found = _named(type_name)
    assert isinstance(found, Struct)
    return found


def _named(type_name: str) -> Shape:
    if type_name not in _shapes:
        definition = schema(type_name)
        stem, alternative, _ = type_name.partition("JSONSchemaPropsOr")
        if alternative:
            _shapes[type_name] = shapes.SchemaOr(type_name, _named(stem + "JSONSchemaProps"))
        elif "properties" not in definition:
            _shapes[type_name] = shapes.Opaque(type_name.rpartition(".")[2])
        else:
            _build_struct(type_name, definition)
    return _shapes[type_name]


def _build_struct(type_name: str, definition: Object) -> None:
    # The type is registered before its fields are built, because it may contain itself.
    built = _shapes[type_name] = Struct(type_name.rpartition(".")[2], atomic=_atomic(definition))
    short_name = ".".join(type_name.split(".")[-3:])
    built.message = short_name
    constants = defaults.CONSTANT.get(short_name, {})
    built.finish = defaults.COMPUTED.get(short_name)
    go_fields = msgspec.json.decode(_table("fields.json")[type_name])
    for name, described in definition["properties"].items():
        go: dict[str, Any] = go_fields.get(name, {})
        shape = _inline(described)
        built.fields[name] = Field(
            shape,
            pointer=go.get("pointer", False) and not isinstance(shape, Array | Map | shapes.Bytes),
            always=go.get("always", False),
            default=constants.get(name, described.get("default") or None),
            default_as_key=described.get("default"),
            replaced=described.get("x-kubernetes-patch-strategy") == "replace",
        )
    if type_name == META + "ObjectMeta":
        # Go leaves an unset creation time out, and an empty managedFields asks to clear them.
        for name in ("creationTimestamp", "managedFields"):
            built.fields[name] = replace(built.fields[name], pointer=True)


def _inline(described: Object) -> Shape:
    if type_name := referenced_type(described):
        shape = _named(type_name)
        if "x-kubernetes-map-type" in described and isinstance(shape, Struct):
            shape = copy.copy(shape)
            shape.granular = not _atomic(described)
        return shape
    if described["type"] == "array":
        return Array(_inline(described["items"]), described)
    if described["type"] == "object":
        return Map(_inline(described["additionalProperties"]), atomic=_atomic(described))
    return _SCALARS[described.get("format") or described["type"]]


def _atomic(described: Object) -> bool:
    return described.get("x-kubernetes-map-type") == "atomic"
