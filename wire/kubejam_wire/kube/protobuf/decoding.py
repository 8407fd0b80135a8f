"""Turns protobuf into the JSON form of an object. Any bytes give an object or a ProtobufError."""

import base64
import datetime
import math
import struct
from functools import cache
from typing import Any

import msgspec

from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.protobuf.messages import (
    ARRAY,
    MAGIC,
    MAP,
    SCHEMA,
    Field,
    ProtobufError,
    fields_of,
    message_for,
)

Raw = int | bytes

_MAX_DEPTH = 100
_FIXED_SIZES = {1: 8, 5: 4}
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
_PRECISION = {"Time": "seconds", "MicroTime": "microseconds"}
_SCALARS = ("string", "int", "bool", "bytes", "double")


def decode(
    data: bytes, *, message: str | None = None, max_fields: float = math.inf, metadata_only: bool = False
) -> Object:
    """Return the object in a body, with its apiVersion and kind.

    Without `message`, the body's own apiVersion and kind choose one. If the body states another kind
    than the given message's, the result holds only those two, because its fields mean something else.
    `metadata_only` skips the rest of an object, and the items of a list. A Status is always read whole.
    """
    if not data.startswith(MAGIC):
        raise ProtobufError("it does not start with k8s\\0")
    decoder = _Decoder(max_fields)
    envelope = dict(decoder.fields(data[len(MAGIC) :]))
    type_meta = dict(decoder.fields(envelope.get(1)))
    stated = {"kind": _text(type_meta.get(2)), "apiVersion": _text(type_meta.get(1))}
    if message is None:
        if (message := message_for(stated["apiVersion"], stated["kind"])) is None:
            raise ProtobufError("{kind} in version {apiVersion} has no protobuf form".format(**stated))
    elif stated["kind"] not in ("", message.rpartition(".")[2]):
        return stated
    if metadata_only and stated["kind"] != "Status":
        metadata = next((raw for number, raw in decoder.fields(envelope.get(2)) if number == 1), None)
        return stated | {"metadata": decoder.struct(metadata, fields_of(message)["metadata"][1], 1)}
    return stated | decoder.struct(envelope.get(2), message, 0)


def decode_event(frame: bytes, *, metadata_only: bool = False) -> tuple[str, Object]:
    """Return the type and the object of a watch event. `frame` is without its four bytes of length."""
    decoder = _Decoder(math.inf)
    event = dict(decoder.fields(frame))
    body = _bytes(dict(decoder.fields(event.get(2))).get(1))
    return _text(event.get(1)), decode(body, metadata_only=metadata_only)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value & (1 << 64) - 1, position + count + 1
    raise ProtobufError("a number is cut short or too long")


def _bytes(raw: Raw | None) -> bytes:
    if isinstance(raw, int):
        raise ProtobufError("a number stands where a string or a message belongs")
    return raw or b""


def _text(raw: Raw | None) -> str:
    return _bytes(raw).decode(errors="replace")


def _integer(raw: Raw | None) -> int:
    if isinstance(raw, bytes):
        raise ProtobufError("a string or a message stands where a number belongs")
    value = raw or 0
    return value - (1 << 64) if value >> 63 else value


@cache
def _layout(message: str, inside: tuple[int, ...]) -> dict[int, tuple[str, Field] | None]:
    """Return the fields of a message, or of a struct inlined in it, by number. None is an inlined struct."""
    depth = len(inside)
    return {
        field.numbers[depth]: (name, field) if len(field.numbers) == depth + 1 else None
        for name, field in fields_of(message).items()
        if field.numbers[:depth] == inside
    }


