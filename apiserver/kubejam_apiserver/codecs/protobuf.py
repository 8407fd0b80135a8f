"""Protobuf request bodies of every built-in kind, decoded into their JSON form by their shapes.

A body is `k8s\\0`, then an envelope whose field 1 holds apiVersion and kind, and field 2 the
object. Go writes its zero values too; reading the result through the same shape drops them.
"""

import base64
import datetime
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from kubejam_apiserver.resources import shapes
from kubejam_apiserver.resources.shapes import MAX_DEPTH, MAX_VALUES, Array, Map, SchemaOr, Shape, Struct
from kubejam_wire.kube.objects import Object

Raw = int | memoryview

_MAGIC = b"k8s\0"
_MAX_FIELDS = 2 * MAX_VALUES
_FIXED_SIZES = {1: 8, 5: 4}
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


class ProtobufError(ValueError):
    pass


def decode_body(data: bytes, shape: Struct) -> Object:
    return _Decoder().body(data, shape)


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value & (1 << 64) - 1, position + count + 1
    raise ProtobufError("a number is cut short or too long")


def _bytes(raw: Raw | None) -> memoryview:
    if isinstance(raw, int):
        raise ProtobufError("a number stands where a string or a message belongs")
    return memoryview(b"") if raw is None else raw


def _text(raw: Raw | None) -> str:
    return str(_bytes(raw), "utf-8", "replace")


def _integer(raw: Raw | None) -> int:
    if isinstance(raw, memoryview):
        raise ProtobufError("a string or a message stands where a number belongs")
    value = raw or 0
    return value - (1 << 64) if value >> 63 else value


@cache
def _layout(shape: Struct) -> dict[tuple[int, ...], tuple[str, Shape] | None]:
    """Each field by its path of numbers. The path of an inlined struct gives None."""
    layout: dict[tuple[int, ...], tuple[str, Shape] | None] = {}
    for name, field in shape.fields.items():
        layout |= dict.fromkeys(field.protobuf[:end] for end in range(1, len(field.protobuf)))
        layout[field.protobuf] = name, field.shape
    return layout


class _Decoder:
    def __init__(self) -> None:
        self._fields_left = _MAX_FIELDS

    def body(self, data: bytes, shape: Struct) -> Object:
        if not data.startswith(_MAGIC):
            raise ProtobufError("it does not start with k8s\\0")
        envelope = self._last_values(memoryview(data)[len(_MAGIC) :])
        head = self._last_values(envelope.get(1))
        kind = _text(head.get(2))
        # Another kind's bytes would only give a misleading error here. The caller names the mismatch.
        obj = self._struct(envelope.get(2), shape, 0) if kind in ("", shape.name) else {}
        return obj | {"apiVersion": _text(head.get(1)), "kind": kind}

    def _fields(self, raw: Raw | None) -> Iterator[tuple[int, Raw]]:
        data, position = _bytes(raw), 0
        while position < len(data):
            self._count()
            tag, position = _varint(data, position)
            number, wire_type = tag >> 3, tag & 7
            if wire_type in (0, 2):
                value, position = _varint(data, position)
            elif (value := _FIXED_SIZES.get(wire_type, 0)) == 0:
                raise ProtobufError(f"field {number} has the unknown wire type {wire_type}")
            if wire_type == 0:
                yield number, value
                continue
            if position + value > len(data):
                raise ProtobufError(f"field {number} is cut short")
            yield number, data[position : position + value]
            position += value

    def _last_values(self, raw: Raw | None) -> dict[int, Raw]:
        return dict(self._fields(raw))

    def _struct(self, raw: Raw | None, shape: Struct, depth: int, inside: tuple[int, ...] = ()) -> Object:
        if depth > MAX_DEPTH:
            raise ProtobufError(f"messages nest more than {MAX_DEPTH} deep")
        layout, obj = _layout(shape), Object()
        for number, value in self._fields(raw):
            if (path := (*inside, number)) not in layout:
                continue
            if (field := layout[path]) is None:
                obj |= self._struct(value, shape, depth + 1, path)
                continue
            name, child = field
            if isinstance(child, Array):
                obj.setdefault(name, []).extend(self._repeated(value, child.item, depth))
            elif isinstance(child, Map):
                entry = self._last_values(value)
                obj.setdefault(name, {})[_text(entry.get(1))] = self._value(entry.get(2), child.item, depth)
            else:
                obj[name] = self._value(value, child, depth)
        return obj

    def _repeated(self, raw: Raw, item: Shape, depth: int) -> Iterator[Any]:
        if isinstance(item, shapes.Integer) and isinstance(raw, memoryview):  # Packed.
            position = 0
            while position < len(raw):
                self._count()
                number, position = _varint(raw, position)
                yield _integer(number)
        else:
            yield self._value(raw, item, depth)

    def _value(self, raw: Raw | None, shape: Shape, depth: int) -> Any:
        if shape is shapes.STRING:
            return _text(raw)
        if isinstance(shape, Struct):
            return self._struct(raw, shape, depth + 1)
        if isinstance(shape, shapes.Integer):
            return _integer(raw)
        if shape is shapes.BOOLEAN:
            return bool(_integer(raw))
        if shape is shapes.BYTES:
            return base64.b64encode(_bytes(raw)).decode()
        if shape is shapes.NUMBER:
            if len(_bytes(raw)) != 8:
                raise ProtobufError("a double is not eight bytes long")
            return struct.unpack("<d", _bytes(raw))[0]
        if isinstance(shape, Array):  # A map's value, wrapped in a message of its own.
            return [self._value(item, shape.item, depth) for _, item in self._fields(raw)]
        return self._special(self._last_values(raw), shape, depth)

    def _special(self, parts: dict[int, Raw], shape: Shape, depth: int) -> Any:
        """The types whose JSON is not that of their message."""
        if isinstance(shape, shapes.Time):
            try:
                since = datetime.timedelta(0, _integer(parts.get(1)), _integer(parts.get(2)) // 1000)
                return shape.format(_EPOCH + since) if parts else None
            except OverflowError:
                raise ProtobufError("a time is out of range") from None
        if isinstance(shape, shapes.Quantity):
            return _text(parts.get(1)) or "0"
        if isinstance(shape, shapes.IntOrString):
            return _text(parts.get(3)) if _integer(parts.get(1)) else _integer(parts.get(2))
        if isinstance(shape, SchemaOr):
            schema = parts.get(2 if shape.name.endswith("Bool") else 1)
            if schema is not None:
                return self._value(schema, shape.schema, depth)
            return bool(_integer(parts.get(1))) if shape.name.endswith("Bool") else []
        if not (embedded := _bytes(parts.get(1))):
            return {} if shape.name.endswith("Status") else None
        try:
            value = msgspec.json.decode(embedded)
            shapes.check_size([value], depth)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, shapes.ShapeError) as error:
            raise ProtobufError(f"the JSON inside a {shape.name} cannot be read: {error}") from None
        return value

    def _count(self) -> None:
        self._fields_left -= 1
        if self._fields_left < 0:
            raise ProtobufError(f"it holds more than {_MAX_FIELDS} fields")
