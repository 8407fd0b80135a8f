"""JSON and YAML bodies, read into plain values within the server's limits."""

from contextlib import suppress
from typing import Any

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.resources.shapes import MAX_DEPTH, MAX_VALUES, ShapeError, check_size
from kubejam_base.errors import BadInput

encode = msgspec.json.Encoder().encode


def parse_json(data: bytes) -> Any:
    try:
        value = msgspec.json.decode(data)
        small = len(data) <= MAX_VALUES and data.count(b"{") + data.count(b"[") <= MAX_DEPTH
        if not small and isinstance(value, dict | list):
            check_size(value)
    except (msgspec.DecodeError, UnicodeDecodeError, ShapeError) as error:
        raise status.bad_request(f"the body cannot be read as JSON: {error}") from None
    except RecursionError:
        raise status.bad_request("the body cannot be read as JSON: it nests too deep") from None
    return value


def parse_yaml(data: bytes, repeated_keys: list[str] | None = None) -> Any:
    """Return the first document. A complaint is added to `repeated_keys` for each key that repeats."""
    from kubejam_base.documents import decode_text, parse_first_document

    if data.startswith(b"{"):
        with suppress(status.StatusError):
            return parse_json(data)
    try:
        document = parse_first_document(decode_text(data, "the body"), "the body", MAX_VALUES)
        check_size([document.value], depth=-1)
    except (BadInput, ShapeError) as error:
        raise status.bad_request(f"error decoding YAML: {error}") from None
    if repeated_keys is not None:
        repeated_keys += (
            f'line {line}: key "{key}" already set in map' for line, key in document.repeated_keys
        )
    return document.value


def event_line(event_type: str, obj: bytes) -> bytes:
    """Return a watch event in JSON, for an object that is encoded already."""
    return b'{"type":"%s","object":%s}\n' % (event_type.encode(), obj)