class _Decoder:
    def __init__(self, max_fields: float) -> None:
        self._max_fields = max_fields
        self._count = 0

    def fields(self, raw: Raw | None) -> list[tuple[int, Raw]]:
        data = _bytes(raw)
        found: list[tuple[int, Raw]] = []
        position = 0
        while position < len(data):
            self._count_one()
            tag, position = (
                (data[position], position + 1) if data[position] < 128 else _varint(data, position)
            )
            wire_type = tag & 7
            if wire_type in (0, 2):
                short = position < len(data) and data[position] < 128
                value, position = (data[position], position + 1) if short else _varint(data, position)
            elif (value := _FIXED_SIZES.get(wire_type, 0)) == 0:
                raise ProtobufError(f"field {tag >> 3} has the unknown wire type {wire_type}")
            if wire_type == 0:
                found.append((tag >> 3, value))
            elif position + value > len(data):
                raise ProtobufError(f"field {tag >> 3} is cut short")
            else:
                found.append((tag >> 3, data[position : position + value]))
                position += value
        return found

    def struct(self, raw: Raw | None, message: str, depth: int, inside: tuple[int, ...] = ()) -> Object:
        """Go writes its zero values too. Those that its JSON would leave out are dropped."""
        if depth > _MAX_DEPTH:
            raise ProtobufError(f"messages nest more than {_MAX_DEPTH} deep")
        layout = _layout(message, inside)
        obj: Object = {}
        for number, value in self.fields(raw):
            if number not in layout:
                continue
            if (known := layout[number]) is None:
                obj |= self.struct(value, message, depth + 1, (*inside, number))
                continue
            name, (_, type_name, keeps_zero) = known
            if type_name.startswith(ARRAY):
                obj.setdefault(name, []).extend(self._items(value, type_name.removeprefix(ARRAY), depth))
            elif type_name.startswith(MAP):
                entry = dict(self.fields(value))
                item = self._value(entry.get(2), type_name.removeprefix(MAP), depth)
                obj.setdefault(name, {})[_text(entry.get(1))] = item
            elif value or keeps_zero or type_name not in (*_SCALARS, *_PRECISION):
                obj[name] = self._value(value, type_name, depth)
        return obj

    def _items(self, raw: Raw, type_name: str, depth: int) -> list[Any]:
        if type_name != "int" or isinstance(raw, int):
            return [self._value(raw, type_name, depth)]
        packed = []
        position = 0
        while position < len(raw):
            self._count_one()
            number, position = _varint(raw, position)
            packed.append(_integer(number))
        return packed

    def _value(self, raw: Raw | None, type_name: str, depth: int) -> Any:
        match type_name:
            case "string":
                return _text(raw)
            case _ if type_name.startswith(ARRAY):  # The value in a map, wrapped in a message.
                item_type = type_name.removeprefix(ARRAY)
                return [self._value(item, item_type, depth) for _, item in self.fields(raw)]
            case _ if "." in type_name:
                return self.struct(raw, type_name, depth + 1)
            case "int":
                return _integer(raw)
            case "bool":
                return bool(_integer(raw))
            case "bytes":
                return base64.b64encode(_bytes(raw)).decode()
            case "double":
                if len(_bytes(raw)) != 8:
                    raise ProtobufError("a double is not eight bytes long")
                return struct.unpack("<d", _bytes(raw))[0]
        return self._special(self.fields(raw), type_name, depth)

    def _special(self, fields: list[tuple[int, Raw]], type_name: str, depth: int) -> Any:
        """Decode one of the types whose JSON does not have the fields of their message."""
        parts = dict(fields)
        match type_name:
            case "Time" | "MicroTime":
                return _time(parts, _PRECISION[type_name]) if parts else None
            case "Quantity":
                return _text(parts.get(1)) or "0"
            case "IntOrString":
                return _text(parts.get(3)) if _integer(parts.get(1)) else _integer(parts.get(2))
            case "Empty":
                return {}
            case "JSON":
                return _embedded_json(_bytes(parts.get(1)))
            case "SchemaOrBool":
                return self._value(parts[2], SCHEMA, depth) if 2 in parts else bool(_integer(parts.get(1)))
        if 1 in parts:
            return self._value(parts[1], SCHEMA, depth)
        item_type = SCHEMA if type_name == "SchemaOrArray" else "string"
        return [self._value(item, item_type, depth) for _, item in fields]

    def _count_one(self) -> None:
        self._count += 1
        if self._count > self._max_fields:
            raise ProtobufError(f"it holds more than {self._max_fields} fields")


def _time(parts: dict[int, Raw], precision: str) -> str:
    try:
        moment = _EPOCH + datetime.timedelta(0, _integer(parts.get(1)), _integer(parts.get(2)) // 1000)
    except OverflowError:
        raise ProtobufError("a time is out of range") from None
    return moment.isoformat(timespec=precision).removesuffix("+00:00") + "Z"


def _embedded_json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data) if data else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtobufError(f"the JSON inside a field cannot be read: {error}") from None
