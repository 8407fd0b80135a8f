"""Exchanges over HTTP/2, with the stream limit, the resets and the GOAWAY of Go's server."""

from collections.abc import Callable

from h2 import events
from h2.settings import SettingCodes

from kubejam_base import realtime
from kubejam_wire.framing import Buffer, ErrorCode, Framer, Headers
from kubejam_wire.header_blocks import TOO_LARGE
from kubejam_wire.server.connection import Connection
from kubejam_wire.server.exchange import Exchange, header_map
from kubejam_wire.server.hypercorn_adapter import HypercornHttp2

# These are the sizes that kube-apiserver advertises.
_STREAM_WINDOW = 256 << 10
_FRAME_SIZE = 256 << 10
_CONNECTION_WINDOW = 100 * _STREAM_WINDOW
_HEADERS_TOO_LARGE = ((":status", "431"), ("content-length", "0"))


class Http2(HypercornHttp2):
    version = "HTTP/2"
    connection: Framer

    def __init__(self, link: Connection[Exchange], dispatch: Callable[[Exchange], None]) -> None:
        super().__init__(link)
        self.link = link
        self.max_streams = link.limits.max_streams
        self.exchanges: dict[int, Http2Exchange] = {}
        self.connection = Framer(
            link.outbox,
            client_side=False,
            settings={
                SettingCodes.MAX_CONCURRENT_STREAMS: link.limits.max_streams,
                SettingCodes.MAX_HEADER_LIST_SIZE: link.limits.max_header_bytes,
                SettingCodes.INITIAL_WINDOW_SIZE: _STREAM_WINDOW,
                SettingCodes.MAX_FRAME_SIZE: _FRAME_SIZE,
            },
            connection_window=_CONNECTION_WINDOW,
        )
        self._dispatch = dispatch
        self._limits: dict[object, int] = {}
        self._unacknowledged_settings = 1
        self._going_away = False

    def go_away(self, code: ErrorCode = ErrorCode.NO_ERROR, refusing_from: int | None = None) -> None:
        """Send GOAWAY, drop the streams from id `refusing_from` on, and close once the rest have ended."""
        if not self._going_away:
            self._going_away = True
            last = self.connection.highest_inbound_stream_id
            if refusing_from is not None:
                last = max(0, refusing_from - 2)
            self.connection.put_goaway(last, code)
            self.link.flush_soon()
            for exchange in [each for stream_id, each in self.exchanges.items() if stream_id > last]:
                exchange.abandon("reset")
                self.release(exchange.stream_id)
            self._close_if_drained()

    def limit_streams(self, key: object, limit: int | None) -> None:
        """Advertise a stream limit under a key, or take it back with None. The latest limit applies."""
        self._limits.pop(key, None)
        if limit is not None:
            self._limits[key] = limit
        limit = next(reversed(self._limits.values()), self.link.limits.max_streams)
        if limit != self.max_streams and not self.link.closing:
            self.max_streams = limit
            self._unacknowledged_settings += 1
            self.connection.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: limit})
            self.link.flush_soon()

    def withdraw(self, key: object) -> None:
        self.limit_streams(key, None)

    def abandon_all(self) -> None:
        self.closed = True
        while self.exchanges:
            self.exchanges.popitem()[1].abandon()

    def release(self, stream_id: int) -> "Http2Exchange | None":
        self.connection.forget(stream_id)
        exchange = self.exchanges.pop(stream_id, None)
        if not self.exchanges:
            self.link.last_active = realtime.monotonic()
            self._close_if_drained()
        return exchange

    def _close_if_drained(self) -> None:
        if self._going_away and not self.exchanges and not self.closed:
            self.link.close()

    def on_events(self, received: list[events.Event]) -> None:
        for event in received:
            if self.closed:
                return
            if isinstance(event, events.RequestReceived):
                self._accept(event)
            elif isinstance(event, events.StreamEnded):
                if exchange := self.exchanges.get(event.stream_id):
                    exchange.receive_end()
            elif isinstance(event, events.DataReceived):
                if exchange := self.exchanges.get(event.stream_id):
                    self.connection.credit_stream(event.stream_id, event.flow_controlled_length)
                    exchange.receive(event.data)
            elif isinstance(event, events.StreamReset):
                if exchange := self.release(event.stream_id):
                    exchange.abandon("cancelled")
            elif isinstance(event, events.WindowUpdated):
                if not event.stream_id or event.stream_id in self.exchanges:
                    self.link.resume(self.exchanges.get(event.stream_id))
            elif isinstance(event, events.RemoteSettingsChanged):
                self.link.resume()
            elif isinstance(event, events.SettingsAcknowledged):
                self._unacknowledged_settings -= 1
            elif isinstance(event, events.ConnectionTerminated):
                self.go_away()
        if self.link.outbox:
            self.link.flush_soon()

    def _accept(self, event: events.RequestReceived) -> None:
        headers = header_map(event.headers)
        method = headers.get(":method")
        target = headers.get(":path")
        if self._going_away:
            self.connection.put_reset(event.stream_id, ErrorCode.REFUSED_STREAM)
        elif len(self.exchanges) >= self.max_streams:
            # As in Go, a client that cannot have seen the limit yet is invited to retry.
            knew = self._unacknowledged_settings <= 0
            code = ErrorCode.PROTOCOL_ERROR if knew else ErrorCode.REFUSED_STREAM
            self.connection.put_reset(event.stream_id, code)
        elif event.headers is TOO_LARGE:
            self.connection.put_headers(event.stream_id, _HEADERS_TOO_LARGE, end=True)
            self.connection.forget(event.stream_id)
        elif not method or not target:
            self.connection.put_reset(event.stream_id, ErrorCode.PROTOCOL_ERROR)
        else:
            exchange = Http2Exchange(self, event.stream_id, method, target, headers)
            self.exchanges[event.stream_id] = exchange
            self._dispatch(exchange)


