"""Times watches: how long they take to open, and how long a write takes to reach them."""

import time
from collections import Counter, OrderedDict
from dataclasses import dataclass
from itertools import count

from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.replies import Metadata, read_event
from kubejam.load.measure.tally import Operation
from kubejam_wire.client.errors import TransportError
from kubejam_wire.kube import media
from kubejam_wire.kube.client import ApiError

STAMP = "kubejam/write"

_WRITES_KEPT = 200_000


@dataclass(slots=True)
class _Write:
    due: float
    version: str | None = None
    undelivered: int = 0
    """It is below 0 while the write's events have arrived and its own answer has not."""


class Writes:
    """Follows writes to their watchers. A write carries a serial number, so no two clocks are compared."""

    def __init__(self, meter: Meter, shard: int) -> None:
        self.watchers = Counter[str]()
        """The number of held watches that must see every write, by the path of their collection or object."""
        self.owed: dict[str, _Write] = {}
        """The stored writes that have yet to reach some of those watchers."""
        self._meter = meter
        self._stamps = (f"{shard}-{serial}" for serial in count())
        self._recent: OrderedDict[str, _Write] = OrderedDict()

    def stamp(self, due: float) -> str:
        """Return the value of the annotation `STAMP` for a new write."""
        stamp = next(self._stamps)
        self._recent[stamp] = _Write(due)
        if len(self._recent) > _WRITES_KEPT:
            self._lose(self._recent.popitem(last=False)[0])
        return stamp

    def stored(self, stamp: str, path: str) -> None:
        """Note that the server has accepted the write to this object, and owes its watchers an event."""
        if write := self._recent.get(stamp):
            write.undelivered += self.watchers[path] + self.watchers[path.rpartition("/")[0]]
            if write.undelivered > 0 and self._meter.counts(write.due, write.due, background=False):
                self.owed[stamp] = write

    def seen(self, annotations: dict[str, str] | None, version: str, *, expected: bool) -> None:
        """Note that a watcher has seen an object. It is `expected` if it is one of `watchers`."""
        stamp = (annotations or {}).get(STAMP, "")
        if (write := self._recent.get(stamp)) is None:
            return
        write.version = write.version or version
        if write.version != version:  # The stamp stays on the object, so others' changes show it again.
            return
        write.undelivered -= expected
        if not write.undelivered:
            self.owed.pop(stamp, None)
        self._meter.record_figure("watch_delay", write.due, time.monotonic(), background=False)

    def give_up(self) -> None:
        """Count every event that is still owed as one that never arrived."""
        for stamp in list(self.owed):
            self._lose(stamp)

    def _lose(self, stamp: str) -> None:
        if write := self.owed.pop(stamp, None):
            timing = self._meter.tally.figure("watch_delay")
            self._meter.record_endless(timing, write.due, time.monotonic(), write.undelivered)


class WatchCall(Call):
    """A watch. Its latency is the time until the server has accepted it."""

    __slots__ = ("_buffer", "_established")

    wanted: tuple[str, ...] = ()
    """The types of event that `event` is called for. The others are not decoded."""

    def __init__(self, meter: Meter, operation: Operation, due: float) -> None:
        super().__init__(meter, operation, due)
        self._established = False
        self._buffer = b""

    def saw_headers(self) -> None:
        super().saw_headers()
        if self.stream is not None and self.stream.status == 200:
            self._established = True
            self.meter.watch_opened(self.operation)
            self.established()

    def saw_end(self, error: TransportError | None) -> None:
        self.meter.watches[self.operation] -= self._established
        super().saw_end(error)

    def take(self, data: bytes) -> None:
        self._buffer += data
        if not self.protobuf and b"\n" not in data:
            return
        events, self._buffer = media.split_events(self._buffer, protobuf=self.protobuf)
        for event in events:
            if self.stream is None or self.stream.ended:
                return
            if not self.wanted and b"ERROR" not in event:
                continue
            try:
                found = read_event(event, self.wanted, protobuf=self.protobuf)
            except ValueError:
                found = ApiError(500, "the watch sent something that is not an event")
            if isinstance(found, ApiError):
                self.broke(found)
            elif found is not None:
                self.event(found)

    def established(self) -> None:
        self.succeed()

    def event(self, metadata: Metadata) -> None:
        """Handle an event of a `wanted` type."""

    def broke(self, error: ApiError) -> None:
        """Handle an ERROR event."""
        self.fail(error)
