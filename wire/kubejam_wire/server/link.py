"""Joins an accepted connection to its HTTP layer and to the handler of its requests."""

import asyncio
from collections.abc import Awaitable, Callable

from kubejam_base.tasks import Tasks
from kubejam_wire.server.connection import Connection, Limits
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.http1 import Http1
from kubejam_wire.server.http2 import Http2

__all__ = ["Handler", "Limits", "Link", "open_link", "shut_down"]

Link = Connection[Exchange]
"""A connection that a client has opened to the server, with the exchanges on it."""

Handler = Callable[[Exchange], Awaitable[None]]

_SHUTDOWN_LINGER = 0.2


def open_link(
    handler: Handler,
    limits: Limits,
    tasks: Tasks,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    *,
    http2: bool,
) -> Link:
    def dispatch(exchange: Exchange) -> None:
        exchange.task = tasks.spawn(_serve(handler, exchange))

    link: Link = Connection(limits, tasks, reader, writer)
    link.http = Http2(link, dispatch) if http2 else Http1(link, dispatch)
    return link


def shut_down(link: Link) -> None:
    """Send GOAWAY, end every open response cleanly, and close. The peer cannot delay this."""
    link.http.go_away()
    for exchange in list(link.http.exchanges.values()):
        if exchange.started:
            exchange.end()
            if exchange.gate is not None:
                exchange.pump()
    link.close(_SHUTDOWN_LINGER)


async def _serve(handler: Handler, exchange: Exchange) -> None:
    try:
        await handler(exchange)
        if not exchange.started and not exchange.ended:
            raise RuntimeError("the handler gave no response")
    except Exception:
        exchange.fail()
    finally:
        exchange.task = None
        exchange.headers.clear()  # This saves memory, since a watch may outlive its handler by an hour.
