"""The server's side of SPDY/3.1, as far as Kubernetes uses it for exec and port-forward.

No maintained Python library speaks SPDY. Kubernetes' dialect has no flow control, only the client
opens streams, and the headers of a stream say what it is for.
"""

import asyncio
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

from kubejam_wire.server.exchange import Exchange
from kubejam_wire.streaming.channel import Channel
from kubejam_wire.streaming.spdy_dictionary import DICTIONARY
from kubejam_wire.streaming.upgrade import UpgradeRefused, header_items, switch

SPDY = "spdy/3.1"

_HEAD = struct.Struct(">II")
"""A control frame starts with `_CONTROL | type`, and a data frame with its stream id. Both go on with
`flags << 24 | length`."""
_CONTROL = 0x8003_0000
_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING, _HEADERS = (_CONTROL | kind for kind in (1, 2, 3, 6, 8))
_FIN = 0x1
_REFUSED_STREAM = 3
_MAX_STREAMS = 2000
_MAX_HEADER_BYTES = 64 << 10
_VERSION_HEADER = "x-stream-protocol-version"


async def accept_spdy(exchange: Exchange, protocol: str) -> Channel:
    """Answer an upgrade to SPDY, if the client offers `protocol` on top of it."""
    if protocol not in (offered := header_items(exchange, _VERSION_HEADER)):
        problem = f"client supports [{' '.join(offered)}], server accepts [{protocol}]"
        raise UpgradeRefused(403, f"unable to upgrade: unable to negotiate protocol: {problem}")
    return await switch(exchange, (("upgrade", SPDY.upper()), (_VERSION_HEADER, protocol)))


class SpdyStream(Channel):
    def __init__(self, session: "SpdySession", stream_id: int, headers: dict[str, str]) -> None:
        super().__init__(partial(session.put, stream_id, 0), partial(session.put, stream_id, _FIN, b""))
        self.headers = headers
        self.was_reset = asyncio.Event()
        self._forget = partial(session.streams.pop, stream_id, None)

    async def aclose(self) -> None:
        self._forget()
        await super().aclose()


class SpdySession:
    def __init__(self, connection: ByteStream, on_stream: Callable[[SpdyStream], None]) -> None:
        self.streams: dict[int, SpdyStream] = {}
        self._connection = connection
        self._on_stream = on_stream
        self._one_writer = asyncio.Lock()
        self._inflate = zlib.decompressobj(zdict=DICTIONARY)
        self._deflate = zlib.compressobj(zdict=DICTIONARY)

    async def run(self) -> None:
        """Read frames until the client closes the connection or breaks the protocol."""
        incoming = BufferedByteReceiveStream(self._connection)
        with suppress(anyio.IncompleteRead, zlib.error, struct.error):
            while True:
                kind, rest = _HEAD.unpack(await incoming.receive_exactly(_HEAD.size))
                await self._handle(kind, rest >> 24, await incoming.receive_exactly(rest & 0xFF_FFFF))

    async def put(self, kind: int, flags: int, payload: bytes) -> None:
        async with self._one_writer:
            await self._connection.send(_HEAD.pack(kind, flags << 24 | len(payload)) + payload)

    async def _handle(self, kind: int, flags: int, payload: bytes) -> None:
        if stream := self.streams.get(kind):
            await stream.feed(payload)
        elif kind == _SYN_STREAM:
            stream = await self._open(payload[:4], self._read_headers(payload[10:]))
        elif kind == _RST_STREAM and (stream := self.streams.pop(int.from_bytes(payload[:4]), None)):
            stream.feed_eof()
            stream.was_reset.set()
        elif kind == _PING:
            await self.put(_PING, 0, payload)
        elif kind == _HEADERS:  # They mean nothing here, but later blocks are compressed against them.
            self._read_headers(payload[4:])
        if stream and flags & _FIN:
            stream.feed_eof()

    async def _open(self, id_bytes: bytes, headers: dict[str, str]) -> SpdyStream | None:
        stream_id = int.from_bytes(id_bytes)
        if stream_id in self.streams or stream_id >> 31 or len(self.streams) >= _MAX_STREAMS:
            await self.put(_RST_STREAM, 0, id_bytes + _REFUSED_STREAM.to_bytes(4))
            return None
        no_headers = self._deflate.compress(bytes(4)) + self._deflate.flush(zlib.Z_SYNC_FLUSH)
        await self.put(_SYN_REPLY, 0, id_bytes + no_headers)
        stream = self.streams[stream_id] = SpdyStream(self, stream_id, headers)
        self._on_stream(stream)
        return stream

    def _read_headers(self, compressed: bytes) -> dict[str, str]:
        """A block is a count of pairs, and then each name and each value behind its length."""
        block = self._inflate.decompress(compressed, _MAX_HEADER_BYTES)
        if self._inflate.unconsumed_tail:
            raise zlib.error("the header block is too large")
        texts = []
        position = 4
        while position < len(block):
            (size,) = struct.unpack_from(">I", block, position)
            position += 4 + size
            texts.append(block[position - size : position].decode("latin-1"))
        return dict(zip(texts[::2], texts[1::2], strict=False))
