"""The server's side of an HTTP/1.1 upgrade, after which the connection is a plain byte stream."""

import asyncio

from kubejam_wire.framing import Headers
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.http1 import SWITCHING_PROTOCOLS, Http1Exchange
from kubejam_wire.streaming.channel import Channel


class UpgradeRefused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def header_items(exchange: Exchange, name: str) -> list[str]:
    """Return the items of a header that holds a list."""
    return [item.strip() for item in exchange.headers.get(name, "").split(",") if item.strip()]


def requested_upgrade(exchange: Exchange) -> str:
    """Return the protocol that the client wants to switch to, in lower case, or an empty text."""
    wanted = exchange.headers.get("upgrade", "").lower()
    if wanted and isinstance(exchange, Http1Exchange):
        return wanted if "upgrade" in map(str.lower, header_items(exchange, "connection")) else ""
    return ""


async def switch(exchange: Exchange, headers: Headers) -> Channel:
    """Answer 101, and return the connection. Ending the exchange closes it."""
    assert isinstance(exchange, Http1Exchange)
    one_writer = asyncio.Lock()  # Waiting writers must not add up to the exchange's backlog limit.

    async def send(data: bytes) -> None:
        async with one_writer:
            exchange.write(data)
            await exchange.drained()

    await exchange.body()
    connection = Channel(send)
    exchange.on_upgraded_data = connection.feed
    exchange.when_ended(connection.feed_eof)
    exchange.start(SWITCHING_PROTOCOLS, (("connection", "Upgrade"), *headers))
    # The headers get a TLS record of their own. The Python client waits on the socket after reading
    # them, and would not see data that its TLS layer has buffered already.
    await asyncio.sleep(0)
    return connection
