"""Passes an upstream response's body to a client, at the client's pace and without a task."""

from collections.abc import Callable, Iterator

from kubejam_wire.client.errors import TransportError
from kubejam_wire.client.stream import Stream
from kubejam_wire.framing import ErrorCode
from kubejam_wire.server.exchange import Exchange

Split = Callable[[bytes], tuple[list[bytes], bytes]]
"""Returns the whole events at the start of some data, and the rest."""


def json_events(data: bytes) -> tuple[list[bytes], bytes]:
    *lines, rest = data.split(b"\n")
    return [line + b"\n" for line in lines], rest


def protobuf_events(data: bytes) -> tuple[list[bytes], bytes]:
    events = []
    start = 0
    while (end := start + 4 + int.from_bytes(data[start : start + 4])) <= len(data):
        events.append(data[start:end])
        start = end
    return events, data[start:]


class BodyRelay:
    """The upstream window reopens only as the client reads, so a slow client holds one window at most.

    A watch is written one whole event at a time, because faults count events by writes.
    """

    __slots__ = ("_exchange", "_partial", "_split", "_stream", "_unacknowledged")

    def __init__(self, stream: Stream, exchange: Exchange, split: Split | None) -> None:
        self._stream = stream
        self._exchange = exchange
        self._split = split
        self._partial = b""
        self._unacknowledged = 0

    def start(self) -> None:
        self._stream.follow(self, paced=True)

    def on_data(self, data: bytes) -> None:
        pieces = [data]
        if self._split is not None:
            pieces, self._partial = self._split(self._partial + data)
        for piece in pieces:
            self._exchange.write(piece)
        waiting = self._unacknowledged
        self._unacknowledged += len(data)
        if not self._exchange.queued:
            self._acknowledge()
        elif not waiting:
            self._exchange.write_lazily(self._when_reached())

    def on_end(self, error: TransportError | None) -> None:
        if error is None:
            self._exchange.end(self._partial)
        else:  # A clean end would hide that the body is incomplete.
            self._exchange.reset(ErrorCode.INTERNAL_ERROR)

    def _when_reached(self) -> Iterator[bytes]:
        """The exchange draws this once it has sent all that was queued before it."""
        if self._exchange.backlog and not self._exchange.ended:
            self._exchange.write_lazily(self._when_reached())
        else:
            self._acknowledge()
        yield from ()

    def _acknowledge(self) -> None:
        self._stream.acknowledge(self._unacknowledged)
        self._unacknowledged = 0
