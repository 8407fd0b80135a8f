"""One accepted connection. hypercorn reads it, and it writes once in each turn of the event loop."""

import asyncio
import itertools
import socket
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from kubejam_base import realtime
from kubejam_base.tasks import Tasks
from kubejam_wire.server.blackhole import Blackhole
from kubejam_wire.server.hypercorn_adapter import HypercornServer

# One connection writes this much in a turn of the loop, so that a large list does not delay the others.
_TURN_BYTES = 512 << 10
_CONGESTED_BYTES = 64 << 10
# Bodies wait while the socket is congested, so only a peer that sends and never reads gets this far.
_FLOODED_BYTES = 16 << 20
_LINGER = 5.0
LONGEST_LINGER = 3600.0
# An abort drops what the transport has not yet passed to the kernel, so a reset waits for a moment.
_BEFORE_RESET = 0.01

_ids = itertools.count(1)


class Limits(msgspec.Struct, frozen=True):
    max_streams: int = 100
    max_body: int = 3 << 20
    max_header_bytes: int = 1 << 20
    max_backlog: int = 8 << 20
    idle_timeout: float = 90.0


class Response(Protocol):
    """What a connection needs of each exchange that it carries."""

    def pump(self) -> None: ...

    def fail(self) -> None: ...

    def withdraw(self, key: object) -> None: ...


R = TypeVar("R", bound=Response)
R_co = TypeVar("R_co", bound=Response, covariant=True)


class HttpLayer(Protocol[R_co]):
    """What HTTP/1.1 and HTTP/2 have in common."""

    version: str
    max_streams: int

    @property
    def exchanges(self) -> Mapping[int, R_co]:
        """The open exchanges, by stream id."""

    async def feed(self, data: bytes) -> None: ...

    def go_away(self) -> None: ...

    def abandon_all(self) -> None: ...

    def withdraw(self, key: object) -> None: ...


