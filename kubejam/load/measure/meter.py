"""Decides what counts, and keeps a shard's tally. Every time here is a `time.monotonic()`.

A request of the profile counts if it was due inside the window. What kubelets and held watches do
is background work: it also counts if it began earlier and reached into the window, because a watch that
has waited for a stream since set-up is the very thing to be seen.
"""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Protocol

from kubejam.load.measure.histogram import Timing
from kubejam.load.measure.overload import GeneratorOverload
from kubejam.load.measure.tally import Operation, Row, Tally, Tick
from kubejam_wire.client.pool import Pool

_NOISE = 0.005
"""The generator's own delays are not looked up for anything shorter than this."""
_MOSTLY = 0.5
_SLICES = 8


class Pending(Protocol):
    due: float
    background: bool

    def give_up(self, now: float) -> None:
        """Record that the run has ended before the operation did."""


class Meter:
    def __init__(self, unauthorized: Callable[[], None]) -> None:
        """`unauthorized` is called for each 401, so that the credentials are renewed."""
        self.unauthorized = unauthorized
        self.overload = GeneratorOverload()
        self.pools: list[Pool] = []
        self.open: dict[Pending, None] = {}
        """The operations that have no outcome yet, oldest first."""
        self.watches = Counter[Operation]()
        """The number of established watches."""
        self.most_watches = Counter[Operation]()
        self.started_pods = 0
        self.since = self.until = math.inf
        self.sliced_from = math.inf
        self.tick = Tick()
        self._ticked = time.monotonic()
        self._begin()

    def counts(self, due: float, now: float, *, background: bool) -> bool:
        return due < self.until and (now if background else due) >= self.since

    def row(self, operation: Operation) -> Row:
        if (row := self._rows.get(operation)) is None:
            row = self._rows[operation] = self.tally.row(operation)
        return row

    def watch_opened(self, operation: Operation) -> None:
        self.watches[operation] += 1
        self.most_watches[operation] = max(self.most_watches[operation], self.watches[operation])

    def note_open_watches(self) -> None:
        """Call this when the counted time begins."""
        for operation, number in (+self.watches).items():
            self.row(operation).open_before = number

    def record(self, timing: Timing, start: float, end: float, *, sliced: bool = True) -> None:
        seconds = end - start
        if sliced:
            share = (
                (start - self.sliced_from) / (self.until - self.sliced_from)
                if start > self.sliced_from
                else 0
            )
            timing.slice(min(int(share * _SLICES), _SLICES - 1)).record(seconds)
        timing.seen.record(seconds)
        timing.net.record(seconds - self.overload.lost(start, end) if seconds > _NOISE else seconds)

    def record_endless(self, timing: Timing, start: float, now: float, times: int = 1) -> None:
        timing.endless += times
        if (lost := self.overload.lost(start, now)) > _MOSTLY * (now - start):
            timing.net.record(now - start - lost, times)

    def record_figure(self, name: str, start: float, end: float, *, background: bool = True) -> None:
        self.tick.note(name, end - start)
        if self.counts(start, end, background=background):
            self.record(self.tally.figure(name), start, end)

    def outstanding(self) -> list[Pending]:
        now = time.monotonic()
        return [each for each in self.open if self.counts(each.due, now, background=each.background)]

    def end_tick(self, start: float) -> Tick:
        tick = self.tick
        self.tick = Tick()
        now = time.monotonic()
        tick.number = len(self.tally.ticks)
        tick.at = now - start
        streams = [len(connection.streams) for pool in self.pools for connection in pool.connections]
        most_on_one = max([0, *streams, *(pool.peak_streams for pool in self.pools)])
        tick.sums |= {
            "watches": self.watches.total(),
            "pods": self.started_pods,
            "connections": len(streams),
            "streams": max(sum(streams), most_on_one),
            "waiting": sum(pool.waiting for pool in self.pools),
            "in_flight": len(self.open),
        }
        tick.note("streams", most_on_one)
        tick.note("stream_wait", max((pool.longest_wait for pool in self.pools), default=0))
        tick.note("oldest", now - next(iter(self.open)).due if self.open else 0)
        tick.note("overload", self.overload.lost(self._ticked, now) / max(now - self._ticked, _NOISE))
        self.restart_tick()
        self.tally.ticks.append(tick)
        return tick

    def restart_tick(self) -> None:
        self.tick = Tick()
        self._ticked = time.monotonic()
        for pool in self.pools:
            pool.forget_waits()
            pool.peak_streams = 0

    def close(self) -> Tally:
        """Return the tally of the step. Nothing more counts until a new window is set."""
        now = time.monotonic()
        tally = self.tally
        for each in self.outstanding():
            each.give_up(now)
        for key, number in self._connection_counts().items():
            tally.count(key, number - self._before[key])
        tally.longest_lag = self.overload.lag.longest
        self.overload.lag.longest = 0
        self.since = self.until = self.sliced_from = math.inf
        self._begin()
        return tally

    def _begin(self) -> None:
        self.tally = Tally()
        self._rows: dict[Operation, Row] = {}
        self._before = self._connection_counts()
        self.restart_tick()

    def _connection_counts(self) -> dict[str, int]:
        return {
            "dialled": sum(pool.dialled for pool in self.pools),
            "goaways": sum(pool.goaways for pool in self.pools),
        }
