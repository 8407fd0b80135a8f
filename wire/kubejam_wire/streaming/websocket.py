"""The server's side of a WebSocket, on wsproto."""

import asyncio
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator

import anyio
from anyio.abc import ByteStream
from wsproto import ConnectionType, events
from wsproto.connection import Connection, ConnectionState
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import generate_accept_token

from kubejam_wire.framing import Buffer, Headers
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.http1 import SWITCHING_PROTOCOLS, Http1Exchange
from kubejam_wire.streaming.upgrade import UpgradeRefused, header_items, switch

WEBSOCKET = "websocket"

Message = bytes | str
Splitter = Callable[[bytes], Iterable[Message]]

_LARGEST_MESSAGE = 32 << 20  # This is the limit of Go's server.


def choose_subprotocol(exchange: Exchange, supported: Container[str]) -> str:
    """Return the first subprotocol offered that is supported. A client that offers none gets ""."""
    offered = header_items(exchange, "sec-websocket-protocol") or [""]
    for name in offered:
        if name in supported:
            return name
    raise UpgradeRefused(403, f"requested protocol(s) are not supported: {', '.join(offered)}")


def _handshake_headers(exchange: Exchange, subprotocol: str) -> Headers:
    key = exchange.headers.get("sec-websocket-key")
    if exchange.method != "GET" or not key or exchange.headers.get("sec-websocket-version") != "13":
        raise UpgradeRefused(400, "a WebSocket needs GET, Sec-WebSocket-Key and Sec-WebSocket-Version: 13")
    accept = generate_accept_token(key.encode("latin-1")).decode()
    chosen = [("sec-websocket-protocol", subprotocol)] if subprotocol else []
    return [("upgrade", WEBSOCKET), ("sec-websocket-accept", accept), *chosen]


class _Frames:
    """Turns messages into frames and back, and answers PING. It does no I/O."""

    def __init__(self) -> None:
        self.messages: deque[bytes] = deque()
        self.peer_done = False
        self._connection = Connection(ConnectionType.SERVER)
        self._partial = bytearray()
        self._close_code: int = CloseReason.NORMAL_CLOSURE

    def encode(self, message: Message) -> bytes:
        return self._encode(
            events.TextMessage(message) if isinstance(message, str) else events.BytesMessage(message)
        )

    def close(self) -> bytes:
        if self._connection.state in (ConnectionState.OPEN, ConnectionState.REMOTE_CLOSING):
            return self._connection.send(events.CloseConnection(self._close_code))
        return b""

    def decode(self, data: bytes) -> Iterator[bytes]:
        """Add the whole messages in `data` to `messages`, and yield the frames to send in reply."""
        if self.peer_done:
            return
        self._connection.receive_data(data)
        for event in self._connection.events():
            if isinstance(event, events.Ping):
                yield self._encode(event.response())
            elif isinstance(event, events.CloseConnection):
                self._stop_reading(event.code)
            elif isinstance(event, events.Message):
                self._partial += event.data.encode() if isinstance(event.data, str) else event.data
                if len(self._partial) > _LARGEST_MESSAGE:
                    self._stop_reading(CloseReason.MESSAGE_TOO_BIG)
                    return
                if event.message_finished:
                    self.messages.append(bytes(self._partial))
                    self._partial.clear()

    def _stop_reading(self, close_code: int) -> None:
        self.peer_done = True
        self._close_code = close_code

    def _encode(self, event: events.Event) -> bytes:
        return self._connection.send(event) if self._connection.state is ConnectionState.OPEN else b""


class WebSocket(ByteStream):
    """Each `send` is one message, and each `receive` returns one whole message."""

    def __init__(self, connection: ByteStream) -> None:
        self._connection = connection
        self._frames = _Frames()
        self._one_writer = asyncio.Lock()  # The connection sends a long frame in several pieces.

    @classmethod
    async def accept(cls, exchange: Exchange, subprotocol: str) -> "WebSocket":
        return cls(await switch(exchange, _handshake_headers(exchange, subprotocol)))

    async def receive(self, max_bytes: int = 0) -> bytes:
        frames = self._frames
        while not frames.messages:
            if frames.peer_done:
                raise anyio.EndOfStream
            await self._write(b"".join(frames.decode(await self._connection.receive())))
        return frames.messages.popleft()

    async def send(self, item: Message) -> None:
        await self._write(self._frames.encode(item))

    async def send_eof(self) -> None:
        """Send CLOSE. `receive` ends once the client has answered it."""
        await self._write(self._frames.close())

    async def aclose(self) -> None:
        await self.send_eof()

    async def _write(self, data: bytes) -> None:
        if data:
            async with self._one_writer:
                await self._connection.send(data)


class ResponseAsMessages:
    """Sends an ordinary 200 response as WebSocket messages. It needs no task, so it suits a watch.

    The handler writes to the exchange as always. A response with another status is sent unchanged.
    """

    def __init__(self, exchange: Exchange, subprotocol: str, split: Splitter) -> None:
        """`split` is given each piece of the body, and returns the messages that are now whole."""
        assert isinstance(exchange, Http1Exchange)
        self._handshake = _handshake_headers(exchange, subprotocol)
        self._exchange = exchange
        self._split = split
        self._frames = _Frames()
        exchange.upgrade_encoder = self
        exchange.on_upgraded_data = self._on_data

    def head(self, status: int, headers: Headers) -> tuple[int, Headers]:
        if status != 200:
            return status, headers
        return SWITCHING_PROTOCOLS, (("connection", "Upgrade"), *self._handshake)

    def body(self, data: Buffer, last: bool) -> bytes:
        frames = b"".join(map(self._frames.encode, self._split(bytes(data))))
        return frames + self._frames.close() if last else frames

    async def _on_data(self, data: bytes) -> None:
        self._exchange.link.send(b"".join(self._frames.decode(data)))
        self._frames.messages.clear()
        if self._frames.peer_done:
            self._exchange.truncate(between_writes=False)
