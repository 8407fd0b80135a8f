"""Metrics as plain numbers, which prometheus-client turns into a page only when one is asked for.

Nothing is registered globally, because many servers and fleets can share a process.
"""

import asyncio
import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast
from urllib.parse import parse_qs

if TYPE_CHECKING:
    from prometheus_client import Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_CONNECTIONS_RANKED = 10

Labels = tuple[str, ...]


class Histogram:
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.sum += value

    def __add__(self, other: "Histogram") -> "Histogram":
        total = Histogram(self.bounds)
        total.counts = [sum(pair) for pair in zip(self.counts, other.counts, strict=True)]
        total.sum = self.sum + other.sum
        return total


class Family(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    name: str
    help: str
    labels: Labels
    values: Mapping[Labels, float | Histogram]
    """Another thread reads this, so pass a copy of any mapping that still changes."""


def gauge(name: str, help: str, value: float) -> Family:
    return Family("gauge", name, help, (), {(): value})


def counter(name: str, help: str, value: float) -> Family:
    return Family("counter", name, help, (), {(): value})


def stream_families(prefix: str, connections: Sequence[tuple[int, int]]) -> Iterator[Family]:
    """Yield the gauges of HTTP/2 connections, each of which is given as its open streams and its limit."""
    streams = [used for used, _ in connections]
    full = sum(used >= limit for used, limit in connections)
    yield gauge(f"{prefix}_connections", "Open HTTP/2 connections.", len(connections))
    yield gauge(f"{prefix}_connections_full", "Connections at their stream limit.", full)
    yield gauge(f"{prefix}_streams", "Open streams on all connections.", sum(streams))
    # The label is a rank, because one that named the connection would add a series with every dial.
    yield Family(
        "gauge",
        f"{prefix}_connection_streams",
        f"Open streams on each of the {_CONNECTIONS_RANKED} busiest connections.",
        ("rank",),
        _ranked(streams),
    )


def merged(families: Iterable[Family]) -> Iterator[Family]:
    """Add up the families that several processes report under the same name."""
    by_name: dict[str, list[Family]] = {}
    for family in families:
        by_name.setdefault(family.name, []).append(family)
    for parts in by_name.values():
        samples = [sample for part in parts for sample in part.values.items()]
        values: dict[Labels, Any] = {}
        if parts[0].labels == ("rank",):
            values.update(_ranked(cast(int, value) for _, value in samples))
        else:
            for labels, value in samples:
                values[labels] = values[labels] + value if labels in values else value
        yield parts[0]._replace(values=values)


def _ranked(streams: Iterable[int]) -> dict[Labels, int]:
    busiest = heapq.nlargest(_CONNECTIONS_RANKED, streams)
    return {(str(rank),): used for rank, used in enumerate(busiest, 1)}


async def render(families: Iterable[Family], target: str) -> bytes:
    """Return the metrics page for a URL, in which each `name[]` parameter picks a family."""
    wanted = parse_qs(target.partition("?")[2]).get("name[]")
    page = Snapshot(list(families), wanted)
    # The import and a long page take a tenth of a second each, which heartbeats should not wait for.
    return await asyncio.to_thread(page.encode)


class Snapshot(NamedTuple):
    """Readings taken at one moment, as a collector of prometheus-client."""

    families: list[Family]
    wanted: list[str] | None

    def encode(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import ProcessCollector

        yield from (_metric(family) for family in self.families if self._shows(family.name))
        for metric in ProcessCollector(registry=None).collect():
            if self._shows(metric.samples[0].name):
                yield metric

    def _shows(self, name: str) -> bool:
        return self.wanted is None or name in self.wanted


def _metric(family: Family) -> "Metric":
    from prometheus_client import Metric

    name = family.name.removesuffix("_total") if family.kind == "counter" else family.name
    metric = Metric(name, family.help, family.kind)
    for values, value in sorted(family.values.items()):
        labels = dict(zip(family.labels, values, strict=True))
        if isinstance(value, Histogram):
            counts = list(accumulate(value.counts.copy()))
            for bound, count in zip((*map("{:g}".format, value.bounds), "+Inf"), counts, strict=True):
                metric.add_sample(f"{name}_bucket", labels | {"le": bound}, count)
            metric.add_sample(f"{name}_sum", labels, value.sum)
            metric.add_sample(f"{name}_count", labels, counts[-1])
        else:
            metric.add_sample(family.name, labels, value)
    return metric
