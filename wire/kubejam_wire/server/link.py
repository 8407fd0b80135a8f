"""One accepted connection: hypercorn's reader, and a writer that runs once per loop turn."""

import asyncio
import itertools
import logging
import socket
import struct
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, cast

from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.asyncio.worker_context import WorkerContext
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData

from kubejam_base.tasks import Tasks
from kubejam_wire.framing import ErrorCode
from kubejam_wire.server.blackhole import Blackhole
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.http1 import Http1
from kubejam_wire.server.http2 import Http2

log = logging.getLogger(__name__)

Handler = Callable[[Exchange], Awaitable[None]]

# What one connection may write in a loop turn, so that a large list does not hold up the others.
_TURN_BYTES = 256 << 10
_CONGESTED_BYTES = 64 << 10
# Data stops at congestion. Only a peer that sends requests or PINGs and never reads gets this far.
_FLOODED_BYTES = 16 << 20
_LINGER = 5.0
# An abort drops what the transport has not passed to the kernel, so that gets a moment.
_BEFORE_RESET = 0.01

_ids = itertools.count(1)


@dataclass(frozen=True, slots=True)
class Limits:
    max_streams: int = 100
    max_body: int = 3 << 20
    max_header_bytes: int = 1 << 20
    max_backlog: int = 8 << 20
    idle_timeout: float = 90.0


class Link(TCPServer):
    def __init__(
        self,
        handler: Handler,
        limits: Limits,
        config: Config,
        tasks: Tasks,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        # hypercorn's ASGI application is never called: exchanges take the place of its streams.
        no_app = cast(Any, None)
        loop = asyncio.get_running_loop()
        super().__init__(no_app, loop, config, WorkerContext(None), {}, reader, writer)
        self.id = next(_ids)
        host, port = (writer.get_extra_info("peername") or ("", 0))[:2]
        self.peer = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.client: Any = None
        """The handler's note of who is on the connection."""
        self.limits = limits
        self.tasks = tasks
        self.certificate: dict[str, Any] | None = writer.get_extra_info("peercert")
        """The client's certificate, verified, as `ssl.SSLSocket.getpeercert` gives it."""
        self.outbox = bytearray()
        self.opened = self.last_active = self.last_sent = time.monotonic()
        self.blackhole: Blackhole | None = None
        self._handler = handler
        self._transport = writer.transport
        self._ready: dict[Exchange, None] = {}
        self._stalled: dict[Exchange, None] = {}
        self._flush_due = False
        self._congested = False
        self._reading: asyncio.Task[Any] | None = None
        self._lingering: asyncio.TimerHandle | None = None
        tls = writer.get_extra_info("ssl_object")
        alpn = "h2" if tls is None else tls.selected_alpn_protocol()
        self.http: Http1 | Http2 = Http2(self) if alpn == "h2" else Http1(self)
        self.protocol = cast(Any, self.http)
        # asyncio sets this only on sockets that it made itself; without it a GET takes 40 ms.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._transport.set_write_buffer_limits(high=_CONGESTED_BYTES)

    def __repr__(self) -> str:
        return f"<Link {self.http.version} {len(self.http.exchanges)} streams>"

    @property
    def closing(self) -> bool:
        return self._transport.is_closing()

    async def run(self) -> None:
        self._reading = asyncio.current_task()
        try:
            self.flush_soon()
            await self._read_data()
        finally:
            self._reading = None
            self.abort()

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, RawData):
            self.outbox += event.data
            self.flush_soon()
        elif isinstance(event, Closed):
            self.close()

    def dispatch(self, exchange: Exchange) -> None:
        exchange.task = self.tasks.spawn(self._serve(exchange))

    def close(self, linger: float = _LINGER) -> None:
        """Send what is written, then hang up. A peer that stays silent is cut off."""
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
        self._transport.abort()
        if self._lingering is not None:
            self._lingering.cancel()
        if self._reading is not None:
            self._reading.cancel()

    def reset(self) -> None:
        """Send what is written, then a TCP RST."""
        if not self.closing:
            at_once = struct.pack("ii", 1, 0)
            self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
            self.silence(self)
            self.http.abandon_all()
            self.loop.call_later(_BEFORE_RESET, self.abort)

    def silence(self, key: object, *, inbound: bool = True, outbound: bool = True) -> None:
        """Send what is written, then go quiet until `withdraw`."""
        self._write()
        if self.blackhole is None:
            self.blackhole = Blackhole(self)
            self.protocol = cast(Any, self.blackhole)
        if inbound:
            self.blackhole.inbound.add(key)
        if outbound:
            self.blackhole.outbound.add(key)

    def withdraw(self, key: object) -> None:
        """Undo what was done under a key, to the connection and to its responses."""
        if self.blackhole is not None:
            self.blackhole.withdraw(key)
        if isinstance(self.http, Http2):
            self.http.limit_streams(key, None)
        for exchange in list(self.http.exchanges.values()):
            if exchange.gate is not None:
                exchange.gate.withdraw(key)

    # The write path.

    @property
    def writable(self) -> bool:
        if self.blackhole is not None and self.blackhole.outbound:
            return False
        return len(self.outbox) < _TURN_BYTES and not self._congested

    def flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self.loop.call_soon(self._flush)

    def enqueue(self, exchange: Exchange) -> None:
        """The exchange has data, and gets its turn after those before it."""
        self._ready[exchange] = None
        self.flush_soon()

    def stall(self, exchange: Exchange) -> None:
        """The exchange has data, but a flow-control window is shut."""
        self._stalled[exchange] = None

    def resume(self, exchange: Exchange | None = None) -> None:
        """A window has opened, for one exchange or for all."""
        for stalled in list(self._stalled) if exchange is None else [exchange]:
            if stalled in self._stalled:
                del self._stalled[stalled]
                self.enqueue(stalled)

    def dequeue(self, exchange: Exchange) -> None:
        self._ready.pop(exchange, None)
        self._stalled.pop(exchange, None)

    def _flush(self) -> None:
        while self._ready and self.writable:
            exchange = next(iter(self._ready))
            del self._ready[exchange]
            try:
                exchange.pump()
            except Exception:
                self._fail(exchange)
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
            self.last_sent = time.monotonic()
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

    async def _serve(self, exchange: Exchange) -> None:
        try:
            await self._handler(exchange)
            if not exchange.started and not exchange.ended:
                raise RuntimeError("the handler gave no response")
        except Exception:
            self._fail(exchange)
        finally:
            exchange.task = None
            exchange.headers.clear()  # A watch may outlive its handler by an hour.

    def _fail(self, exchange: Exchange) -> None:
        log.exception("serving %s %s failed", exchange.method, exchange.target)
        exchange.reset(ErrorCode.INTERNAL_ERROR)
