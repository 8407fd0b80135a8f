"""HPACK's Huffman code, read a byte at a time. hpack reads by half bytes, and takes three times as long.

A state is the bits of a symbol that is not yet complete, behind a leading 1. The steps from each
state are worked out when they are first taken.
"""

from functools import cache

from hpack import HPACKError
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH

_END_OF_STRING = 256
_SYMBOLS = {
    1 << n | code: i for i, (code, n) in enumerate(zip(REQUEST_CODES, REQUEST_CODES_LENGTH, strict=True))
}
_PADDINGS = {(2 << ones) - 1 for ones in range(8)}


class _State(dict[int, tuple["_State", bytes]]):
    def __init__(self, bits: int) -> None:
        self.bits = bits

    def __missing__(self, byte: int) -> tuple["_State", bytes]:
        bits, symbols = self.bits, []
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
    state, text = _state(1), bytearray()
    for byte in data:
        state, symbols = state[byte]
        text += symbols
    if state.bits not in _PADDINGS:
        raise HPACKError("a Huffman string is badly padded")
    return bytes(text)
