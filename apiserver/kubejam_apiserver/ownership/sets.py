"""Sets of field paths, kept in the FieldsV1 form that objects carry.

A step is `f:NAME` for a field, `k:{"name":"a"}` for a keyed list item, or `v:VALUE` for an item of
a set. A step with no children is in the set. One with children is in it only if "." is among them.

    {"f:data": {".": {}, "f:a": {}}}    is    .data  and  .data.a
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

FieldSet = dict[str, "FieldSet"]

ITSELF = "."


def is_member(node: FieldSet | None) -> bool:
    return node is not None and (not node or ITSELF in node)


def make_node(member: bool, children: FieldSet) -> FieldSet | None:
    """Return the node for a step, or None if nothing at or below the step is in the set."""
    if not children:
        return {} if member else None
    return {ITSELF: {}, **children} if member else children


def union(a: FieldSet, b: FieldSet) -> FieldSet:
    return _combine(a, b, lambda in_a, in_b: in_a or in_b) if a and b else a or b


def difference(a: FieldSet, b: FieldSet) -> FieldSet:
    return _combine(a, b, lambda in_a, in_b: in_a and not in_b) if a and b else a


def intersection(a: FieldSet, b: FieldSet) -> FieldSet:
    return _combine(a, b, lambda in_a, in_b: in_a and in_b) if a and b else {}


def _combine(a: FieldSet, b: FieldSet, keep: Callable[[bool, bool], bool]) -> FieldSet:
    result = {}
    for step, node in (b | a if keep(False, True) else a).items():
        if step == ITSELF:
            continue
        if step in a and step in b:
            member = keep(is_member(a[step]), is_member(b[step]))
            if (both := make_node(member, _combine(a[step], b[step], keep))) is not None:
                result[step] = both
        elif keep(step in a, step in b):
            result[step] = node
    return result


def paths(fields: FieldSet, prefix: str = "") -> Iterator[str]:
    """Yield each path as a conflict names it, such as `.spec.containers[name="a"].image`."""
    for step, node in sorted(fields.items()):
        if step != ITSELF:
            path = prefix + _spell(step)
            if is_member(node):
                yield path
            yield from paths(node, path)


def _spell(step: str) -> str:
    kind = step[0]
    text = step[2:]
    if kind == "k":
        return "[" + ",".join(f"{k}={json.dumps(v)}" for k, v in json.loads(text).items()) + "]"
    return f".{text}" if kind == "f" else f"[={text}]"


def is_well_formed(value: Any) -> bool:
    """Return whether a value that a client has sent is a field set."""
    return isinstance(value, dict) and all(
        (step == ITSELF or step[:2] in ("f:", "k:", "v:", "i:")) and is_well_formed(node)
        for step, node in value.items()
    )
