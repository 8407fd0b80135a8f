"""Estimates the greatest cost that a rule can have, from the sizes that its schema allows.

The real server refuses a definition whose rules could cost too much. This follows its arithmetic.
Where that server's figure for a size is not known here, the size counts as 0, so that the estimate
errs low and nothing is refused that a real cluster accepts.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from kubejam_apiserver.cel.schemas import property_schema
from kubejam_apiserver.cel.tree import Node
from kubejam_wire.kube.objects import Object

LARGEST_REQUEST = 3 << 20

_UNBOUNDED = 2**64
_SCALARS = ("bool", "int", "uint", "double", "duration", "timestamp")
_SMALLEST = {"boolean": 4, "string": 2, "array": 2, "object": 2}
_SMALLEST_FORMATTED = {"duration": 3, "date": 12, "date-time": 21}
_ON_LISTS = ("isSorted", "sum", "min", "max", "indexOf", "lastIndexOf")
_KEEP_SIZE = ("lowerAscii", "upperAscii", "substring", "trim")
_COMPARISONS = ("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_")


class _Estimate(NamedTuple):
    cost: int
    size: int = 0
    schema: Object = {}


def smallest_json(schema: Object) -> int:
    """Return the length of the shortest JSON text that a schema allows."""
    if schema.get("type") == "string" and schema.get("format") in _SMALLEST_FORMATTED:
        return _SMALLEST_FORMATTED[schema["format"]]
    size = _SMALLEST.get(schema.get("type", ""), 1)
    for name, described in schema.get("properties", {}).items():
        if name in schema.get("required", ()) and "default" not in described:
            size += len(name) + smallest_json(described) + len('"":,')
    return size


def _largest_size(schema: Object) -> int:
    """Return how many characters, items or entries a value can have."""
    room = LARGEST_REQUEST - 2
    if isinstance(items := schema.get("items"), dict):
        return int(schema.get("maxItems", room // (smallest_json(items) + 1)))
    if isinstance(values := schema.get("additionalProperties"), dict):
        return int(schema.get("maxProperties", room // (smallest_json(values) + 6)))
    if schema.get("type") != "string" and not schema.get("x-kubernetes-int-or-string"):
        return 0
    if "maxLength" in schema:
        return int(schema["maxLength"]) * (1 if schema.get("format") == "byte" else 4)
    return max((len(value) for value in schema.get("enum", ()) if isinstance(value, str)), default=room)


def _of(schema: Object, cost: int = 0) -> _Estimate:
    return _Estimate(cost, _largest_size(schema), schema)


def _inside(schema: Object) -> Object:
    inner = schema.get("items") or schema.get("additionalProperties")
    return inner if isinstance(inner, dict) else {}


def estimate_cost(tree: Node, schema: Object) -> int:
    """Return the greatest cost of an expression in which `self` and `oldSelf` have this schema."""
    return _estimate(tree, dict.fromkeys(("self", "oldSelf"), _of(schema))).cost


def _estimate(node: Node, names: Mapping[str, _Estimate]) -> _Estimate:
    if node.kind == "loop":
        found = _loop(node, names)
    elif node.kind == "name":
        found = names.get(node.value, _Estimate(0))._replace(cost=1)
    else:
        found = _combine(node, [_estimate(child, names) for child in node.children])
    return found._replace(size=1) if node.type in _SCALARS else found


def _combine(node: Node, parts: list[_Estimate]) -> _Estimate:
    spent = sum(part.cost for part in parts)
    match node.kind, node.value:
        case "constant", value:
            return _Estimate(0, len(value) if isinstance(value, str | bytes) else 0)
        case "select", name:
            schema = _inside(parts[0].schema) or property_schema(parts[0].schema, name)
            is_known = node.children[0].type != "dyn" and not node.children[0].type.startswith("optional")
            return _of(schema, spent + is_known)
        case "list", _:
            return _Estimate(spent + 10, len(parts))
        case "map", _:
            return _Estimate(spent + 30, len(parts) // 2)
        case ("has", _) | (_, "_&&_" | "_||_"):
            return _Estimate(spent)
        case _, "_?_:_":
            return _Estimate(
                parts[0].cost + max(parts[1].cost, parts[2].cost), max(parts[1].size, parts[2].size)
            )
        case _, "_[_]":
            return _of(_inside(parts[0].schema), spent + 1)
    cost, size = _call(node, parts)
    return _Estimate(spent + cost, size)


def _traversal(size: float) -> int:
    return math.ceil(size * 0.1)


def _call(node: Node, parts: list[_Estimate]) -> tuple[int, int]:
    """Return the cost of a function itself, and the size of its result."""
    name = node.value
    first, second, *_ = [*(part.size for part in parts), 0, 0]
    first_type = node.children[0].type if parts else ""
    if name in _COMPARISONS:
        return _traversal(min(first, second)), 1
    if name == "_+_" and node.type in ("string", "bytes"):
        return _traversal(first + second), first + second
    if name == "_+_" and node.type.startswith("list"):
        return 1, first + second
    if name == "@in" and node.children[1].type.startswith("list"):
        return second, 1
    if name in ("matches", "find", "findAll") and node.kind == "method":
        return _traversal(first + 1) * math.ceil(second / 4), first
    if name == "contains":
        return _traversal(first) * _traversal(second), 1
    if name in ("startsWith", "endsWith"):
        return _traversal(second), 1
    if name in _ON_LISTS and first_type.startswith("list"):
        item = _largest_size(_inside(parts[0].schema)) if first_type in ("list(string)", "list(bytes)") else 0
        return first * (1 + _traversal(item)), 0
    if name in _KEEP_SIZE or name in _ON_LISTS:
        return _traversal(first), first
    if name == "split":
        limit = node.children[-1].value if len(parts) == 3 else first
        return _traversal(2 * first), limit if isinstance(limit, int) and limit >= 0 else 0
    if name == "replace":
        return _traversal(2 * first), 0
    if name == "join":
        size = first * _largest_size(_inside(parts[0].schema)) + max(first - 1, 0) * second
        return _traversal(size), size
    if name.startswith("sets."):
        return 1 + first * second * (2 if name == "sets.equivalent" else 1), 1
    # The real server knows no bound on the result of `string`.
    return 1, _UNBOUNDED if name == "string" and first_type in (*_SCALARS, "string") else 0


def _loop(node: Node, names: Mapping[str, _Estimate]) -> _Estimate:
    first, second, accumulator = node.value
    items, start = (_estimate(child, names) for child in node.children[:2])
    inner = {**names, first: _Estimate(0), accumulator: _Estimate(0)}
    if second or node.children[0].type.startswith("list"):
        inner[second or first] = _of(_inside(items.schema))
    condition, step, result = (_estimate(child, inner).cost for child in node.children[2:])
    return _Estimate(items.cost + start.cost + items.size * (condition + step) + result, items.size)
