"""Reads the checked syntax tree that cel-expr-python serializes.

The library ships no Python classes for that message, so its fields are read by number. They are
those of `cel/expr/checked.proto` and `cel/expr/syntax.proto` in the CEL specification.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from kubejam_apiserver.cel.values import Uint

_PRIMITIVES = {1: "bool", 2: "int", 3: "uint", 4: "double", 5: "string", 6: "bytes"}
_WELL_KNOWN = {1: "dyn", 2: "timestamp", 3: "duration"}

Kind = Literal["constant", "name", "select", "has", "call", "method", "list", "map", "message", "loop"]


@dataclass(slots=True)
class Node:
    kind: Kind
    value: Any = None
    """The constant, or the name of the variable, field or function. A loop has its variables' names."""
    children: list["Node"] = field(default_factory=list)
    optional: frozenset[int] = frozenset()
    """The positions of the items of a list or map that are written with `?`."""
    type: str = "dyn"
    overloads: tuple[str, ...] = ()
    offset: int = 0


class _Message:
    def __init__(self, data: bytes) -> None:
        self.fields: defaultdict[int, list[Any]] = defaultdict(list)
        for each in UnknownFieldSet(Empty.FromString(data)):
            self.fields[each.field_number].append(each.data)

    def number(self, number: int) -> int:
        return next(iter(self.fields[number]), 0)

    def text(self, number: int) -> str:
        return b"".join(self.fields[number]).decode()

    def message(self, number: int) -> "_Message":
        return _Message(b"".join(self.fields[number]))

    def messages(self, number: int) -> list["_Message"]:
        return [_Message(data) for data in self.fields[number]]

    def variant(self) -> int:
        """Return the number of the field that is set in a oneof, which has the highest numbers."""
        return max((number for number, values in self.fields.items() if values), default=0)


def read_tree(serialized: bytes) -> Node:
    checked = _Message(serialized).message(2)
    return _Reader(checked).node(checked.message(4))


def read_unchecked_tree(serialized: bytes) -> Node:
    return _Reader(_Message(b"")).node(_Message(serialized).message(2).message(2))


class _Reader:
    def __init__(self, checked: _Message) -> None:
        self._references = {entry.number(1): entry.message(2) for entry in checked.messages(2)}
        self._types = {entry.number(1): entry.message(2) for entry in checked.messages(3)}
        self._offsets = {entry.number(1): entry.number(2) for entry in checked.message(5).messages(4)}

    def node(self, expr: _Message) -> Node:
        node = self._structure(expr.variant(), expr.message(expr.variant()))
        identity = expr.number(2)
        node.offset = self._offsets.get(identity, 0)
        if identity in self._types:
            node.type = _type(self._types[identity])
        if identity in self._references:
            node.overloads = tuple(name.decode() for name in self._references[identity].fields[3])
        return node

    def _nodes(self, parent: _Message, *numbers: int) -> list[Node]:
        return [self.node(child) for number in numbers for child in parent.messages(number)]

    def _structure(self, variant: int, body: _Message) -> Node:
        match variant:
            case 3:
                return Node("constant", _constant(body))
            case 4:
                return Node("name", body.text(1))
            case 5:
                return Node("has" if body.number(3) else "select", body.text(2), self._nodes(body, 1))
            case 6:
                return Node("method" if body.fields[1] else "call", body.text(2), self._nodes(body, 1, 3))
            case 7:
                return Node("list", None, self._nodes(body, 1), frozenset(b"".join(body.fields[2])))
            case 8:
                entries = body.messages(2)
                children = [child for entry in entries for child in self._nodes(entry, 3, 4)]
                optional = frozenset(index for index, entry in enumerate(entries) if entry.number(5))
                return Node("message" if body.text(1) else "map", None, children, optional)
        return Node("loop", (body.text(1), body.text(8), body.text(3)), self._nodes(body, 2, 4, 5, 6, 7))


def _constant(body: _Message) -> Any:
    raw = body.fields[body.variant()][0]
    match body.variant():
        case 2:
            return bool(raw)
        case 3:
            return struct.unpack("q", struct.pack("Q", raw))[0]
        case 4:
            return Uint(raw)
        case 5:
            return struct.unpack("d", struct.pack("Q", raw))[0]
        case 6:
            return raw.decode()
        case 7:
            return bytes(raw)
    return None


def _type(described: _Message) -> str:
    """Write a type as the real server's messages do, such as `list(string)`."""
    match variant := described.variant():
        case 2:
            return "null"
        case 3 | 4:
            return _PRIMITIVES[described.number(variant)]
        case 5:
            return _WELL_KNOWN[described.number(variant)]
        case 6 | 7:
            body = described.message(variant)
            parameters = ", ".join(map(_type, body.messages(1) + body.messages(2)))
            return f"{'list' if variant == 6 else 'map'}({parameters})"
        case 9:
            return described.text(variant)
        case 11:
            return "type"
        case 14:
            body = described.message(variant)
            parameters = ", ".join(map(_type, body.messages(2)))
            return f"{body.text(1)}({parameters})" if parameters else body.text(1)
    return "dyn"
