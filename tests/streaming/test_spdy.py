"""The SPDY reader on hand-made frames. tests/interop/test_streaming.py checks it against kubectl."""

import struct
import zlib

from hypothesis import given
from hypothesis import strategies as st

from kubejam_wire.streaming.channel import Channel
from kubejam_wire.streaming.spdy import SpdySession
from kubejam_wire.streaming.spdy_dictionary import DICTIONARY

SYN_STREAM, RST_STREAM, PING = 0x80030001, 0x80030003, 0x80030006


def frame(kind, payload, flags=0):
    return struct.pack(">II", kind, flags << 24 | len(payload)) + payload


def opening(stream_id, block):
    deflate = zlib.compressobj(zdict=DICTIONARY)
    return frame(
        SYN_STREAM,
        stream_id.to_bytes(4) + bytes(6) + deflate.compress(block) + deflate.flush(zlib.Z_SYNC_FLUSH),
    )


OPEN = opening(1, b"\0\0\0\1\0\0\0\4port\0\0\0\00280")


async def read(data):
    """Return the streams that the bytes open, and what the session sends."""
    streams, sent = [], bytearray()

    async def send(piece):
        sent.extend(piece)

    def on_stream(stream):
        stream.buffer_size = len(data)
        streams.append(stream)

    connection = Channel(send)
    connection.buffer_size = len(data)
    await connection.feed(data)
    connection.feed_eof()
    await SpdySession(connection, on_stream).run()
    return streams, sent


def test_the_dictionary_has_the_checksum_that_clients_send():
    assert zlib.adler32(DICTIONARY) == 0xE3C6A7C2


async def test_a_stream_gets_its_headers_and_data_and_a_ping_is_echoed():
    ping = frame(PING, b"\0\0\0\1")
    (stream,), sent = await read(OPEN + frame(3, b"stray") + frame(1, b"a") + frame(1, b"b", flags=1) + ping)
    assert (stream.headers, [data async for data in stream]) == ({"port": "80"}, [b"a", b"b"])
    assert sent.startswith(b"\x80\3\0\2") and sent.endswith(ping)


async def test_a_header_bomb_ends_the_session():
    assert await read(opening(1, bytes(1 << 20)) + frame(PING, bytes(4))) == ([], b"")


@given(
    st.lists(
        st.builds(
            frame, st.sampled_from([0, 1, SYN_STREAM, RST_STREAM, PING, PING + 2]), st.binary(max_size=16)
        )
    )
)
async def test_no_frames_make_the_reader_raise(frames):
    streams, _ = await read(OPEN + b"".join(frames))
    assert streams[0].headers == {"port": "80"}
