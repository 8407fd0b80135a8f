"""The keywords that Kubernetes adds to OpenAPI schemas, and the ways in which schemas nest."""

from collections.abc import Iterator

from kubejam_wire.kube.objects import Object

EMBEDDED = "x-kubernetes-embedded-resource"
INT_OR_STRING = "x-kubernetes-int-or-string"
KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
LIST_KEYS = "x-kubernetes-list-map-keys"
LIST_TYPE = "x-kubernetes-list-type"
MAP_TYPE = "x-kubernetes-map-type"
RULES = "x-kubernetes-validations"


def children(schema: Object) -> Iterator[tuple[str, Object]]:
    """Yield the schemas of the values inside an object or a list, each with its step in a cause's path."""
    for name, child in schema.get("properties", {}).items():
        yield f"properties[{name}]", child
    for keyword in ("additionalProperties", "items"):
        if isinstance(child := schema.get(keyword), dict):
            yield keyword, child


def constraints(schema: Object) -> Iterator[tuple[str, Object]]:
    """Yield the schemas under `allOf`, `anyOf`, `oneOf` and `not`, which only constrain the same value."""
    for keyword in ("allOf", "anyOf", "oneOf"):
        for index, child in enumerate(schema.get(keyword, ())):
            yield f"{keyword}[{index}]", child
    if "not" in schema:
        yield "not", schema["not"]


def walk(path: str, schema: Object) -> Iterator[tuple[str, Object]]:
    """Yield a schema and those of all the values inside it, each with its path."""
    yield path, schema
    for step, child in children(schema):
        yield from walk(f"{path}.{step}", child)
