"""What a step cost the server, worked out from scrapes of its /metrics.

The figures are those of the one apiserver process that answered, and include its other clients.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from prometheus_client.parser import text_string_to_metric_families

from kubejam_wire.kube.media import decompress

_CPU = "process_cpu_seconds_total"
_MEMORY = "process_resident_memory_bytes"
_STARTED = "process_start_time_seconds"
_ETCD_SIZE = "apiserver_storage_size_bytes"
_ETCD_TIME = "etcd_request_duration_seconds"
_DISPATCHED = "apiserver_flowcontrol_dispatched_requests_total"
_REJECTED = "apiserver_flowcontrol_rejected_requests_total"
_QUEUED = "apiserver_flowcontrol_current_inqueue_requests"
_SEATS = "apiserver_flowcontrol_nominal_limit_seats"
_WAIT = "apiserver_flowcontrol_request_wait_duration_seconds"
_SMALL = (_CPU, _MEMORY, _STARTED, _ETCD_SIZE, _DISPATCHED, _REJECTED, _QUEUED, _SEATS)
_HISTOGRAMS = (f"{_ETCD_TIME}_\\w+", f"{_WAIT}_\\w+")


class Scrape(NamedTuple):
    at: float
    """When the page came, as a `time.monotonic()`."""
    page: bytes
    content_encoding: str | None


class Durations(Struct):
    count: int
    mean: float
    p99_below: float | None
    """The upper bound of the bucket that holds the 99th percentile, or None if it is beyond the last."""


class PriorityLevel(Struct):
    name: str
    seats: int
    dispatched: int
    rejected: dict[str, int]
    """The number of rejected requests for each reason, such as `queue-full`."""
    peak_queued: int
    wait: Durations | None


class Reading(Struct):
    """The server's state at one scrape, and its rates since the scrape before."""

    at: float
    cpu_cores: float | None
    memory_bytes: float | None
    rejected_per_second: float


class ServerCost(Struct):
    problem: str | None = None
    seconds: float = 0
    cpu_seconds: float | None = None
    cpu_cores: float | None = None
    memory_at_start: float | None = None
    memory_peak: float | None = None
    etcd_size_at_start: float | None = None
    etcd_size_at_end: float | None = None
    etcd_requests: Durations | None = None
    priority_levels: list[PriorityLevel] = []
    readings: list[Reading] = []


class _Page:
    def __init__(self, scrape: Scrape, names: Sequence[str]) -> None:
        """Only the lines of `names` are parsed, because a whole page takes the library seconds."""
        text = decompress(scrape.page, scrape.content_encoding).decode()
        lines = re.findall(f"^(?:{'|'.join(names)})[{{ ].*\n", text, re.MULTILINE)
        self.at = scrape.at
        self._samples: dict[str, list[tuple[dict[str, str], float]]] = {}
        for family in text_string_to_metric_families("".join(lines)):
            for sample in family.samples:
                if math.isfinite(sample.value):
                    self._samples.setdefault(sample.name, []).append((sample.labels, sample.value))

    def total(self, name: str) -> float | None:
        return sum(value for _, value in self._samples[name]) if name in self._samples else None

    def by(self, label: str, name: str, **wanted: str) -> Counter[str]:
        """Return the sums of a metric's series that have the `wanted` labels, for each value of `label`."""
        sums: Counter[str] = Counter()
        for labels, value in self._samples.get(name, ()):
            if wanted.items() <= labels.items():
                sums[labels.get(label, "")] += value  # type: ignore[assignment]
        return sums


def server_cost(scrapes: Sequence[Scrape], start: float, problem: str) -> ServerCost:
    """Return the change from the first scrape to the last. `start` is the zero of the step's time axis."""
    if len(scrapes) < 2:
        return ServerCost(problem or "the step ended before /metrics had been read twice")
    ends = 0, len(scrapes) - 1
    try:
        pages = [_Page(each, _SMALL + _HISTOGRAMS * (i in ends)) for i, each in enumerate(scrapes)]
    except ValueError as error:
        return ServerCost(f"/metrics is not in the Prometheus text format: {error}")
    first = pages[0]
    last = pages[-1]
    starts = [page.total(_STARTED) or 0 for page in pages]
    if max(starts) - min(starts) > 1:
        return ServerCost("the apiserver restarted during the step, or another one answered")
    seconds = last.at - first.at
    cpu = _increase(first, last, _CPU)
    return ServerCost(
        problem=problem or None,
        seconds=round(seconds, 3),
        cpu_seconds=cpu and round(cpu, 3),
        cpu_cores=cpu and round(cpu / seconds, 4),
        memory_at_start=first.total(_MEMORY),
        memory_peak=max(page.total(_MEMORY) or 0 for page in pages) or None,
        etcd_size_at_start=first.total(_ETCD_SIZE),
        etcd_size_at_end=last.total(_ETCD_SIZE),
        etcd_requests=_durations(first, last, _ETCD_TIME),
        priority_levels=_priority_levels(pages),
        readings=[_reading(before, after, start) for before, after in pairwise(pages)],
    )


def _increase(before: _Page, after: _Page, name: str) -> float | None:
    total = after.total(name)
    return None if total is None else total - (before.total(name) or 0)


def _reading(before: _Page, after: _Page, start: float) -> Reading:
    seconds = after.at - before.at
    cpu = _increase(before, after, _CPU)
    rejected = (_increase(before, after, _REJECTED) or 0) / seconds
    return Reading(
        round(after.at - start, 3), cpu and round(cpu / seconds, 4), after.total(_MEMORY), round(rejected, 2)
    )


def _durations(first: _Page, last: _Page, name: str, **wanted: str) -> Durations | None:
    buckets, sums = (
        last.by("le", f"{name}_{part}", **wanted) - first.by("le", f"{name}_{part}", **wanted)
        for part in ("bucket", "sum")
    )
    if not (count := buckets["+Inf"]):
        return None
    bound = min(float(le) for le, below in buckets.items() if below >= 0.99 * count)
    return Durations(int(count), round(sums.total() / count, 6), None if math.isinf(bound) else bound)


def _priority_levels(pages: list[_Page]) -> list[PriorityLevel]:
    first = pages[0]
    last = pages[-1]
    dispatched, rejected = (
        last.by("priority_level", name) - first.by("priority_level", name)
        for name in (_DISPATCHED, _REJECTED)
    )
    levels = []
    for name in sorted(dispatched + rejected, key=lambda name: (-rejected[name], -dispatched[name])):
        before, after = (page.by("reason", _REJECTED, priority_level=name) for page in (first, last))
        levels.append(
            PriorityLevel(
                name,
                int(last.by("priority_level", _SEATS)[name]),
                int(dispatched[name]),
                {reason: int(number) for reason, number in (after - before).items()},
                int(max(page.by("priority_level", _QUEUED)[name] for page in pages)),
                _durations(first, last, _WAIT, priority_level=name, execute="true"),
            )
        )
    return levels
