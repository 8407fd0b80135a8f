"""Decodes HPACK's Huffman code a byte at a time.

hpack's decoder is not used, because it reads half bytes: with it the server needs 29% more
instructions to open a watch and 17% more for a GET. `tests/wire/test_inbound.py` checks this one
against it with generated input.

A state holds the bits of a symbol that is not yet complete, behind a leading 1. Each step from a
state is worked out when it is first taken.
"""

from functools import cache

from hpack import HPACKError

from kubejam_wire.hpack_adapter import HUFFMAN_CODES

_END_OF_STRING = 256
_SYMBOLS = {1 << length | code: symbol for symbol, (code, length) in enumerate(HUFFMAN_CODES)}
_PADDINGS = {(2 << ones) - 1 for ones in range(8)}


class _State(dict[int, tuple["_State", bytes]]):
    def __init__(self, bits: int) -> None:
        self.bits = bits

    def __missing__(self, byte: int) -> tuple["_State", bytes]:
        bits = self.bits
        symbols = []
        for shift in range(7, -1, -1):
            if (bits := bits << 1 | byte >> shift & 1) in _SYMBOLS:
                symbols.append(_SYMBOLS[bits])
                bits = 1
        if _END_OF_STRING in symbols:
            raise HPACKError("a Huffman string holds the end-of-string symbol")
        self[byte] = _state(bits), bytes(symbols)
        return self[byte]


_state = cache(_State)


def decode_huffman(data: bytes) -> bytes:
    state = _state(1)
    text = bytearray()
    for byte in data:
        state, symbols = state[byte]
        text += symbols
    if state.bits not in _PADDINGS:
        raise HPACKError("a Huffman string is badly padded")
    return bytes(text)