class Http2Exchange(Exchange):
    __slots__ = ("_http", "_on_data", "_trailers")

    def __init__(
        self, http: Http2, stream_id: int, method: str, target: str, headers: dict[str, str]
    ) -> None:
        super().__init__(http.link, stream_id, method, target, headers)
        self._http = http
        self._on_data: Callable[[bytes], None] | None = None
        self._trailers: Headers = ()

    def follow(self, on_data: Callable[[bytes], None]) -> None:
        """Pass the request's body to a callback as it arrives, with no limit on its length."""
        early = self._body
        self._body = None
        self._on_data = on_data
        if self._received > self.link.limits.max_body:
            self.reset(ErrorCode.ENHANCE_YOUR_CALM)
        elif early:
            on_data(b"".join(early))

    def end_with_trailers(self, trailers: Headers, data: bytes = b"") -> None:
        if not self.ended:
            self._trailers = trailers
            self.end(data)

    def write(self, data: bytes) -> None:
        """This runs for every event and every watcher, so the usual case skips the queue's bookkeeping."""
        link = self.link
        is_clear = self._pending is None and self.gate is None and not self.ended and self.method != "HEAD"
        if is_clear and link.writable and self._http.connection.put_frame(self.stream_id, data):
            link.flush_soon()
        else:
            super().write(data)

    def receive(self, data: bytes) -> None:
        if self._on_data is None:
            super().receive(data)
        elif not self.ended:
            self._on_data(data)

    def _send_headers(self, status: int, headers: Headers) -> None:
        fields = ((":status", str(status)), *headers)
        self._http.connection.put_headers(self.stream_id, fields, end=False)

    def _send_body(self, data: Buffer, last: bool) -> int:
        framer = self._http.connection
        if not last or not self._trailers:
            return framer.put_data(self.stream_id, data, end=last)
        sent = framer.put_data(self.stream_id, data, end=False) if data else 0
        if sent == len(data):
            framer.put_headers(self.stream_id, self._trailers, end=True)
        return sent

    def _send_reset(self, code: ErrorCode) -> None:
        self._http.connection.put_reset(self.stream_id, code)
        self.link.flush_soon()
        self._release()

    def _release(self) -> None:
        self._http.release(self.stream_id)
