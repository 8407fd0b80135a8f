"""What a shard has counted. The tallies of shards add up to the run's."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from kubejam.load.measure.histogram import Histogram, Timing

ERROR_CLASSES = ("429", "4xx", "5xx", "reset", "goaway", "timeout", "dial")

_OVERLOADED = 0.5


class Operation(NamedTuple):
    source: str
    """It is `requests`, `watches`, `kubelet`, or `fleet` for the run's own requests about its pods."""
    verb: str
    resource: str
    variant: str = ""

    @property
    def label(self) -> str:
        source = {"requests": "", "watches": "held "}.get(self.source, f"{self.source}: ")
        return f"{source}{self.verb} {self.resource}" + (f" ({self.variant})" if self.variant else "")


class Row(Struct):
    operation: Operation
    latency: Timing = field(default_factory=Timing)
    wait: Timing = field(default_factory=Timing)
    total: int = 0
    requests: int = 0
    """The number of requests that were sent, counting each page and each retry."""
    open_before: int = 0
    """The number of watches that were open already when the counted time began. They can fail in it."""
    unfinished: int = 0
    errors: dict[str, int] = {}
    first_error: str = ""
    levels: dict[str, int] = {}
    """The number of answers from each priority level. A shard knows the levels by UID, and a run by name."""
    rejected: dict[str, int] = {}
    """The number of those answers that were 429."""

    @property
    def reportable(self) -> bool:
        """Whether the row has an outcome to show. A kubelet may have cancelled all its requests itself."""
        return self.operation.source == "requests" or bool(self.latency.total or self.errors)

    def add(self, other: "Row") -> None:
        self.latency.add(other.latency)
        self.wait.add(other.wait)
        self.total += other.total
        self.requests += other.requests
        self.unfinished += other.unfinished
        self.open_before += other.open_before
        self.levels = summed([self.levels, other.levels])
        self.rejected = summed([self.rejected, other.rejected])
        self.errors = summed([self.errors, other.errors])
        self.first_error = self.first_error or other.first_error


class Tick(Struct):
    """About a second of the timeline. It has whatever ended in it, whether that is counted or not."""

    number: int = 0
    at: float = 0
    """Seconds from the common start to its end."""
    latency: Histogram = field(default_factory=lambda: Histogram(digits=2))
    sums: dict[str, int] = {}
    longest: dict[str, float] = {}

    @property
    def overloaded(self) -> bool:
        return self.longest["overload"] > _OVERLOADED

    def add(self, other: "Tick") -> None:
        self.number = other.number
        self.at = max(self.at, other.at)
        self.latency.add(other.latency)
        self.sums = summed([self.sums, other.sums])
        for key, value in other.longest.items():
            self.note(key, value)

    def note(self, key: str, value: float) -> None:
        self.longest[key] = max(round(value, 6), self.longest.get(key, 0))


class Tally(Struct):
    rows: list[Row] = []
    figures: dict[str, Timing] = {}
    """Write-to-watcher delay, pod start and heartbeat gaps."""
    send_delay: Histogram = field(default_factory=Histogram)
    sums: dict[str, int] = {}
    ticks: list[Tick] = []
    starts: list[float] = []
    """When each shard began, by its own wall clock."""
    seconds: float = 0
    """The time from the start until the last answer, or until the wait for it was given up."""
    cpu_seconds: float = 0
    longest_lag: float = 0

    def row(self, operation: Operation) -> Row:
        if (row := next((row for row in self.rows if row.operation == operation), None)) is None:
            self.rows.append(row := Row(operation))
        return row

    def figure(self, name: str) -> Timing:
        if name == "stream_wait":
            waits = Timing()
            for row in self.rows:
                waits.add(row.wait)
            return waits
        if name not in self.figures:
            self.figures[name] = Timing()
        return self.figures[name]

    def name_levels(self, names: Mapping[str, str]) -> None:
        """Replace the UIDs of priority levels with their names, where those are known."""
        for row in self.rows:
            row.levels = {names.get(uid, uid): number for uid, number in row.levels.items()}
            row.rejected = {names.get(uid, uid): number for uid, number in row.rejected.items()}

    def count(self, key: str, number: int = 1) -> None:
        self.sums[key] = self.sums.get(key, 0) + number

    def add(self, other: "Tally") -> None:
        for row in other.rows:
            self.row(row.operation).add(row)
        for name, timing in other.figures.items():
            self.figure(name).add(timing)
        self.send_delay.add(other.send_delay)
        self.sums = summed([self.sums, other.sums])
        self.ticks += (Tick() for _ in other.ticks[len(self.ticks) :])
        for tick, more in zip(self.ticks, other.ticks, strict=False):
            tick.add(more)
        self.starts += other.starts
        self.seconds = max(self.seconds, other.seconds)
        self.cpu_seconds += other.cpu_seconds
        self.longest_lag = max(self.longest_lag, other.longest_lag)


def summed(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for each in counts:
        for key, number in each.items():
            total[key] = total.get(key, 0) + number
    return total
