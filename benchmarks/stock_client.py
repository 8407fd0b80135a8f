"""HTTP/2 from the stock h2 library, so that a server is not measured by a client made for it.

Like Go's, it sends Huffman-coded, indexed headers, and grants large windows.
"""

import asyncio
import json
import ssl
from urllib.parse import urlsplit

from h2 import events
from h2.connection import H2Connection
from h2.settings import SettingCodes

JSON = "application/json"


class Connection(asyncio.Protocol):
    @classmethod
    async def dial(cls, credentials):
        url, tls = urlsplit(credentials.server), ssl.create_default_context(cadata=credentials.ca)
        tls.set_alpn_protocols(["h2"])
        loop = asyncio.get_running_loop()
        _, connection = await loop.create_connection(
            lambda: cls(credentials), url.hostname, url.port, ssl=tls
        )
        await connection._greeted.wait()
        return connection

    def __init__(self, credentials):
        self.lines = 0
        """The number of events that its watches have received."""
        self.on_lines = lambda: None
        self._h2, self._greeted = H2Connection(), asyncio.Event()
        self._replies, self._watches = {}, set()
        self._headers = [
            (":scheme", "https"),
            (":authority", urlsplit(credentials.server).netloc),
            ("authorization", f"Bearer {credentials.token}"),
            ("user-agent", "benchmark"),
        ]

    async def ask(self, method, path, body=None, **media_types):
        _, reply = self._send(method, path, b"" if body is None else json.dumps(body).encode(), **media_types)
        return await reply

    async def watch(self, path):
        """Return once the watch is established."""
        stream, reply = self._send("GET", path, b"")
        self._watches.add(stream)
        await reply

    def close(self):
        self._transport.abort()

    def _send(self, method, path, body, accept=JSON, content_type=JSON):
        stream = self._h2.get_next_available_stream_id()
        headers = [(":method", method), (":path", path), *self._headers, ("accept", accept)]
        self._h2.send_headers(stream, headers + [("content-type", content_type)] * bool(body), not body)
        if body:
            self._h2.send_data(stream, body, end_stream=True)
        self._transport.write(self._h2.data_to_send())
        reply = asyncio.get_running_loop().create_future()
        self._replies[stream] = reply, bytearray()
        return stream, reply

    def connection_made(self, transport):
        self._transport = transport
        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 4 << 20})
        self._h2.increment_flow_control_window(1 << 30)
        transport.write(self._h2.data_to_send())

    def connection_lost(self, error):
        for stream in list(self._replies):
            self._fail(stream, f"the connection was lost: {error}")

    def data_received(self, data):
        for event in self._h2.receive_data(data):
            match event:
                case events.RemoteSettingsChanged():
                    self._greeted.set()
                case events.ResponseReceived() if int(dict(event.headers)[b":status"]) >= 300:
                    self._fail(event.stream_id, event.headers)
                case events.ResponseReceived() if event.stream_id in self._watches:
                    self._replies.pop(event.stream_id)[0].set_result(None)
                case events.DataReceived():
                    self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                    if event.stream_id in self._replies:
                        self._replies[event.stream_id][1].extend(event.data)
                    else:
                        self.lines += event.data.count(b"\n")
                case events.StreamEnded() if event.stream_id in self._replies:
                    reply, body = self._replies.pop(event.stream_id)
                    reply.set_result(body)
                case events.StreamReset() if event.stream_id in self._replies:
                    self._fail(event.stream_id, event)
        self._transport.write(self._h2.data_to_send())
        self.on_lines()

    def _fail(self, stream, cause):
        self._replies.pop(stream)[0].set_exception(RuntimeError(f"stream {stream}: {cause}"))
