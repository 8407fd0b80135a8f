"""Protobuf by hand, so that the decoder is not tested against itself."""

from tests.contract.probe import JSON, PROTOBUF


def proto(*fields):
    """Encode (number, value) pairs as a protobuf message of ints, strings and bytes."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    out = b""
    for number, value in fields:
        if isinstance(value, int):
            out += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += varint(number << 3 | 2) + varint(len(data)) + data
    return out


def envelope(api_version, kind, message):
    """Request arguments that send a protobuf body the way client-go does."""
    body = b"k8s\0" + proto((1, proto((1, api_version), (2, kind))), (2, message))
    return {"body": body, "ctype": PROTOBUF, "accept": f"{PROTOBUF},{JSON}"}
