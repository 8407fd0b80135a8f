"""Turns an object into a flat mapping from the paths of its fields to their values."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kubejam.explore.judging.words import RANDOM, without_times
from kubejam.explore.trace import FieldPath
from kubejam_wire.kube.objects import Object

_IDENTITY = ("name", "namespace", "uid", "generation")
_ITEM_KEYS = ("type", "name")
_OWN_EFFORT = re.compile("reconcil|attempt|retr[iy]|resync", re.IGNORECASE)
"""A number under such a key counts the controller's tries, which any fault rightly changes."""


class Value(NamedTuple):
    general: str
    """The value without its random parts."""
    actual: Any


Fields = dict[FieldPath, Value]


def flatten(obj: Object, generalise: Callable[[str], str]) -> Fields:
    """The order of a list is not kept, and an observedGeneration says only whether it is up to date."""
    generation = obj["metadata"].get("generation")

    def walk(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Value]]:
        if isinstance(value, dict):
            yield from members([(generalise(key), item) for key, item in value.items()], path)
        elif isinstance(value, list):
            yield from members([(f"[{generalise(_item_name(item))}]", item) for item in value], path)
        elif path[-1] == "observedGeneration" and value == generation:
            yield path, Value("<the current generation>", value)
        else:
            yield path, Value(generalise(str(value)), value)

    def members(named: list[tuple[str, Any]], path: FieldPath) -> Iterator[tuple[FieldPath, Value]]:
        """Members whose names are equal are numbered in the order of their contents."""
        by_name: dict[str, list[list[tuple[FieldPath, Value]]]] = {}
        for name, item in named:
            by_name.setdefault(name, []).append(list(walk(item, (name,))))
        for name, contents in by_name.items():
            if len(contents) > 1:
                contents.sort(key=lambda content: sorted((inner, value.general) for inner, value in content))
            for index, content in enumerate(contents):
                numbered = f"[{index}]" if name == "[]" else f"{name}#{index + 1}" if index else name
                yield from (((*path, numbered, *inner[1:]), value) for inner, value in content)

    metadata = {key: value for key, value in obj["metadata"].items() if key not in _IDENTITY}
    return {
        path: Value(RANDOM, value.actual) if _counts_effort(path, value) else value
        for path, value in walk(obj | {"metadata": metadata}, ())
    }


def changed_fields(old: Any, new: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Yield the fields in which more than a time differs. A list counts as one field."""
    if old == new or path == ("metadata", "generation"):
        return
    if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
        before = old or {}
        after = new or {}
        for key in before.keys() | after.keys():
            yield from changed_fields(before.get(key), after.get(key), (*path, key))
    elif _timeless(old) != _timeless(new):
        yield path


def dotted(path: FieldPath) -> str:
    return ".".join(path).replace(".[", "[")


def _counts_effort(path: FieldPath, value: Value) -> bool:
    return path[0] != "spec" and str(value.actual).isdecimal() and bool(_OWN_EFFORT.search(path[-1]))


def _timeless(value: Any) -> str:
    return without_times(json.dumps(value, sort_keys=True))


def _item_name(item: Any) -> str:
    names = (item.get(key) for key in _ITEM_KEYS) if isinstance(item, dict) else ()
    return next((name for name in names if isinstance(name, str)), "")
