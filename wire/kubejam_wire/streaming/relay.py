"""Sends a request on to another server over HTTP/1.1, and passes back its reply, upgrades included."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
import h11
from anyio.abc import ByteStream

from kubejam_base.tasks import first_to_finish
from kubejam_wire.client.errors import ConnectionLost
from kubejam_wire.framing import ErrorCode, Headers
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.http1 import SWITCHING_PROTOCOLS
from kubejam_wire.streaming.channel import STREAM_ERRORS, splice
from kubejam_wire.streaming.upgrade import switch

# These describe one connection, so a proxy does not pass them on.
_HOP_BY_HOP = frozenset(
    (
        "connection",
        "keep-alive",
        "proxy-connection",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
    )
)
_SET_BY_SENDER = frozenset(("host", "content-length", "expect", "upgrade"))
_LONGEST_ERROR = 50_000


class Reply:
    """The reply to one request, which has the connection to itself."""

    def __init__(self, connection: ByteStream) -> None:
        self.status = 0
        self.headers: list[tuple[str, str]] = []
        self._connection = connection
        self._http = h11.Connection(h11.CLIENT)

    @classmethod
    async def request(
        cls,
        connection: ByteStream,
        method: str,
        host: str,
        target: str,
        headers: Headers,
        body: bytes = b"",
        *,
        upgrade: str = "",
    ) -> "Reply":
        """Send a request and wait for the headers of its reply. Raise ConnectionLost if none comes."""
        fields = [("host", host), *(each for each in headers if is_passed_on(each[0]))]
        fields += [("connection", "Upgrade"), ("upgrade", upgrade)] if upgrade else [("connection", "close")]
        if body or method in ("POST", "PUT", "PATCH"):
            fields.append(("content-length", str(len(body))))
        reply = cls(connection)
        try:
            encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in fields]
            head = h11.Request(method=method, target=target.encode("latin-1"), headers=encoded)
        except (h11.LocalProtocolError, UnicodeError) as error:
            raise ConnectionLost(f"the request cannot be written in HTTP/1.1: {error}") from None
        data = b"".join(reply._http.send(each) or b"" for each in (head, h11.Data(body), h11.EndOfMessage()))
        with suppress(*STREAM_ERRORS):  # The server may have answered without reading it all.
            await connection.send(data)
        await reply._read_head()
        return reply

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def error_text(self) -> str:
        """Return the start of the body, to quote in an error."""
        data = b""
        while len(data) < _LONGEST_ERROR and isinstance(event := await self._next_event(), h11.Data):
            data += event.data
        return data.decode(errors="replace").strip()

    async def pass_to(self, exchange: Exchange, more_headers: Headers = ()) -> None:
        """Send the reply to a client, as fast as that reads it. After 101, copy in both directions."""
        ended = asyncio.Event()  # A fault can end the exchange while the server is silent.
        exchange.when_ended(ended.set)
        await first_to_finish(self._copy_to(exchange, more_headers), ended.wait())

    async def _copy_to(self, exchange: Exchange, more_headers: Headers) -> None:
        headers = [*more_headers, *(each for each in self.headers if each[0] not in _HOP_BY_HOP)]
        if self.status == SWITCHING_PROTOCOLS:
            client = await switch(exchange, headers)
            await client.send(self._http.trailing_data[0])
            await splice(client, self._connection, half_close=False)
        else:
            exchange.start(self.status, [each for each in headers if each[0] != "upgrade"])
            try:
                async for data in self.body():
                    exchange.write(data)
                    await exchange.drained()
            except ConnectionLost:  # A clean end would hide that the body is incomplete.
                exchange.reset(ErrorCode.INTERNAL_ERROR)
        exchange.end()

    async def _read_head(self) -> None:
        while not self.status:
            event = await self._next_event()
            if not isinstance(event, h11.Response | h11.InformationalResponse):
                raise ConnectionLost("the server closed the connection")
            if event.status_code >= 200 or event.status_code == SWITCHING_PROTOCOLS:
                self.status = event.status_code
                self.headers = [(name.decode(), value.decode("latin-1")) for name, value in event.headers]

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                data = b""
                with suppress(anyio.EndOfStream):
                    data = await self._connection.receive()
                self._http.receive_data(data)
        except h11.RemoteProtocolError as error:
            closed = self._http.trailing_data[1]
            raise ConnectionLost(
                "the server closed the connection" if closed else f"bad HTTP: {error}"
            ) from None
        except STREAM_ERRORS:
            raise ConnectionLost("the connection broke") from None
        return event


def is_passed_on(name: str) -> bool:
    """Return whether a proxy copies a header of a request. The others describe one connection."""
    return not (name.startswith(":") or name in _HOP_BY_HOP or name in _SET_BY_SENDER)
