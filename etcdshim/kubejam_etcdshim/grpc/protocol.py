"""What gRPC adds to HTTP/2: a five-byte prefix on each message, and a status in the trailers."""

import enum
from collections.abc import Sequence
from urllib.parse import quote, unquote

CONTENT_TYPE = ("content-type", "application/grpc")

_PREFIX = 5
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F))).replace("%", "")


class Code(enum.IntEnum):
    OK = 0
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    NOT_FOUND = 5
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14


class GrpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    def trailers(self) -> tuple[tuple[str, str], ...]:
        return ("grpc-status", str(int(self.code))), ("grpc-message", quote(str(self), _PRINTABLE))


def frame(message: bytes) -> bytes:
    return b"\0" + len(message).to_bytes(4) + message


def read_status(fields: Sequence[tuple[bytes, bytes]]) -> GrpcError | None:
    found = dict(fields)
    code = found.get(b"grpc-status", b"")
    if not code.isdigit() or len(code) > 2:
        return GrpcError(Code.UNKNOWN, "the reply is not gRPC")
    return GrpcError(int(code), unquote(found.get(b"grpc-message", b""))) if int(code) else None


class Deframer:
    """Finds the messages in a body that arrives in pieces of any size."""

    def __init__(self, largest: int = 2**31) -> None:
        self._largest = largest
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        buffer = self._buffer
        messages = []
        buffer += data
        while len(buffer) >= _PREFIX:
            size = int.from_bytes(buffer[1:_PREFIX])
            if buffer[0]:
                raise GrpcError(Code.UNIMPLEMENTED, "compressed messages are not supported")
            if size > self._largest:
                message = f"grpc: received message larger than max ({size} vs. {self._largest})"
                raise GrpcError(Code.RESOURCE_EXHAUSTED, message)
            if len(buffer) < _PREFIX + size:
                break
            messages.append(bytes(buffer[_PREFIX : _PREFIX + size]))
            del buffer[: _PREFIX + size]
        return messages


def only_message(body: bytes, largest: int = 2**31) -> bytes:
    messages = Deframer(largest).feed(body)
    if len(messages) != 1 or len(messages[0]) + _PREFIX != len(body):
        raise GrpcError(Code.INTERNAL, "the body is not one whole gRPC message")
    return messages[0]
