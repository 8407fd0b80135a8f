"""An HTTP/2 client on stock h2 that can break the rules, to test the server from outside."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes

from tests.waiting import eventually


class _Unruly(H2Connection):
    open_outbound_streams = 0  # Ignores the server's limit.

    def _receive_goaway_frame(self, frame):
        event = events.ConnectionTerminated()
        event.error_code = frame.error_code
        return [], [event]


class Peer:
    @classmethod
    async def connect(cls, endpoint, *, reading=True, crediting=True):
        peer = cls()
        peer.reader, peer.writer = await asyncio.open_connection(
            endpoint.host, endpoint.port, ssl=endpoint.tls
        )
        peer.h2 = _Unruly(H2Configuration(validate_outbound_headers=False))
        peer.h2.initiate_connection()
        peer.h2.increment_flow_control_window(1 << 30)
        peer.crediting = crediting
        peer.status, peer.bodies, peer.resets = {}, defaultdict(bytes), {}
        peer.ended, peer.goaway, peer.pongs = set(), None, 0
        peer.greeted = peer.closed = False
        peer.task = None
        if reading:
            peer.flush()
            peer.start_reading()
            await eventually(lambda: peer.greeted)
        return peer

    def start_reading(self):
        self.task = asyncio.create_task(self._read())

    async def aclose(self):
        self.writer.transport.abort()
        if self.task is not None:
            await self.task

    def flush(self):
        self.writer.write(self.h2.data_to_send())

    def open(self, path, method="GET", *, end=True, headers=()):
        stream = self.h2.get_next_available_stream_id()
        pseudo = [(":method", method), (":scheme", "https"), (":authority", "x"), (":path", path)]
        self.h2.send_headers(stream, [*(h for h in pseudo if h[1]), *headers], end_stream=end)
        self.flush()
        return stream

    def send(self, stream, data, *, end=False):
        self.h2.send_data(stream, data, end_stream=end)
        self.flush()

    def cancel(self, stream):
        self.h2.reset_stream(stream, ErrorCodes.CANCEL)
        self.flush()

    async def get(self, path="/ok"):
        stream = self.open(path)
        await eventually(lambda: stream in self.ended or stream in self.resets, step=0)
        return self.status.get(stream)

    async def _read(self):
        with suppress(OSError):
            while data := await self.reader.read(1 << 16):
                for event in self.h2.receive_data(data):
                    self._note(event)
                if not self.writer.is_closing():
                    self.flush()
        self.closed = True

    def _note(self, event):
        match event:
            case events.RemoteSettingsChanged():
                self.greeted = True
            case events.ResponseReceived():
                self.status[event.stream_id] = int(dict(event.headers)[b":status"])
            case events.DataReceived():
                self.bodies[event.stream_id] += event.data
                if self.crediting:
                    self.h2.acknowledge_received_data(len(event.data), event.stream_id)
            case events.StreamEnded():
                self.ended.add(event.stream_id)
            case events.StreamReset():
                self.resets[event.stream_id] = event.error_code
            case events.PingAckReceived():
                self.pongs += 1
            case events.ConnectionTerminated():
                self.goaway = event.error_code
