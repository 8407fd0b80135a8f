"""Turns an object in its JSON form into protobuf. The object must be well typed."""

import base64
import datetime
import struct
from collections.abc import Callable
from functools import cache, partial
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

Writer = Callable[[Any], bytes]

_ONE_BYTE = [bytes((number,)) for number in range(128)]
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)


def encode(obj: Object) -> bytes:
    """Return a whole body. The object's apiVersion and kind choose its message."""
    message = encode_message(obj, obj.get("apiVersion", ""), obj["kind"])
    return envelope_head(obj.get("apiVersion", ""), obj["kind"], len(message)) + message


def encode_message(obj: Object, api_version: str, kind: str) -> bytes:
    """Return the object without an envelope."""
    if (name := message_for(api_version, kind)) is None:
        raise ProtobufError(f'{kind} in version "{api_version}" has no protobuf form')
    return _write_message(name, obj)


def envelope_head(api_version: str, kind: str, length: int) -> bytes:
    """Return the bytes of a body that come before a message of the given length."""
    type_meta = delimited(1, api_version.encode()) + delimited(2, kind.encode())
    return MAGIC + delimited(1, type_meta) + _tag(2, 2) + _varint(length)


def encode_event(event_type: str, body: bytes) -> bytes:
    """Return one frame of a watch, for an object that `encode` has encoded."""
    event = delimited(1, event_type.encode()) + delimited(2, delimited(1, body))
    return len(event).to_bytes(4) + event


def delimited(number: int, data: bytes) -> bytes:
    """Return a field that holds a string, bytes or a message."""
    return _tag(number, 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    if 0 <= number < 128:
        return _ONE_BYTE[number]
    number &= (1 << 64) - 1
    data = bytearray()
    while number >= 128:
        data.append(number & 127 | 128)
        number >>= 7
    data.append(number)
    return bytes(data)


def _tag(number: int, wire_type: int) -> bytes:
    return _varint(number << 3 | wire_type)


def _write_message(name: str, obj: Object) -> bytes:
    """The writer is looked up only now, because a message may contain itself."""
    return _message_writer(name)(obj)


@cache
def _message_writer(name: str) -> Writer:
    return _struct_writer(fields_of(name))


def _struct_writer(fields: dict[str, Field]) -> Writer:
    own = {name: _field_writer(f.numbers[0], f.type) for name, f in fields.items() if len(f.numbers) == 1}
    inlined: dict[int, dict[str, Field]] = {}
    for name, field in fields.items():
        if len(field.numbers) > 1:
            inlined.setdefault(field.numbers[0], {})[name] = field._replace(numbers=field.numbers[1:])
    inner = [(number, _struct_writer(group)) for number, group in inlined.items()]

    def write(obj: Object) -> bytes:
        parts = [own[name](value) for name, value in obj.items() if name in own and value is not None]
        for number, write_inner in inner:
            if data := write_inner(obj):
                parts.append(delimited(number, data))
        return b"".join(parts)

    return write


@cache
def _field_writer(number: int, type_name: str) -> Writer:
    """Return a function that encodes one value of a field, with its tag."""
    if type_name.startswith(ARRAY):
        write_item = _field_writer(number, type_name.removeprefix(ARRAY))
        return lambda items: b"".join(map(write_item, items))
    if type_name.startswith(MAP):
        return _map_writer(number, type_name.removeprefix(MAP))
    if type_name in ("int", "bool"):
        tag = _tag(number, 0)
        return lambda value: tag + _varint(value)
    if type_name == "double":
        return lambda value: _tag(number, 1) + struct.pack("<d", value)
    tag = _tag(number, 2)
    content = _CONTENT.get(type_name) or partial(_write_message, type_name)

    def write(value: Any) -> bytes:
        data = content(value)
        return tag + _varint(len(data)) + data

    return write


def _map_writer(number: int, item_type: str) -> Writer:
    write_key = _field_writer(1, "string")
    write_value = _field_writer(2, item_type)
    if item_type.startswith(ARRAY):  # Protobuf has no map of arrays, so a message wraps each array.
        write_items = _field_writer(1, item_type)

        def write_value(items: Any) -> bytes:
            return delimited(2, write_items(items))

    return lambda entries: b"".join(
        [delimited(number, write_key(key) + write_value(value)) for key, value in entries.items()]
    )


def _time(text: str) -> bytes:
    since = datetime.datetime.fromisoformat(text) - _EPOCH
    seconds = since.days * 86400 + since.seconds
    return _tag(1, 0) + _varint(seconds) + _tag(2, 0) + _varint(since.microseconds * 1000)


def _int_or_string(value: int | str) -> bytes:
    write_number = _field_writer(2, "int")
    return _tag(1, 0) + (
        b"\1" + delimited(3, value.encode()) if isinstance(value, str) else b"\0" + write_number(value)
    )


def _schema_or(schema_number: int, other_number: int, other_type: str) -> Writer:
    def write(value: Any) -> bytes:
        if not isinstance(value, dict):
            return _field_writer(other_number, other_type)(value)
        allowed = _field_writer(other_number, other_type)(True) if other_type == "bool" else b""
        return allowed + _field_writer(schema_number, SCHEMA)(value)

    return write


_CONTENT: dict[str, Writer] = {
    "string": str.encode,
    "bytes": base64.b64decode,
    "Time": _time,
    "MicroTime": _time,
    "Quantity": lambda value: delimited(1, str(value).encode()),
    "IntOrString": _int_or_string,
    "JSON": lambda value: delimited(1, msgspec.json.encode(value)),
    "Empty": lambda _: b"",
    "SchemaOrArray": _schema_or(1, 2, ARRAY + SCHEMA),
    "SchemaOrBool": _schema_or(2, 1, "bool"),
    "SchemaOrStringArray": _schema_or(1, 2, ARRAY + "string"),
}
"""The types that are not encoded as a struct with the same fields as their JSON."""
