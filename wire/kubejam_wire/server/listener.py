"""The accept loop. It installs no signal handler, so it runs on any thread's event loop."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

from kubejam_base import realtime
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.server.connection import LONGEST_LINGER
from kubejam_wire.server.link import Handler, Limits, Link, open_link, shut_down

_BACKLOG = 4096
_HANDSHAKE_TIMEOUT = 10.0
_HTTP2_START = b"PRI"


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise CannotRun(f"cannot listen on {host}, port {port}: {cause}") from error


class Listener:
    """Serves HTTP/2 and HTTP/1.1 on one port, with or without TLS.

    The port is bound on construction, and connections are accepted after `start`.
    """

    def __init__(
        self,
        handler: Handler,
        tls: ssl.SSLContext | None,
        host: str,
        port: int | socket.socket,
        limits: Limits,
    ) -> None:
        """`port` is a number, or a socket that is listening already."""
        self.links: dict[Link, asyncio.Task[None]] = {}
        self.on_accept: Callable[[Link], None] | None = None
        self._handler = handler
        self._tls = tls
        self._limits = limits
        self._tasks = Tasks()
        self._server: asyncio.Server | None = None
        self._socket = port if isinstance(port, socket.socket) else _bind(host, port)
        self.port: int = self._socket.getsockname()[1]

    async def start(self) -> None:
        self._server = await asyncio.start_server(
            self._accept,
            sock=self._socket,
            ssl=self._tls,
            backlog=_BACKLOG,
            ssl_handshake_timeout=_HANDSHAKE_TIMEOUT if self._tls else None,
            ssl_shutdown_timeout=LONGEST_LINGER if self._tls else None,
        )
        self._tasks.spawn(self._close_idle_links())

    async def aclose(self) -> None:
        """Send GOAWAY, end every open response cleanly, and close the sockets. No peer can delay this."""
        server = self._server
        self._server = None
        if server is None:
            self._socket.close()
            return
        with suppress(OSError):  # Otherwise a forked child's copy of the socket would keep the port.
            self._socket.shutdown(socket.SHUT_RDWR)
        server.close()
        for link in list(self.links):
            shut_down(link)
        if self.links:
            await asyncio.wait(self.links.values())
        await self._tasks.aclose()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._tls is None:
            self._tasks.spawn(self._open_by_first_bytes(reader, writer))
        else:
            tls = writer.get_extra_info("ssl_object")
            self._open(reader, writer, b"", http2=tls is not None and tls.selected_alpn_protocol() == "h2")

    async def _open_by_first_bytes(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Without a TLS handshake, only the client's first bytes tell which protocol it speaks."""
        first = b""
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                first = await asyncio.wait_for(reader.readexactly(len(_HTTP2_START)), _HANDSHAKE_TIMEOUT)
        finally:
            if not first:
                writer.transport.abort()
        self._open(reader, writer, first, http2=first == _HTTP2_START)

    def _open(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, first: bytes, *, http2: bool
    ) -> None:
        if self._server is None or writer.transport.is_closing():
            writer.transport.abort()
            return
        try:
            link = open_link(self._handler, self._limits, self._tasks, reader, writer, http2=http2)
        except OSError:  # The peer left during the last step of the handshake.
            writer.transport.abort()
            return
        self.links[link] = self._tasks.spawn(link.run(first))
        self.links[link].add_done_callback(lambda _: self.links.pop(link))
        if self.on_accept is not None:
            self.on_accept(link)

    async def _close_idle_links(self) -> None:
        timeout = self._limits.idle_timeout
        while True:
            await asyncio.sleep(timeout / 10)
            for link in list(self.links):
                if link.blackhole is not None and link.blackhole.silent:
                    continue
                if not link.http.exchanges and realtime.monotonic() - link.last_active > timeout:
                    link.http.go_away()
