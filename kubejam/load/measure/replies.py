"""Reads the little that the generator needs from a reply, in JSON or protobuf, and skips the rest."""

import msgspec

from kubejam_wire.kube import media
from kubejam_wire.kube.client import ApiError


class Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    annotations: dict[str, str] | None = None
    continue_token: str = msgspec.field(default="", name="continue")


class _Object(msgspec.Struct):
    metadata: Metadata


class _Status(msgspec.Struct):
    code: int = 500
    message: str = "the watch sent an ERROR event"


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_object = msgspec.json.Decoder(_Object).decode


def read_event(event: bytes, wanted: tuple[str, ...], *, protobuf: bool) -> Metadata | ApiError | None:
    """Return the metadata in an event of a wanted type, or the error in an ERROR event.

    It raises ValueError if the bytes are not an event.
    """
    if protobuf:
        # The type is the first field, after a byte for its number and a byte for its length.
        event_type = event[2 : 2 + int.from_bytes(event[1:2])].decode()
    else:
        event_type, raw = msgspec.structs.astuple(_decode_event(event))
    if event_type == "ERROR":
        status = msgspec.convert(media.decode_event(event, protobuf=protobuf)[1], _Status)
        return ApiError(status.code, status.message)
    if event_type not in wanted:
        return None
    if protobuf:
        return msgspec.convert(
            media.decode_event(event, protobuf=True, metadata_only=True)[1], _Object
        ).metadata
    return _decode_object(raw).metadata


def continue_token(page: bytes, *, protobuf: bool) -> str:
    """Return the token for the next page of a list, or "" on its last. Raises ValueError on other bytes."""
    if protobuf:
        return msgspec.convert(
            media.decode(page, protobuf=True, metadata_only=True), _Object
        ).metadata.continue_token
    return _decode_object(page).metadata.continue_token
