"""Exchanges over HTTP/1.1, which the Python Kubernetes clients speak, and which upgrades start from."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Protocol

import h11

from kubejam_base import realtime
from kubejam_wire.framing import Buffer, ErrorCode, Headers
from kubejam_wire.server.connection import Connection
from kubejam_wire.server.exchange import Exchange, header_map
from kubejam_wire.server.hypercorn_adapter import HypercornHttp1

SWITCHING_PROTOCOLS = 101

_REASONS = {status.value: status.phrase for status in HTTPStatus}


class UpgradeEncoder(Protocol):
    """Turns an ordinary response into a 101 response, and its body into the new protocol."""

    def head(self, status: int, headers: Headers) -> tuple[int, Headers]: ...

    def body(self, data: Buffer, last: bool) -> bytes: ...


class Http1(HypercornHttp1):
    version = "HTTP/1.1"
    max_streams = 1

    def __init__(self, link: Connection[Exchange], dispatch: Callable[[Exchange], None]) -> None:
        super().__init__(link)
        self.link = link
        self.going_away = False
        self.exchanges: dict[int, Http1Exchange] = {}
        self._dispatch = dispatch

    def go_away(self) -> None:
        """Close the connection once the running request, if there is one, has been answered."""
        self.going_away = True
        self.link.tasks.spawn(self.disable_keep_alive())
        if not self.exchanges:
            self.link.close()

    def abandon_all(self) -> None:
        while self.exchanges:
            self.exchanges.popitem()[1].abandon()

    def withdraw(self, key: object) -> None:
        """Do nothing, because HTTP/1.1 has no setting that a caller could have changed."""

    def put(self, event: h11.Event) -> None:
        self.link.outbox += self.encode(event)

    def release(self) -> None:
        self.exchanges.clear()
        self.link.last_active = realtime.monotonic()
        self.link.tasks.spawn(self.finish_request())

    def on_request(self, request: h11.Request) -> "Http1Exchange":
        method = request.method.decode("latin-1")
        target = request.target.decode("latin-1")
        exchange = self.exchanges[0] = Http1Exchange(self, method, target, header_map(request.headers))
        self._dispatch(exchange)
        return exchange


class Http1Exchange(Exchange):
    """After a 101 response, writes go to the socket as they are, and ending closes the connection."""

    __slots__ = ("_http", "_upgraded", "on_upgraded_data", "upgrade_encoder")

    def __init__(self, http: Http1, method: str, target: str, headers: dict[str, str]) -> None:
        super().__init__(http.link, 0, method, target, headers)
        self.on_upgraded_data: Callable[[bytes], Awaitable[None]] | None = None
        """Takes what the client sends after a 101 response. The socket is not read while it waits."""
        self.upgrade_encoder: UpgradeEncoder | None = None
        self._http = http
        self._upgraded = False

    async def receive_upgraded(self, data: bytes) -> None:
        if self.on_upgraded_data is not None and not self.ended:
            await self.on_upgraded_data(data)

    def _send_headers(self, status: int, headers: Headers) -> None:
        http = self._http
        if self.upgrade_encoder is not None:
            status, headers = self.upgrade_encoder.head(status, headers)
        reason = _REASONS.get(status, "")
        if status == SWITCHING_PROTOCOLS:
            http.put(h11.InformationalResponse(status_code=status, reason=reason, headers=list(headers)))
            http.stop_parsing()
            self._upgraded = True
            self.link.tasks.spawn(http.resume_reading())
            return
        if http.going_away:
            headers = (*headers, ("connection", "close"))
        http.put(h11.Response(status_code=status, reason=reason, headers=list(headers)))

    def _send_body(self, data: Buffer, last: bool) -> int:
        if self._upgraded:
            self.link.outbox += self.upgrade_encoder.body(data, last) if self.upgrade_encoder else data
            return len(data)
        if data:
            self._http.put(h11.Data(data=bytes(data)))
        if last:
            self._http.put(h11.EndOfMessage())
        return len(data)

    def _send_reset(self, code: ErrorCode) -> None:
        self.link.close()

    def _release(self) -> None:
        self._http.release()
