"""Splits values into the parts that can have different owners, and compares and merges those parts.

Structs and maps are split by key, and lists of type `map` or `set` by item. Everything else is
atomic: it is owned, compared and replaced whole.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from kubejam_apiserver.ownership.sets import FieldSet, is_member, make_node
from kubejam_apiserver.resources.shapes import ATOMIC, Array, Shape, Struct

_encode = msgspec.json.Encoder(order="sorted").encode
_ABSENT: Any = object()
_CONTAINERS = (dict, list)

Part = tuple[Any, Shape, bool]
"""A value, its shape, and whether the schema declares it. It declares no map's key and no list's item."""


class Unmergeable(Exception):
    """An applied list has an item without a key, or two items with the same key."""


class _Repeated(list[Any]):
    """The items of a list that have the same key. They are owned and replaced together."""


def _parts(value: Any, shape: Shape, *, strict: bool = False) -> dict[str, Part] | None:
    """Return the value's parts by their step in a field set, or None if the value is atomic."""
    if type(value) is dict and shape.granular:
        return {f"f:{key}": (item, *shape.child(key)) for key, item in value.items()}
    if type(value) is not list or not isinstance(shape, Array) or shape.list_type == "atomic":
        return None
    parts: dict[str, Part] = {}
    for item in value:
        step = _item_step(item, shape, strict=strict)
        if step not in parts:
            parts[step] = item, shape.item if shape.keys else ATOMIC, False
        elif strict:
            raise Unmergeable(f"duplicate entries for key {step[2:]}")
        elif isinstance(earlier := parts[step][0], _Repeated):
            earlier.append(item)
        else:
            parts[step] = _Repeated([earlier, item]), ATOMIC, False
    return parts


def _as_list(items: Iterable[Any]) -> list[Any]:
    return [each for item in items for each in (item if isinstance(item, _Repeated) else (item,))]


def _item_step(item: Any, shape: Array, *, strict: bool) -> str:
    if not shape.keys or type(item) is not dict:
        return "v:" + _encode(item).decode()
    fields = shape.item.fields if isinstance(shape.item, Struct) else {}
    key = {}
    for name in shape.keys:
        if name in item:
            key[name] = item[name]
        elif (known := fields.get(name)) and (default := known.default or known.default_as_key) is not None:
            key[name] = default
    if strict and not key:
        raise Unmergeable(f"a list item omits its key field {', '.join(shape.keys)}")
    return "k:" + _encode(key).decode()


def field_set(value: Any, shape: Shape) -> FieldSet:
    """Return the fields that a manager owns after applying a value, or raise Unmergeable."""
    result = {}
    for step, (item, child, named) in (_parts(value, shape, strict=True) or {}).items():
        member = not named or item == {} or _parts(item, child) is None
        if (node := make_node(member, field_set(item, child))) is not None:
            result[step] = node
    return result


class Comparison(NamedTuple):
    changed: FieldSet
    """The fields that were added or modified."""
    removed: FieldSet


def compare(old: Any, new: Any, shape: Shape) -> Comparison:
    before, after = _unequal_parts(old, new, shape)
    result = Comparison({}, {})
    for step, (value, child, _) in after.items():
        if step not in before:
            result.changed[step] = _everything(value, child)
            continue
        was, old_child, _ = before[step]
        if isinstance(was, _Repeated) != isinstance(value, _Repeated):
            result.removed[step] = _everything(was, old_child)
            result.changed[step] = _everything(value, child)
        elif was != value or type(was) is not type(value):
            whole = not _same_sort(was, value, child)
            changed, removed = compare(was, value, child)
            if (node := make_node(whole, changed)) is not None:
                result.changed[step] = node
            if removed:
                result.removed[step] = removed
    for step in before.keys() - after.keys():
        was, old_child, _ = before[step]
        result.removed[step] = _everything(was, old_child)
    return result


def _unequal_parts(old: Any, new: Any, shape: Shape) -> tuple[dict[str, Part], dict[str, Part]]:
    """Return the parts of both values. Most fields of an object do not change, and those are left out."""
    if type(old) is dict and type(new) is dict:
        same = {k for k, v in old.items() if (other := new.get(k, _ABSENT)) == v and type(other) is type(v)}
        if same:
            old = {key: value for key, value in old.items() if key not in same}
            new = {key: value for key, value in new.items() if key not in same}
    return _parts(old, shape) or {}, _parts(new, shape) or {}


def _same_sort(a: Any, b: Any, shape: Shape) -> bool:
    """Return whether both values are split in the same way. Null stands for an empty value."""
    if a is None or b is None:
        return bool(_parts(b if a is None else a, shape))
    return type(a) is type(b) and _parts(type(a)(), shape) is not None


def _everything(value: Any, shape: Shape) -> FieldSet:
    if not value or type(value) not in _CONTAINERS:
        return {}
    fields: FieldSet = {".": {}}
    if type(value) is dict and shape.granular:
        for key, item in value.items():
            fields["f:" + key] = _everything(item, shape.child(key)[0]) if type(item) in _CONTAINERS else {}
    else:
        for step, (item, child, _) in (_parts(value, shape) or {}).items():
            fields[step] = _everything(item, child)
    return fields if len(fields) > 1 else {}


def merge(live: Any, applied: Any, shape: Shape) -> Any:
    """Return the live value with the applied one merged into it."""
    if not _same_sort(live, applied, shape) or live is None:
        return applied
    before = _parts(live, shape) or {}
    given = _parts(applied, shape) or {}
    merged = {step: value for step, (value, _, _) in before.items()}
    for step, (value, child, _) in given.items():
        merged[step] = merge(merged[step], value, child) if step in merged else value
    if type(live) is dict:
        return {step[2:]: value for step, value in merged.items()}
    return _as_list(merged[step] for step in _interleave(list(before), list(given)))


def _interleave(live: list[str], applied: list[str]) -> list[str]:
    """Return the applied items in their order, with each other item before the one it preceded."""
    wanted = set(applied)
    present = set(live)
    shared = deque(step for step in applied if step in present)
    rest = deque(live)
    order = []
    for step in applied:
        while rest and not (shared and rest[0] == shared[0]):
            if (other := rest.popleft()) not in wanted:
                order.append(other)
        order.append(step)
        if shared and step == shared[0]:
            shared.popleft()
            if rest:
                rest.popleft()
    return order + [step for step in rest if step not in wanted]


def prune(value: Any, shape: Shape, dropped: FieldSet, owned: FieldSet) -> Any:
    """Return the value without the fields that are in `dropped` but not in `owned`.

    A declared field counts as being in a set if anything below it is.
    """
    parts = _parts(value, shape)
    if not parts or not dropped:
        return value
    kept = {}
    for step, (item, child, named) in parts.items():
        gone = dropped.get(step)
        held = owned.get(step)
        if gone is None:
            kept[step] = item
        elif (held is not None) if named else (is_member(held) or not is_member(gone)):
            kept[step] = prune(item, child, gone, held or {})
    if type(value) is dict:
        return {step[2:]: item for step, item in kept.items()}
    return _as_list(kept.values())
