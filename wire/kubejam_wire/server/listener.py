"""The accept loop. It installs no signal handler, so it runs on any thread's event loop."""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress

from kubejam_base.errors import CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.server.link import Handler, Limits, Link, open_link

_BACKLOG = 4096
_HANDSHAKE_TIMEOUT = 10.0
_SHUTDOWN_LINGER = 0.2


class Listener:
    """Serves HTTP/2 and HTTP/1.1 over TLS on one port, or HTTP/2 alone without TLS.

    The port is bound on construction, and connections are accepted after `start`.
    """

    def __init__(
        self, handler: Handler, tls: ssl.SSLContext | None, host: str, port: int, limits: Limits
    ) -> None:
        self.links: dict[Link, asyncio.Task[None]] = {}
        self.on_accept: Callable[[Link], None] | None = None
        self._handler = handler
        self._tls = tls
        self._limits = limits
        self._tasks = Tasks()
        self._server: asyncio.Server | None = None
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            raise CannotRun(f"cannot listen on {host}, port {port}: {cause}") from error
        self.port: int = self._socket.getsockname()[1]

    async def start(self) -> None:
        self._server = await asyncio.start_server(
            self._accept,
            sock=self._socket,
            ssl=self._tls,
            backlog=_BACKLOG,
            ssl_handshake_timeout=_HANDSHAKE_TIMEOUT if self._tls else None,
        )
        self._tasks.spawn(self._close_idle_links())

    async def aclose(self) -> None:
        """Send GOAWAY, end every open response cleanly, and close the sockets. No peer can delay this."""
        server, self._server = self._server, None
        if server is None:
            self._socket.close()
            return
        with suppress(OSError):  # Otherwise a forked child's copy of the socket would keep the port.
            self._socket.shutdown(socket.SHUT_RDWR)
        server.close()
        for link in list(self.links):
            link.http.go_away()
            for exchange in list(link.http.exchanges.values()):
                if exchange.started:
                    exchange.end()
                    if exchange.gate is not None:
                        exchange.pump()
            link.close(_SHUTDOWN_LINGER)
        if self.links:
            await asyncio.wait(self.links.values())
        await self._tasks.aclose()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._server is None or writer.transport.is_closing():
            writer.transport.abort()
            return
        try:
            link = open_link(self._handler, self._limits, self._tasks, reader, writer)
        except OSError:  # The peer left during the handshake's last step.
            writer.transport.abort()
            return
        self.links[link] = self._tasks.spawn(link.run())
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
                if not link.http.exchanges and time.monotonic() - link.last_active > timeout:
                    link.http.go_away()
