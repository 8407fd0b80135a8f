"""One HTTP/2 client connection: a reader task, a writer task, and any number of streams."""

import asyncio
from typing import Protocol

import anyio
import msgspec
from anyio.abc import ByteStream
from anyio.streams.tls import TLSAttribute
from h2 import events
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes

from kubejam_base import realtime
from kubejam_base.tasks import Tasks
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.client.errors import (
    ConnectionLost,
    GoneAway,
    LostAfterGoaway,
    PingUnanswered,
    StreamReset,
    TransportError,
)
from kubejam_wire.client.stream import Stream
from kubejam_wire.framing import ErrorCode, Framer

# These are the values of Go's client.
STREAM_WINDOW = 4 << 20
_CONNECTION_WINDOW = 1 << 30
_MAX_HEADER_BYTES = 10 << 20
_LIMIT_IF_UNSTATED = 1000

_LAST_STREAM_ID = 2**31 - 1
_SOCKET_ERRORS = (OSError, anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)


class HealthCheck(msgspec.Struct, frozen=True):
    """A connection sends a PING after `idle` silent seconds, and closes after `timeout` more."""

    idle: float
    timeout: float


class Owner(Protocol):
    def changed(self, connection: "Connection") -> None:
        """Called when a stream ends, the stream limit changes, or the connection drains or closes."""

    def retry(self, stream: Stream, error: TransportError) -> None:
        """Called when the server has said that it did not handle this request."""


