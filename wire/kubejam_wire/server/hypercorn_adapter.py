"""The only module that imports hypercorn, and so the only one that depends on its private names.

hypercorn has no hook for resetting a stream, sending GOAWAY or holding a response without a task.
These subclasses override its private methods, and offer the rest of the server public ones instead.
`tests/wire/test_private_names.py` lists those names, and says which has moved after an upgrade.
"""

import asyncio
from abc import ABC, abstractmethod
from typing import Any, Protocol, cast

import h11
from h2.events import Event as Http2Event
from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData
from hypercorn.protocol import events as stream_events
from hypercorn.protocol.h2 import H2Protocol
from hypercorn.protocol.h11 import H11Protocol, H11WSConnection

# hypercorn wants an ASGI application, a task group and so on. Only methods that are replaced use them.
_UNUSED = cast(Any, None)


class HypercornServer(TCPServer, ABC):
    """hypercorn's loop that reads one socket."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, max_header_bytes: int
    ) -> None:
        config = Config()
        config.h11_max_incomplete_size = max_header_bytes
        config.include_server_header = False
        super().__init__(_UNUSED, asyncio.get_running_loop(), config, WorkerContext(None), {}, reader, writer)
        self.protocol = cast(Any, self)  # The loop passes what it reads to `protocol.handle`.

    async def read_until_closed(self) -> None:
        await self._read_data()

    async def handle(self, event: Event) -> None:
        if isinstance(event, RawData):
            await self.receive(event.data)

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, RawData):
            self.send(event.data)
        elif isinstance(event, Closed):
            self.close_after_response()

    @abstractmethod
    async def receive(self, data: bytes) -> None:
        """Take bytes from the peer. The socket is not read again until this returns."""

    @abstractmethod
    def send(self, data: bytes) -> None:
        """Send bytes that hypercorn has written itself, such as its reply to a malformed request."""

    @abstractmethod
    def close_after_response(self) -> None:
        """Close the connection, because it cannot carry another request."""


class HypercornHttp2(H2Protocol, ABC):
    """hypercorn's HTTP/2 layer, without its send task, its priority tree and its ASGI streams."""

    def __init__(self, server: HypercornServer) -> None:
        super().__init__(*_protocol_arguments(server))
        del self.priority

    async def feed(self, data: bytes) -> None:
        await self.handle(RawData(data))

    @abstractmethod
    def on_events(self, received: list[Http2Event]) -> None: ...

    async def _handle_events(self, events: list[Http2Event]) -> None:
        self.on_events(events)

    async def _flush(self) -> None:
        """Do nothing, because h2 writes straight into the buffer that the connection sends from."""


class Http1Receiver(Protocol):
    """Takes what follows the headers of an HTTP/1.1 request."""

    def receive(self, data: bytes) -> None: ...

    def receive_end(self) -> None: ...

    async def receive_upgraded(self, data: bytes) -> None: ...


class HypercornHttp1(H11Protocol, ABC):
    """hypercorn's HTTP/1.1 layer, which parses requests, refuses bad ones and keeps connections alive."""

    def __init__(self, server: HypercornServer) -> None:
        super().__init__(*_protocol_arguments(server))

    async def feed(self, data: bytes) -> None:
        await self.handle(RawData(data))

    def encode(self, event: h11.Event) -> bytes:
        return self.connection.send(cast(Any, event)) or b""

    def stop_parsing(self) -> None:
        """After a 101 response, have everything that arrives passed to `receive_upgraded`."""
        self.connection = H11WSConnection(cast(h11.Connection, self.connection))

    async def resume_reading(self) -> None:
        """hypercorn stops reading after a request that asks for an upgrade, until this is called."""
        await self.can_read.set()

    async def disable_keep_alive(self) -> None:
        await self.context.terminated.set()

    async def finish_request(self) -> None:
        """Go on to the next request, or close the connection if it cannot carry another."""
        await self._maybe_recycle()

    @abstractmethod
    def on_request(self, request: h11.Request) -> Http1Receiver: ...

    async def _create_stream(self, request: h11.Request) -> None:
        self.stream = cast(Any, _Http1Stream(self.on_request(request)))

    async def _check_protocol(self, event: h11.Request) -> None:
        """Ignore a request to upgrade to HTTP/2, because the TLS handshake has chosen the protocol."""


class _Http1Stream:
    """Stands where hypercorn's ASGI stream would."""

    def __init__(self, receiver: Http1Receiver) -> None:
        self._receiver = receiver

    async def handle(self, event: stream_events.Event) -> None:
        if isinstance(event, stream_events.Body):
            self._receiver.receive(bytes(event.data))
        elif isinstance(event, stream_events.EndBody):
            self._receiver.receive_end()
        elif isinstance(event, stream_events.Data):
            await self._receiver.receive_upgraded(event.data)


def _protocol_arguments(server: HypercornServer) -> tuple[Any, ...]:
    return _UNUSED, server.config, server.context, _UNUSED, _UNUSED, True, None, None, server.protocol_send
