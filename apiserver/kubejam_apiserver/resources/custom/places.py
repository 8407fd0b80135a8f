"""A value inside a custom resource, together with its schema and with what it was before an update.

The earlier value is what transition rules see as `oldSelf`. It also decides ratcheting: a part that
an update leaves unchanged may stay invalid, so that a schema can be made stricter.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from kubejam_apiserver.resources.custom.keywords import LIST_KEYS, LIST_TYPE, children
from kubejam_wire.kube.objects import Object

MISSING: Any = object()

_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^'\\]|\\.)*)'\]")


@dataclass
class Place:
    schema: Object
    value: Any
    old: Any = MISSING
    path: str = ""
    parent: "Place | None" = None

    @cached_property
    def is_unchanged(self) -> bool:
        """An item of a list without keys has no earlier value, so it counts as unchanged if its list does."""
        if self.old is MISSING:
            return self.parent is not None and self.parent.is_unchanged
        return bool(self.value == self.old)

    def child(self, step: str | int) -> "Place":
        value = self.value[step]
        if isinstance(step, int):
            old = self._old_items.get(item_key(self.schema, value), MISSING) if self._old_items else MISSING
            return Place(self.schema.get("items", {}), value, old, f"{self.path}[{step}]", self)
        old = self.old.get(step, MISSING) if isinstance(self.old, dict) else MISSING
        schema, path = _enter(self.schema, self.path, step)
        return Place(schema or {}, value, old, path, self)

    @cached_property
    def _old_items(self) -> dict[bytes, Any]:
        if self.schema.get(LIST_TYPE) != "map" or not isinstance(self.old, list):
            return {}
        return {item_key(self.schema, item): item for item in reversed(self.old)}


def _enter(schema: Object, path: str, key: str) -> tuple[Object | None, str]:
    """Return the schema and the path of a key of an object."""
    if isinstance(others := schema.get("additionalProperties"), dict):
        return others, f"{path}[{key}]"
    return schema.get("properties", {}).get(key), f"{path}.{key}" if path else key


def item_identity(schema: Object, item: Any) -> Any:
    """Return the part of an item that must be unique in a list of the type `set` or `map`."""
    if schema.get(LIST_TYPE) == "map" and isinstance(item, dict):
        return {key: item[key] for key in sorted(schema.get(LIST_KEYS, ())) if key in item}
    return item


def item_key(schema: Object, item: Any) -> bytes:
    return msgspec.json.encode(item_identity(schema, item), order="sorted")


def resolve_field_path(schema: Object, text: str) -> tuple[Object, str]:
    """Follow a path such as `.a['b.c']` through a schema. Return the schema there and a cause's path.

    This raises ValueError if the path does not lead to a field.
    """
    path = ""
    position = 0
    while position < len(text):
        if not (step := _STEP.match(text, position)):
            raise ValueError(f"expected [ or . but got: {text[position:]}")
        found, path = _enter(schema, path, step[1] or re.sub(r"\\(.)", r"\1", step[2]))
        if found is None:
            raise ValueError("does not refer to a valid field")
        schema = found
        position = step.end()
    return schema, path


class Finder:
    """Finds the values whose schema has some feature, without visiting parts that cannot have it."""

    def __init__(self, root: Object, wanted: Callable[[Object], object]) -> None:
        self._wanted = wanted
        self._leads_there: set[int] = set()
        self.finds_any = self._mark(root)

    def _mark(self, schema: Object) -> bool:
        below = [self._mark(child) for _, child in children(schema)]
        if any(below) or self._wanted(schema):
            self._leads_there.add(id(schema))
        return id(schema) in self._leads_there

    def find(self, place: Place) -> Iterator[Place]:
        if id(place.schema) not in self._leads_there or place.value is None:
            return
        if self._wanted(place.schema):
            yield place
        if isinstance(place.value, dict):
            for key in place.value:
                if id(_enter(place.schema, "", key)[0]) in self._leads_there:
                    yield from self.find(place.child(key))
        elif isinstance(place.value, list) and id(place.schema.get("items")) in self._leads_there:
            for index in range(len(place.value)):
                yield from self.find(place.child(index))