class Connection:
    def __init__(
        self,
        socket: ByteStream,
        endpoint: Endpoint,
        owner: Owner,
        tasks: Tasks,
        health_check: HealthCheck | None,
        stream_window: int = STREAM_WINDOW,
    ) -> None:
        self.streams: dict[int, Stream] = {}
        self.limit = 0
        self.draining = False
        self.closed = False
        self.got_goaway = False
        self.greeted = asyncio.Event()
        """This is set once the server's SETTINGS have come, or the connection has closed without them."""
        self.tls = socket.extra(TLSAttribute.ssl_object).context if endpoint.tls else None
        self._socket = socket
        self._origin = ((":scheme", "https" if endpoint.tls else "http"), (":authority", endpoint.authority))
        self._owner = owner
        self._outbox = bytearray()
        self._framer = Framer(
            self._outbox,
            client_side=True,
            settings={
                SettingCodes.ENABLE_PUSH: 0,
                SettingCodes.INITIAL_WINDOW_SIZE: stream_window,
                SettingCodes.MAX_HEADER_LIST_SIZE: _MAX_HEADER_BYTES,
            },
            connection_window=_CONNECTION_WINDOW,
        )
        self._unsent: dict[int, memoryview] = {}
        self._has_output = asyncio.Event()
        self._last_frame = realtime.monotonic()
        self._io = [tasks.spawn(self._read()), tasks.spawn(self._write())]
        if health_check is not None:
            self._io.append(tasks.spawn(self._check_health(health_check)))

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ", draining" if self.draining else ""
        return f"<Connection {len(self.streams)}/{self.limit} streams{state}>"

    def send(self, stream: Stream) -> None:
        """Send a stream's request. The caller must have checked that the connection has room for it."""
        request = stream.request
        stream.holder = self
        stream.id = self._framer.open_stream(request.method)
        self.streams[stream.id] = stream
        headers = [(":method", request.method), *self._origin, (":path", request.target)]
        headers += request.headers
        if request.body and not request.endless:
            headers.append(("content-length", str(len(request.body))))
        self._framer.put_headers(stream.id, headers, end=not (request.body or request.endless))
        if request.body:
            self._send_body(stream.id, memoryview(request.body))
        self.draining |= stream.id == _LAST_STREAM_ID
        self._has_output.set()

    def write(self, stream: Stream, data: bytes) -> None:
        self._send_body(stream.id, memoryview(b"".join((self._unsent.pop(stream.id, b""), data))))
        self._has_output.set()

    def withdraw(self, stream: Stream) -> None:
        self._framer.put_reset(stream.id, ErrorCode.CANCEL)
        self._has_output.set()
        self._release(stream.id)
        self._close_if_drained()

    def consumed(self, stream: Stream, size: int) -> None:
        self._framer.credit_stream(stream.id, size)
        if self._outbox:
            self._has_output.set()

    def drain(self) -> None:
        """Take no more requests, and close once the open ones have ended."""
        if not self.draining:
            self.draining = True
            self._close_if_drained()

    def close(self, reason: str, lost: type[ConnectionLost] | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        self.draining = True
        self.greeted.set()
        for task in self._io:
            task.cancel()
        self._owner.changed(self)
        lost = lost or (LostAfterGoaway if self.got_goaway else ConnectionLost)
        while self.streams:
            self.streams.popitem()[1].finish(lost(reason))

    async def _read(self) -> None:
        reason = "the connection closed"
        try:
            while not self.closed:
                data = await self._socket.receive()
                self._last_frame = realtime.monotonic()
                for event in self._framer.receive_data(data):
                    self._handle(event)
                if self._outbox:
                    self._has_output.set()
        except _SOCKET_ERRORS:
            reason = "the server closed the connection"
        except ProtocolError as error:
            reason = f"the server broke the HTTP/2 protocol: {error}"
        finally:
            await anyio.aclose_forcefully(self._socket)
            self.close(reason)

    async def _write(self) -> None:
        try:
            while True:
                while self._outbox:
                    data = bytes(self._outbox)
                    self._outbox.clear()
                    await self._socket.send(data)
                self._has_output.clear()
                await self._has_output.wait()
        except _SOCKET_ERRORS:
            self.close("the server closed the connection")

    async def _check_health(self, check: HealthCheck) -> None:
        while True:
            heard = self._last_frame
            await asyncio.sleep(heard + check.idle - realtime.monotonic())
            if self._last_frame == heard:
                self._framer.ping(bytes(8))
                self._has_output.set()
                await asyncio.sleep(check.timeout)
                if self._last_frame == heard:
                    self.close("the server did not answer a health-check PING", PingUnanswered)

    def _handle(self, event: events.Event) -> None:
        if isinstance(event, events.DataReceived):
            if padding := event.flow_controlled_length - len(event.data):
                self._framer.credit_stream(event.stream_id, padding)
            if stream := self.streams.get(event.stream_id):
                stream.deliver(event.data)
        elif isinstance(event, events.ResponseReceived):
            self._on_response(event)
        elif isinstance(event, events.StreamEnded):
            stream = self.streams.get(event.stream_id)
            if stream and (stream.request.endless or stream.id in self._unsent):  # The rest is not wanted.
                self._framer.put_reset(stream.id, ErrorCode.CANCEL)
            self._end(event.stream_id, None)
        elif isinstance(event, events.TrailersReceived):
            if stream := self.streams.get(event.stream_id):
                stream.trailers = event.headers
        elif isinstance(event, events.StreamReset):
            code = int(event.error_code)
            self._end(event.stream_id, StreamReset(code), retry=code == ErrorCode.REFUSED_STREAM)
        elif isinstance(event, events.WindowUpdated):
            self._send_bodies()
        elif isinstance(event, events.RemoteSettingsChanged):
            settings = self._framer.remote_settings
            self.limit = settings.get(SettingCodes.MAX_CONCURRENT_STREAMS, _LIMIT_IF_UNSTATED)
            self.greeted.set()
            self._send_bodies()
            self._close_if_drained()
        elif isinstance(event, events.ConnectionTerminated):
            self.draining = True
            self.got_goaway = True
            for stream_id in [i for i in self.streams if i > (event.last_stream_id or 0)]:
                self._end(stream_id, GoneAway("the server sent GOAWAY"), retry=True)
            self._close_if_drained()

    def _on_response(self, event: events.ResponseReceived) -> None:
        if stream := self.streams.get(event.stream_id):
            name, status = event.headers[0] if event.headers else (b"", b"")
            if name == b":status" and len(status) == 3 and status.isdigit():
                stream.deliver_headers(int(status), event.headers[1:])
            else:
                self._framer.put_reset(stream.id, ErrorCode.PROTOCOL_ERROR)
                self._end(stream.id, StreamReset(ErrorCode.PROTOCOL_ERROR))

    def _send_bodies(self) -> None:
        for stream_id in list(self._unsent):
            self._send_body(stream_id, self._unsent.pop(stream_id))

    def _send_body(self, stream_id: int, body: memoryview) -> None:
        sent = self._framer.put_data(stream_id, body, end=not self.streams[stream_id].request.endless)
        if sent < len(body):
            self._unsent[stream_id] = body[sent:]

    def _end(self, stream_id: int, error: TransportError | None, *, retry: bool = False) -> None:
        if stream := self._release(stream_id):
            if error is not None and retry and not stream.status and not stream.request.endless:
                self._owner.retry(stream, error)
            else:
                stream.finish(error)
            self._close_if_drained()

    def _release(self, stream_id: int) -> Stream | None:
        self._framer.forget(stream_id)
        self._unsent.pop(stream_id, None)
        return self.streams.pop(stream_id, None)

    def _close_if_drained(self) -> None:
        if self.draining and not self.streams:
            self.close("the connection has drained")
        else:
            self._owner.changed(self)
