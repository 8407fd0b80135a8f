"""Cuts a long reply into chunks that are made only as the client reads them, and compresses it."""

import zlib
from collections.abc import Iterable, Iterator

GZIP_THRESHOLD = 128 << 10
"""The real server compresses a reply that is larger than this."""

_CHUNK_BYTES = 32 << 10
_FASTEST = 1
_GZIP_FRAMING = 31


def gathered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces into chunks. A client that stops reading holds one chunk, however long the reply."""
    held: list[bytes] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size >= _CHUNK_BYTES:
            yield b"".join(held)
            held.clear()
            size = 0
    if size:
        yield b"".join(held)


def read_ahead(chunks: Iterator[bytes], size: int) -> tuple[bytes, bool]:
    """Take chunks until they exceed a size. Return their bytes, and whether they did."""
    taken = bytearray()
    for chunk in chunks:
        taken += chunk
        if len(taken) > size:
            return bytes(taken), True
    return bytes(taken), False


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Compress the chunks. Much work makes few bytes here, so an empty chunk after each lets others in."""
    compressor = zlib.compressobj(_FASTEST, wbits=_GZIP_FRAMING)
    for chunk in chunks:
        if compressed := compressor.compress(chunk):
            yield compressed
        yield b""
    yield compressor.flush()


def accepts_gzip(accept_encoding: str) -> bool:
    return "gzip" in map(str.strip, accept_encoding.split(","))
