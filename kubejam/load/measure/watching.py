"""Timing watches: how long they take to open, and how long a write takes to reach them."""

import time
from collections import Counter, OrderedDict
from dataclasses import dataclass
from itertools import count

import msgspec

from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation
from kubejam_wire.client.errors import Cancelled, TransportError
from kubejam_wire.kube.client import ApiError, refusal

STAMP = "kubejam/write"

_WRITES_KEPT = 200_000


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""
    annotations: dict[str, str] | None = None


class WatchedObject(msgspec.Struct):
    """The little that is decoded of an object. A Secret's values are skipped."""

    metadata: Metadata
    status: msgspec.Raw = msgspec.Raw(b"{}")


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_object = msgspec.json.Decoder(WatchedObject).decode


@dataclass(slots=True)
class _Write:
    due: float
    version: str | None = None
    undelivered: int = 0
    """Below 0 while its events are ahead of its own answer."""


class Writes:
    """A write carries a serial number, not a time, so no clock but this process's takes part."""

    def __init__(self, meter: Meter, shard: int) -> None:
        self.watchers = Counter[str]()
        """Held watches, by the path of their collection or object."""
        self.owed: dict[str, _Write] = {}
        """Stored writes that have yet to reach some of them."""
        self._meter = meter
        self._stamps = (f"{shard}-{serial}" for serial in count())
        self._recent: OrderedDict[str, _Write] = OrderedDict()

    def stamp(self, due: float) -> str:
        stamp = next(self._stamps)
        self._recent[stamp] = _Write(due)
        if len(self._recent) > _WRITES_KEPT:
            self._lose(self._recent.popitem(last=False)[0])
        return stamp

    def stored(self, stamp: str, path: str) -> None:
        """The server has taken the write to this object, and so owes its watchers an event."""
        if write := self._recent.get(stamp):
            write.undelivered += self.watchers[path] + self.watchers[path.rpartition("/")[0]]
            if write.undelivered > 0 and self._meter.counts(write.due, write.due, background=False):
                self.owed[stamp] = write

    def seen(self, metadata: Metadata, not_before: float = 0) -> None:
        stamp = (metadata.annotations or {}).get(STAMP, "")
        if (write := self._recent.get(stamp)) is None:
            return
        write.version = write.version or metadata.resource_version
        # The stamp stays on the object, so someone else's later change shows it again.
        if write.version != metadata.resource_version:
            return
        write.undelivered -= 1
        if not write.undelivered:
            self.owed.pop(stamp, None)
        if write.due >= not_before:
            self._meter.record_figure("watch_delay", write.due, time.monotonic(), background=False)

    def give_up(self) -> None:
        for stamp in list(self.owed):
            self._lose(stamp)

    def _lose(self, stamp: str) -> None:
        if write := self.owed.pop(stamp, None):
            timing = self._meter.tally.figure("watch_delay")
            self._meter.record_endless(timing, write.due, time.monotonic(), write.undelivered)


class WatchCall(Call):
    """Its sample is the time until the server has accepted it."""

    __slots__ = ("_established", "_partial")

    def __init__(self, meter: Meter, operation: Operation, due: float) -> None:
        super().__init__(meter, operation, due)
        self._established = False
        self._partial = bytearray()

    def saw_headers(self) -> None:
        if self.stream is not None and self.stream.status == 200:
            self._established = True
            self.meter.levels["watches"] += 1
            self.established()

    def saw_end(self, error: TransportError | None) -> None:
        self.meter.levels["watches"] -= self._established
        super().saw_end(error)
        if not isinstance(error, Cancelled):
            self.ended()

    def take(self, data: bytes) -> None:
        self._partial += data
        if b"\n" not in data:
            return
        *lines, self._partial = self._partial.split(b"\n")
        for line in filter(bytearray.strip, lines):
            if self.stream is None or self.stream.ended:
                return
            try:
                event = _decode_event(line)
                if event.type == "ERROR":
                    code = msgspec.json.decode(event.object, type=_Failure).code
                    self.broke(refusal(code, bytes(event.object)))
                else:
                    self.event(event.type, _decode_object(event.object))
            except (msgspec.DecodeError, UnicodeDecodeError):
                self.broke(ApiError(500, "the watch sent something that is not an event"))

    def established(self) -> None:
        self.succeed()

    def event(self, event_type: str, obj: WatchedObject) -> None:
        pass

    def broke(self, error: ApiError) -> None:
        self.fail(error)

    def ended(self) -> None:
        """Other than by its owner's wish."""
