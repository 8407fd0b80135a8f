"""One timed operation, from when it was due to the last byte of its answer."""

import time

from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation, Row
from kubejam_wire.client.errors import Cancelled, DialError, GoneAway, LostAfterGoaway, TransportError
from kubejam_wire.client.stream import Stream
from kubejam_wire.kube.client import ApiError, RequestTimeout, refusal

_ERROR_BYTES_KEPT = 4096
_ERROR_CLASSES = (
    (RequestTimeout, "timeout"),
    (GoneAway, "goaway"),
    (LostAfterGoaway, "goaway"),
    (DialError, "dial"),
)


class Call:
    """The observer of a stream, or of one after another where an operation takes several."""

    __slots__ = ("_refusal", "_requests", "_waited", "due", "meter", "operation", "stream")

    background = False
    tolerated: tuple[int, ...] = ()
    """Statuses that are an ordinary answer to this caller."""

    def __init__(self, meter: Meter, operation: Operation, due: float) -> None:
        self.meter = meter
        self.operation = operation
        self.due = due
        self.stream: Stream | None = None
        self._refusal = b""
        self._requests = 0
        self._waited = 0.0
        meter.open[self] = None

    def attach(self, stream: Stream) -> None:
        if self.stream is not None:
            self._requests += self.stream.attempts
            self._waited += self.stream.waited
        self.stream = stream
        stream.observer = self

    def saw_headers(self) -> None:
        pass

    def saw_data(self, data: bytes) -> None:
        assert self.stream is not None
        if self.stream.status < 300:
            self.take(data)
        elif len(self._refusal) < _ERROR_BYTES_KEPT:
            self._refusal += data

    def saw_end(self, error: TransportError | None) -> None:
        assert self.stream is not None
        status = self.stream.status
        if isinstance(error, Cancelled):
            self._settle(time.monotonic())
        elif error is not None:
            self.fail(error)
        elif status < 300 or status in self.tolerated:
            self.complete()
        else:
            if status == 401:
                self.meter.unauthorized()
            self.fail(refusal(status, self._refusal))

    def take(self, data: bytes) -> None:
        """A part of a successful answer."""

    def complete(self) -> None:
        """The whole of a successful answer has come."""
        self.succeed()

    def succeed(self) -> None:
        now = time.monotonic()
        meter = self.meter
        if self in meter.open:
            meter.tick.latency.record(now - self.due)
        if row := self._settle(now):
            meter.record(row.latency, self.due, now)

    def fail(self, error: Exception) -> None:
        """A watch can also fail after it has been established, and has given its sample."""
        now = time.monotonic()
        meter = self.meter
        kind = classify(error)
        meter.tick.sums[kind] = meter.tick.sums.get(kind, 0) + 1
        if self in meter.open:
            row = self._settle(now)
        else:
            row = meter.row(self.operation) if meter.counts(now, now, background=True) else None
        if row:
            row.errors[kind] = row.errors.get(kind, 0) + 1
            row.first_error = row.first_error or str(error)
            if kind == "timeout":
                meter.record_endless(row.latency, self.due, now)

    def give_up(self, now: float) -> None:
        if row := self._settle(now):
            row.unfinished += 1
            self.meter.record_endless(row.latency, self.due, now)

    def _settle(self, now: float) -> Row | None:
        """The row to record the outcome in, the first time, and if the operation counts."""
        meter = self.meter
        if meter.open.pop(self, True) or not meter.counts(self.due, now, background=self.background):
            return None
        row = meter.row(self.operation)
        row.total += 1
        if (stream := self.stream) is not None:
            row.requests += self._requests + stream.attempts
            meter.record(row.wait, self.due, self.due + self._waited + stream.waited)
        return row


def classify(error: Exception) -> str:
    if isinstance(error, ApiError):
        return "429" if error.code == 429 else "5xx" if error.code >= 500 else "4xx"
    return next((name for kind, name in _ERROR_CLASSES if isinstance(error, kind)), "reset")
