"""The frame and header readers, against the libraries whose loops they replace."""

from contextlib import suppress

import hpack
import pytest
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes
from hpack import huffman_table
from hypothesis import given, settings
from hypothesis import strategies as st

from kubejam_wire.framing import Framer
from kubejam_wire.header_blocks import read_block, write_block
from kubejam_wire.huffman import decode_huffman
from kubejam_wire.inbound import FRAME_HEAD

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
REQUEST = write_block([(":method", "POST"), (":path", "/"), ("content-length", "3")])

texts = st.sampled_from([b":path", b"accept", b"/", b"", b"x" * 200]) | st.binary(max_size=9)
header_lists = st.lists(st.tuples(texts, texts, st.booleans()), max_size=6)
frames = st.builds(
    lambda kind, flags, stream, body: FRAME_HEAD.pack(len(body) << 8 | kind, flags, stream) + body,
    st.sampled_from([0, 0, 1, 1, 1, *range(12)]),
    st.sampled_from([0, 1, 4, 4, 5, 5, 8, 0x0D, 0x24]),
    st.sampled_from([1, 1, 1, 3, 0, 2, 2**31 + 1]),
    st.sampled_from([REQUEST, b"abc", b"\0abc", b"\0\0\0\1", b"\x7f\xff\xff\xff"]) | st.binary(max_size=9),
)


@given(st.lists(st.tuples(header_lists, st.booleans(), st.sampled_from([4096, 4096, 64])), max_size=5))
def test_blocks_read_as_hpack_wrote_them(blocks):
    encoder, decoder = hpack.Encoder(), hpack.Decoder()
    for fields, huffman, table_size in blocks:
        if table_size != encoder.header_table_size:
            encoder.header_table_size = table_size
        assert read_block(decoder, encoder.encode(fields, huffman)) == [field[:2] for field in fields]


@given(st.lists(st.tuples(texts, texts), max_size=6))
def test_hpack_reads_blocks_as_they_were_written(fields):
    block = write_block((name.decode("latin-1"), value.decode("latin-1")) for name, value in fields)
    assert hpack.Decoder().decode(block, raw=True) == fields


@settings(max_examples=500)
@given(st.binary(max_size=12))
def test_any_bytes_are_read_or_refused_as_hpack_does(block):
    try:
        expected = hpack.Decoder().decode(block, raw=True)
    except (hpack.HPACKError, IndexError):
        with pytest.raises(ProtocolError):
            read_block(hpack.Decoder(), block)
    else:
        assert read_block(hpack.Decoder(), block) == expected


@settings(max_examples=500)
@given(st.binary(max_size=6), st.integers(0, 4))
def test_any_huffman_string_is_read_or_refused_as_hpack_does(start, ones):
    def outcome(decode):
        with suppress(hpack.HPACKError):
            return decode(start + b"\xff" * ones)

    assert outcome(decode_huffman) == outcome(huffman_table.decode_huffman)


def answer(pieces):
    outbox = bytearray()
    limits = {SettingCodes.MAX_HEADER_LIST_SIZE: 1000}
    framer = Framer(outbox, client_side=False, settings=limits, connection_window=1 << 20)
    try:
        return [repr(event) for piece in pieces for event in framer.receive_data(piece)], outbox
    except ProtocolError:
        return "refused", outbox


@settings(max_examples=300)
@given(st.lists(frames, max_size=5), st.integers(1, 40))
def test_any_frames_get_the_same_answer_however_they_are_cut(sent, size):
    data = PREFACE + b"".join(sent)
    assert answer([data]) == answer([data[at : at + size] for at in range(0, len(data), size)])


def test_a_header_bomb_gives_no_fields():
    block = hpack.Encoder().encode([("a", "x" * 500)] * 100)
    assert answer([PREFACE + FRAME_HEAD.pack(len(block) << 8 | 1, 4, 1) + block])[0] == [
        "<RequestReceived stream_id:1, headers:[]>"
    ]
