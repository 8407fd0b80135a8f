"""The only module that depends on the parts of hpack that are not in its documented interface.

`tests/wire/test_private_names.py` lists them, and says which has moved after an upgrade.
"""

from hpack import Decoder, Encoder
from hpack.hpack import decode_integer, encode_integer
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH
from hpack.table import HeaderTable

__all__ = ["HUFFMAN_CODES", "decode_integer", "encode_integer", "table_of", "table_size_update"]

HUFFMAN_CODES = tuple(zip(REQUEST_CODES, REQUEST_CODES_LENGTH, strict=True))
"""The code of each symbol, and its length in bits."""


def table_of(decoder: Decoder) -> HeaderTable:
    return decoder.header_table


def table_size_update(encoder: Encoder) -> bytes:
    """Return the bytes that must open the next header block if the peer has resized the table."""
    return encoder.encode([]) if encoder.header_table.resized else b""