class Connection(HypercornServer, Generic[R]):
    http: HttpLayer[R]
    """Whoever makes the connection sets this before running it."""

    def __init__(
        self, limits: Limits, tasks: Tasks, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        super().__init__(reader, writer, limits.max_header_bytes)
        self.id = next(_ids)
        host, port = (writer.get_extra_info("peername") or ("", 0))[:2]
        self.peer = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.limits = limits
        self.tasks = tasks
        self.certificate: dict[str, Any] | None = writer.get_extra_info("peercert")
        """The client's verified certificate, in the form that `ssl.SSLSocket.getpeercert` returns."""
        self.outbox = bytearray()
        self.opened = self.last_active = self.last_sent = realtime.monotonic()
        self.blackhole: Blackhole | None = None
        self._transport = writer.transport
        self._ready: dict[R, None] = {}
        self._stalled: dict[R, None] = {}
        self._bytes_sent = 0
        self._flush_due = False
        self._congested = False
        self._reading: asyncio.Task[Any] | None = None
        self._lingering: asyncio.TimerHandle | None = None
        # asyncio sets this only on sockets that it made itself. Without it, a GET takes 40 ms.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._transport.set_write_buffer_limits(high=_CONGESTED_BYTES)

    def __repr__(self) -> str:
        return f"<Link {self.http.version} {len(self.http.exchanges)} streams>"

    @property
    def closing(self) -> bool:
        return self._transport.is_closing()

    async def run(self, already_read: bytes = b"") -> None:
        self._reading = asyncio.current_task()
        try:
            self.flush_soon()
            if already_read:
                await self.receive(already_read)
            await self.read_until_closed()
        finally:
            self._reading = None
            self.abort()

    async def receive(self, data: bytes) -> None:
        await (self.blackhole or self.http).feed(data)

    def send(self, data: bytes) -> None:
        self.outbox += data
        self.flush_soon()

    def close_after_response(self) -> None:
        """The end of a long response may still be in the transport, so a slow reader gets time for it."""
        self.close(LONGEST_LINGER if self._bytes_sent + len(self.outbox) > _CONGESTED_BYTES else _LINGER)

    def close(self, linger: float = _LINGER) -> None:
        """Send what has been written and close. After `linger` seconds the socket is dropped anyway."""
        self._write()
        self.http.abandon_all()
        if not self._transport.is_closing():  # After a second close, asyncio cannot abort.
            self._transport.close()
        if self._lingering is not None:
            if self._lingering.when() <= self.loop.time() + linger:
                return
            self._lingering.cancel()
        self._lingering = self.loop.call_later(linger, self.abort)

    def abort(self) -> None:
        self.http.abandon_all()
        with suppress(AttributeError):  # asyncio raises this if a plain socket has finished closing.
            self._transport.abort()
        if self._lingering is not None:
            self._lingering.cancel()
        if self._reading is not None:
            self._reading.cancel()

    def reset(self) -> None:
        """Send what has been written, and then a TCP RST."""
        if not self.closing:
            at_once = struct.pack("ii", 1, 0)
            self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
            self.silence(self)
            self.http.abandon_all()
            self.loop.call_later(_BEFORE_RESET, self.abort)

    def silence(self, key: object, *, inbound: bool = True, outbound: bool = True) -> None:
        """Send what has been written, and then pass no bytes until `withdraw` is called with the key."""
        self._write()
        if self.blackhole is None:
            self.blackhole = Blackhole(self._feed_unless_closing, self.abort, self.tasks)
        if inbound:
            self.blackhole.inbound.add(key)
        if outbound:
            self.blackhole.outbound.add(key)

    def withdraw(self, key: object) -> None:
        """Undo everything that was done under a key to the connection and to its responses."""
        if self.blackhole is not None:
            self.blackhole.withdraw(key)
            self.flush_soon()
        self.http.withdraw(key)
        for exchange in list(self.http.exchanges.values()):
            exchange.withdraw(key)

    # The write path.

    @property
    def writable(self) -> bool:
        """Whether the connection takes more of a body in this turn of the loop."""
        if self.blackhole is not None and self.blackhole.outbound:
            return False
        return len(self.outbox) < _TURN_BYTES and not self._congested

    def flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self.loop.call_soon(self._write_ready)

    def enqueue(self, exchange: R) -> None:
        """Give an exchange that has data a turn to write, after those that are waiting already."""
        self._ready[exchange] = None
        self.flush_soon()

    def stall(self, exchange: R) -> None:
        """Set an exchange aside until its flow-control window opens."""
        self._stalled[exchange] = None

    def postpone(self, exchange: R) -> None:
        """Set an exchange aside until the next turn of the loop."""
        self.stall(exchange)
        self.loop.call_soon(self.resume, exchange)

    def resume(self, exchange: R | None = None) -> None:
        """Let one stalled exchange, or all of them, write again because a window has opened."""
        for stalled in list(self._stalled) if exchange is None else [exchange]:
            if stalled in self._stalled:
                del self._stalled[stalled]
                self.enqueue(stalled)

    def dequeue(self, exchange: R) -> None:
        self._ready.pop(exchange, None)
        self._stalled.pop(exchange, None)

    def _write_ready(self) -> None:
        while self._ready and self.writable:
            exchange = next(iter(self._ready))
            del self._ready[exchange]
            try:
                exchange.pump()
            except Exception:
                exchange.fail()
        self._write()
        self._flush_due = False
        if self._ready and self.writable:
            self.flush_soon()

    def _write(self) -> None:
        if self._transport.is_closing():
            self.outbox.clear()
            self._ready.clear()
        elif self.blackhole is not None and self.blackhole.outbound:
            if len(self.outbox) > _FLOODED_BYTES:
                self.abort()
        elif self.outbox:
            self.last_sent = realtime.monotonic()
            self._bytes_sent += len(self.outbox)
            self._transport.write(bytes(self.outbox))
            self.outbox.clear()
            buffered = self._transport.get_write_buffer_size()
            if buffered > _FLOODED_BYTES:
                self.abort()
            elif buffered > _CONGESTED_BYTES and not self._congested:
                self._congested = True
                self.tasks.spawn(self._wait_for_room())

    async def _wait_for_room(self) -> None:
        try:
            await self.writer.drain()
        except OSError:
            self.abort()
        else:
            self._congested = False
            self.flush_soon()

    async def _feed_unless_closing(self, data: bytes) -> None:
        if not self.closing:
            await self.http.feed(data)
