"""The two encodings in which a client exchanges objects: JSON and protobuf.

The protobuf codec is imported when it is first needed.
"""

import zlib
from typing import Any

import msgspec

from kubejam_wire.kube.objects import Object

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"

_LENGTH_BYTES = 4
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


class _Event(msgspec.Struct):
    type: str
    object: Object


_decode_json_event = msgspec.json.Decoder(_Event).decode
_decode_json_object = msgspec.json.Decoder(Object).decode


def is_protobuf(content_type: str | None) -> bool:
    return (content_type or "").startswith(PROTOBUF)


def encode(body: Any, content_type: str) -> bytes:
    if content_type != PROTOBUF:
        return msgspec.json.encode(body)
    from kubejam_wire.kube.protobuf import encoding

    return encoding.encode(body)


def decompress(data: bytes, content_encoding: str | None) -> bytes:
    """Raises ValueError if the data is damaged."""
    try:
        return zlib.decompress(data, _GZIP_FORMAT) if content_encoding == "gzip" else data
    except zlib.error as error:
        raise ValueError(str(error)) from None


def decode(data: bytes, *, protobuf: bool, metadata_only: bool = False) -> Object:
    """Raises ValueError unless the data is an object. With `metadata_only`, the rest may be left out."""
    if not protobuf:
        return _decode_json_object(data)
    from kubejam_wire.kube.protobuf import decoding

    return decoding.decode(data, metadata_only=metadata_only)


def split_events(data: bytes, *, protobuf: bool) -> tuple[list[bytes], bytes]:
    """Return the whole events at the start of a watch's data, and the rest of the data."""
    if not protobuf:
        *lines, rest = data.split(b"\n")
        return [line for line in lines if line.strip()], rest
    frames = []
    start = 0
    while (end := start + _LENGTH_BYTES + int.from_bytes(data[start : start + _LENGTH_BYTES])) <= len(data):
        frames.append(data[start + _LENGTH_BYTES : end])
        start = end
    return frames, data[start:]


def decode_event(data: bytes, *, protobuf: bool, metadata_only: bool = False) -> tuple[str, Object]:
    """Return an event's type and object, or raise ValueError."""
    if not protobuf:
        event = _decode_json_event(data)
        return event.type, event.object
    from kubejam_wire.kube.protobuf import decoding

    return decoding.decode_event(data, metadata_only=metadata_only)
