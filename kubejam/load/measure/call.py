"""One timed operation, from when it was due to the last byte of its answer."""

import time

from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation, Row
from kubejam_wire.client.errors import Cancelled, DialError, GoneAway, LostAfterGoaway, TransportError
from kubejam_wire.client.stream import Stream
from kubejam_wire.kube.client import ApiError, RequestTimeout, refusal
from kubejam_wire.kube.media import PROTOBUF

LEVEL_HEADER = b"x-kubernetes-pf-prioritylevel-uid"

_PROTOBUF = PROTOBUF.encode()
_UNKNOWN_TO_AUTHORIZER = "no relationship found between node"
_ERROR_BYTES_KEPT = 4096
_ERROR_CLASSES = (
    (RequestTimeout, "timeout"),
    (GoneAway, "goaway"),
    (LostAfterGoaway, "goaway"),
    (DialError, "dial"),
)


class Call:
    """Observes an operation's stream, or each of its streams in turn if it takes several."""

    __slots__ = (
        "_level",
        "_refusal",
        "_requests",
        "_waited",
        "due",
        "meter",
        "operation",
        "protobuf",
        "stream",
    )

    background = False
    tolerated: tuple[int, ...] = ()
    """Statuses that are an ordinary answer to this caller."""

    def __init__(self, meter: Meter, operation: Operation, due: float) -> None:
        self.meter = meter
        self.operation = operation
        self.due = due
        self.stream: Stream | None = None
        self.protobuf = False
        self._level: bytes | None = None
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
        assert self.stream is not None
        headers = dict(self.stream.headers)
        self.protobuf = headers.get(b"content-type", b"").startswith(_PROTOBUF)
        self._level = headers.get(LEVEL_HEADER)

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
            self.refused(refusal(status, self._refusal, protobuf=self.protobuf))

    def take(self, data: bytes) -> None:
        """Handle a part of a successful answer."""

    def complete(self) -> None:
        """Handle the end of a successful answer."""
        self.succeed()

    def refused(self, error: ApiError) -> None:
        """Handle an answer that is not a success.

        The Node authorizer learns of a pod from a watch, as the pod's kubelet does. When the kubelet is
        first, or the pod has just gone, it is denied and tries again. Real kubelets lose that race too.
        """
        if error.code == 403 and self.operation.source == "kubelet" and _UNKNOWN_TO_AUTHORIZER in str(error):
            if self._settle(time.monotonic()):
                self.meter.tally.count("node_authorizer_races")
        else:
            self.fail(error)

    def succeed(self) -> None:
        now = time.monotonic()
        meter = self.meter
        if self in meter.open:
            meter.tick.latency.record(now - self.due)
        if row := self._settle(now):
            meter.record(row.latency, self.due, now)

    def fail(self, error: Exception) -> None:
        """Record an error. A watch can fail even after it was established and gave its sample."""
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
        """Close the operation, and return its row. Return None if it was closed already or does not count."""
        meter = self.meter
        if meter.open.pop(self, True) or not meter.counts(self.due, now, background=self.background):
            return None
        row = meter.row(self.operation)
        row.total += 1
        if (stream := self.stream) is not None:
            row.requests += self._requests + stream.attempts
            meter.record(row.wait, self.due, self.due + self._waited + stream.waited, sliced=False)
            if self._level is not None:
                level = self._level.decode("latin-1")
                row.levels[level] = row.levels.get(level, 0) + 1
                if stream.status == 429:
                    row.rejected[level] = row.rejected.get(level, 0) + 1
        return row


def classify(error: Exception) -> str:
    if isinstance(error, ApiError):
        return "429" if error.code == 429 else "5xx" if error.code >= 500 else "4xx"
    return next((name for kind, name in _ERROR_CLASSES if isinstance(error, kind)), "reset")
