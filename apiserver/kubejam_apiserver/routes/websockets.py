"""Watches and logs for a client that asks for them over a WebSocket."""

import base64
from collections.abc import Callable, Iterator

from kubejam_apiserver import status
from kubejam_apiserver.front.request import Request
from kubejam_wire.streaming.upgrade import UpgradeRefused, header_items, requested_upgrade
from kubejam_wire.streaming.websocket import (
    WEBSOCKET,
    Message,
    ResponseAsMessages,
    Splitter,
    choose_subprotocol,
)

_LENGTH_BYTES = 4
_BASE64_LOG = "base64.binary.k8s.io"


def offer_for_watch(request: Request, content_type: str) -> None:
    """If the client asks for a WebSocket, have each event of the watch sent as one message."""
    any_protocol = header_items(request.exchange, "sec-websocket-protocol") or [""]
    _offer(request, any_protocol, lambda _: _EventSplitter(content_type))


def offer_for_log(request: Request) -> None:
    """If the client asks for a WebSocket, have the log sent as messages, of which the first is empty."""
    _offer(request, ["", "binary.k8s.io", _BASE64_LOG], _LogSplitter)


def _offer(request: Request, protocols: list[str], splitter_for: Callable[[str], Splitter]) -> None:
    if requested_upgrade(request.exchange) == WEBSOCKET:
        try:
            protocol = choose_subprotocol(request.exchange, protocols)
            ResponseAsMessages(request.exchange, protocol, splitter_for(protocol))
        except UpgradeRefused as refusal:
            raise status.bad_request(str(refusal)) from None


class _EventSplitter:
    """Cuts a watch into its events. In JSON each is a line, and in protobuf each follows its length."""

    def __init__(self, content_type: str) -> None:
        self._is_json = "json" in content_type
        self._buffer = bytearray()

    def __call__(self, data: bytes) -> Iterator[Message]:
        buffer = self._buffer
        buffer += data
        while end := self._end_of_event():
            yield buffer[:end].decode(errors="replace") if self._is_json else bytes(buffer[_LENGTH_BYTES:end])
            del buffer[:end]

    def _end_of_event(self) -> int:
        """Return where the first event in the buffer ends, or 0 if it is not whole yet."""
        if self._is_json:
            return self._buffer.find(b"\n") + 1
        end = _LENGTH_BYTES + int.from_bytes(self._buffer[:_LENGTH_BYTES])
        return end if end <= len(self._buffer) else 0


class _LogSplitter:
    def __init__(self, protocol: str) -> None:
        self._is_base64 = protocol == _BASE64_LOG
        self._started = False

    def __call__(self, data: bytes) -> Iterator[Message]:
        pieces = ([] if self._started else [b""]) + ([data] if data else [])
        self._started = True
        return (base64.b64encode(piece).decode() if self._is_base64 else piece for piece in pieces)
