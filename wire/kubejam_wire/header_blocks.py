"""Writes and reads HPACK header blocks, with hpack's table and integer coding.

hpack's own `encode` and `decode` are not used, because with them the server needs 63% more
instructions for a GET, 54% more to open a watch and 27% more for a create. Its `decode` also ends
the connection at an oversized header list, where Go answers 431. Fields are written as plain
literals, so that their bytes can be cached. `tests/wire/test_inbound.py` checks both directions
against hpack with generated input.
"""

from collections.abc import Iterable
from functools import lru_cache

from h2.exceptions import DenialOfServiceError, ProtocolError
from hpack import Decoder, HPACKError

from kubejam_wire.hpack_adapter import decode_integer, encode_integer, table_of
from kubejam_wire.huffman import decode_huffman

Headers = Iterable[tuple[str, str]]
Fields = list[tuple[bytes, bytes]]

TOO_LARGE: Fields = []

_INDEXED = 0x80
_ADDS_TO_TABLE = 0x40
_RESIZES_TABLE = 0x20
_HUFFMAN = 0x80
_FIELD_OVERHEAD = 32
_LONGEST_INTEGER = 6
_NEVER_INDEXED = 0x10
_LONGEST_TOKEN = 2048
_SHORT = 0x7F
"""A length below this is written as one byte."""

_decode_token = lru_cache(maxsize=64)(decode_huffman)
"""h2's clients never index `authorization`, so they send their whole token with each request."""


def write_block(headers: Headers) -> bytes:
    return b"".join(map(_literal, headers))


def read_block(decoder: Decoder, block: bytes) -> Fields:
    """Return a block's fields, or `TOO_LARGE`. Even then all of it is read, to keep the table right."""
    if len(block) > 2 * decoder.max_header_list_size:
        raise DenialOfServiceError(f"a header block of {len(block)} bytes")
    try:
        if block and block[0] & 0xE0 == _RESIZES_TABLE:
            return [(name, value) for name, value in decoder.decode(block, raw=True)]
        return _read_fields(decoder, block)
    except (HPACKError, IndexError) as error:
        raise ProtocolError(f"Error decoding header block: {error}") from error


@lru_cache(maxsize=512)
def _literal(field: tuple[str, str]) -> bytes:
    name = field[0].encode("latin-1")
    value = field[1].encode("latin-1")
    if len(name) < _SHORT and len(value) < _SHORT:
        return b"\0%c%s%c%s" % (len(name), name, len(value), value)
    return b"".join((b"\0", encode_integer(len(name), 7), name, encode_integer(len(value), 7), value))


def _read_fields(decoder: Decoder, block: bytes) -> Fields:
    table = table_of(decoder)
    room = decoder.max_header_list_size
    fields = []
    position = 0
    end = len(block)
    while position < end:
        first = block[position]
        if _INDEXED <= first < 0xFF:
            name, value = table.get_by_index(first - _INDEXED)
            position += 1
        elif first == 0xFF:
            index, position = _read_integer(block, position, 7)
            name, value = table.get_by_index(index)
        elif first & 0xE0 == _RESIZES_TABLE:
            raise HPACKError("the table is resized in the middle of a block")
        else:
            bits = 6 if first & _ADDS_TO_TABLE else 4
            index, position = _read_integer(block, position, bits) if first else (0, position + 1)
            name, position = (
                (table.get_by_index(index)[0], position) if index else _read_text(block, position)
            )
            value, position = _read_text(block, position, first & 0xF0 == _NEVER_INDEXED)
            if first & _ADDS_TO_TABLE:
                table.add(name, value)
        if (room := room - len(name) - len(value) - _FIELD_OVERHEAD) >= 0:
            fields.append((name, value))
    return fields if room >= 0 else TOO_LARGE


def _read_integer(block: bytes, position: int, bits: int) -> tuple[int, int]:
    mask = (1 << bits) - 1
    if (value := block[position] & mask) < mask:
        return value, position + 1
    if (rest := block[position + 1]) < 0x80:
        return mask + rest, position + 2
    value, size = decode_integer(block[position : position + _LONGEST_INTEGER], bits)
    return value, position + size


def _read_text(block: bytes, position: int, is_secret: bool = False) -> tuple[bytes, int]:
    first = block[position]
    size, start = (first, position + 1) if first < _SHORT else _read_integer(block, position, 7)
    text = block[start : start + size]
    if len(text) < size:
        raise HPACKError("the block is cut short")
    if first & _HUFFMAN:
        text = _decode_token(text) if is_secret and size < _LONGEST_TOKEN else decode_huffman(text)
    return text, start + size
