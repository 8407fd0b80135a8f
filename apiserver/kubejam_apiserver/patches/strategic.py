"""Strategic merge patch: a merge patch that knows which lists merge, and by what key.

    containers: [{name: a, image: x}, {name: b}]  +  containers: [{name: a, image: y}, {name: c}]
    → [{name: a, image: y}, {name: c}, {name: b}]

A patch can carry directives:

    $patch: replace | delete          in an object, or in an element of a merging list
    $retainKeys: [...]                drop the object's other fields
    $deleteFromPrimitiveList/F: [...] remove these values from the list F
    $setElementOrder/F: [...]         order the list F

The elements that a patch names come in its order. The others keep their places as far as they can.
"""

from collections import deque
from collections.abc import Hashable
from typing import Any, cast

from kubejam_apiserver import status
from kubejam_apiserver.resources.shapes import Array, Shape, Struct
from kubejam_wire.kube.objects import Object

_PATCH = "$patch"
_RETAIN = "$retainKeys"
_DELETE_FROM = "$deleteFromPrimitiveList/"
_ORDER = "$setElementOrder/"


def strategic_merge_patch(target: Any, patch: Object, shape: Shape) -> Object:
    directive = patch.get(_PATCH)
    if directive == "delete":
        return {}
    if directive not in (None, "replace"):
        raise status.bad_request(f"unknown patch type: {directive}")
    merged = dict(target) if isinstance(target, dict) and directive is None else {}
    if _RETAIN in patch:
        merged = _retain(merged, patch)
    before = dict(merged)
    for key, value in patch.items():
        if key.startswith(_DELETE_FROM):
            field = key.removeprefix(_DELETE_FROM)
            unwanted = _as_list(key, value)
            merged[field] = [v for v in _existing(merged.get(field)) if v not in unwanted]
        elif value is None:
            merged.pop(key, None)
        elif key not in (_PATCH, _RETAIN) and not key.startswith(_ORDER):
            child, replaced = _child(shape, key)
            merged[key] = _merge(None if replaced else merged.get(key), value, child)
    for key, order in patch.items():
        if key.startswith(_ORDER) and (field := key.removeprefix(_ORDER)) in merged:
            child = _child(shape, field)[0]
            merge_key = child.merge_key if isinstance(child, Array) else None
            elements = _existing(merged[field])
            old = _existing(before.get(field))
            merged[field] = _order(elements, _as_list(key, order), old, merge_key)
    return merged


def _child(shape: Shape, key: str) -> tuple[Shape, bool]:
    child, named = shape.child(key)
    return child, named and isinstance(shape, Struct) and shape.fields[key].replaced


def _merge(target: Any, patch: Any, shape: Shape) -> Any:
    if isinstance(patch, dict):
        return strategic_merge_patch(target, patch, shape)
    if isinstance(patch, list) and isinstance(shape, Array) and shape.merges:
        return _merge_list(_existing(target), patch, shape)
    return patch


def _merge_list(target: list[Any], patch: list[Any], shape: Array) -> list[Any]:
    key = shape.merge_key
    if key is None:
        values = dict.fromkeys(_identity(value, None) for value in (*target, *patch))
        return _order(list(values), patch, target, None)
    plain = [e for e in patch if not isinstance(e, dict) or _PATCH not in e]
    deleted = set()
    for element in patch:
        if isinstance(element, dict) and _PATCH in element:
            if element[_PATCH] == "replace":
                return plain
            if element[_PATCH] != "delete":
                raise status.bad_request(f"unknown patch type: {element[_PATCH]}")
            deleted.add(_identity(element, key))
    merged = [element for element in target if _identity(element, key) not in deleted]
    positions = _positions(merged, key)
    for element in plain:
        position = positions.setdefault(_identity(element, key), len(merged))
        if position == len(merged):
            merged.append(None)
        merged[position] = strategic_merge_patch(merged[position], element, shape.item)
    return _order(merged, plain, target, key)


def _order(elements: list[Any], named: list[Any], old: list[Any], key: str | None) -> list[Any]:
    wanted = _positions(named, key)
    before = _positions(old, key)
    ordered = sorted(
        (e for e in elements if _identity(e, key) in wanted),
        key=lambda element: wanted[_identity(element, key)],
    )
    others = deque(e for e in elements if _identity(e, key) not in wanted)
    result = []
    for element in ordered:
        was_at = before.get(_identity(element, key), -1)
        while others and before.get(_identity(others[0], key), was_at) < was_at:
            result.append(others.popleft())
        result.append(element)
    return [*result, *others]


def _positions(elements: list[Any], key: str | None) -> dict[Hashable, int]:
    positions: dict[Hashable, int] = {}
    for position, element in enumerate(elements):
        positions.setdefault(_identity(element, key), position)
    return positions


def _identity(element: Any, key: str | None) -> Hashable:
    if key is not None:
        if not isinstance(element, dict) or key not in element:
            raise status.bad_request(f"a list element does not contain declared merge key: {key}")
        element = element[key]
    if isinstance(element, dict | list):
        raise status.bad_request("a list element is identified by a value that is not a scalar")
    return cast(Hashable, element)


def _retain(target: Object, patch: Object) -> Object:
    retained = _as_list(_RETAIN, patch[_RETAIN])
    for key, value in patch.items():
        if value is not None and not key.startswith("$") and key not in retained:
            raise status.bad_request(f'the patch sets "{key}", which its {_RETAIN} does not list')
    return {key: value for key, value in target.items() if key in retained}


def _as_list(directive: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise status.bad_request(f"invalid patch format: {directive} must be a list")
    return value


def _existing(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
