"""hypercorn's HTTP/1.1 layer, serving exchanges. Every Python Kubernetes client speaks it."""

from __future__ import annotations

import time
from http.client import responses
from typing import TYPE_CHECKING, Any, cast

import h11
from hypercorn.protocol.events import Body, EndBody, Event
from hypercorn.protocol.h11 import H11Protocol

from kubejam_wire.framing import Buffer, ErrorCode, Headers
from kubejam_wire.server.exchange import Exchange, header_map

if TYPE_CHECKING:
    from kubejam_wire.server.link import Link


class Http1(H11Protocol):
    version = "HTTP/1.1"
    max_streams = 1
    connection: h11.Connection

    def __init__(self, link: Link) -> None:
        unused = cast(Any, None)
        super().__init__(
            unused, link.config, link.context, unused, unused, True, None, None, link.protocol_send
        )
        self.link = link
        self.going_away = False
        self.exchanges: dict[int, Http1Exchange] = {}

    def go_away(self) -> None:
        """Close once the running request, if any, has been answered."""
        self.going_away = True
        self.link.tasks.spawn(self.context.terminated.set())
        if not self.exchanges:
            self.link.close()

    def abandon_all(self) -> None:
        while self.exchanges:
            self.exchanges.popitem()[1].abandon()

    def put(self, event: h11.Event) -> None:
        self.link.outbox += self.connection.send(event) or b""

    def release(self) -> None:
        self.exchanges.clear()
        self.link.last_active = time.monotonic()
        self.link.tasks.spawn(self._maybe_recycle())

    async def _check_protocol(self, event: h11.Request) -> None:
        """ALPN has settled the protocol: there is no upgrade to HTTP/2."""

    async def _create_stream(self, request: h11.Request) -> None:
        headers = header_map(request.headers)
        method, target = request.method.decode("latin-1"), request.target.decode("latin-1")
        exchange = self.exchanges[0] = Http1Exchange(self, method, target, headers)
        self.stream = cast(Any, exchange)
        self.link.dispatch(exchange)


class Http1Exchange(Exchange):
    __slots__ = ("_http",)

    def __init__(self, http: Http1, method: str, target: str, headers: dict[str, str]) -> None:
        super().__init__(http.link, 0, method, target, headers)
        self._http = http

    async def handle(self, event: Event) -> None:
        """What hypercorn calls on its streams."""
        if isinstance(event, Body):
            self.receive(bytes(event.data))
        elif isinstance(event, EndBody):
            self.receive_end()

    def _send_headers(self, status: int, headers: Headers) -> None:
        reason = responses.get(status, "")
        if self._http.going_away:
            headers = (*headers, ("connection", "close"))
        self._http.put(h11.Response(status_code=status, reason=reason, headers=list(headers)))

    def _send_data(self, data: Buffer, last: bool) -> int:
        if data:
            self._http.put(h11.Data(data=bytes(data)))
        if last:
            self._http.put(h11.EndOfMessage())
        return len(data)

    def _send_reset(self, code: ErrorCode) -> None:
        self.link.close()

    def _release(self) -> None:
        self._http.release()
