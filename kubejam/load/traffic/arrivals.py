"""When operations are due. The schedule is fixed beforehand, and no answer ever moves it."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, count, islice

from kubejam.load.measure.meter import Meter
from kubejam.load.profile import Profile

LATE = 0.5
"""An operation that is sent this much after it was due has left its schedule."""

_GRACE = 1.0
_MOST_PER_TURN = 1000
_SHORTEST_SLEEP = 0.001


@dataclass(frozen=True, slots=True)
class Schedule:
    """One shard's part of the arrivals at a rate. The shards' parts interleave."""

    profile: Profile
    rate: float
    final_rate: float
    seed: str
    shard: int = 0
    shards: int = 1

    def __iter__(self) -> Iterator[float]:
        """Yield the seconds from the start. An arrival is due when the rate's integral reaches its mark."""
        marks = self._marks()
        mark = next(marks)
        start = 0.0
        before = 0.0
        for length, first, last in self._segments():
            area = length * (first + last) / 2
            slope = (last - first) / length
            while (into := mark - before) < area:
                yield start + 2 * into / (first + math.sqrt(max(0, first * first + 2 * slope * into)))
                mark = next(marks)
            start = start + length
            before = before + area

    def expected(self, since: float = 0) -> float:
        """Return how many arrivals there are after a moment, on average."""
        total = 0.0
        start = 0.0
        for length, first, last in self._segments():
            past = min(max(since - start, 0), length)
            total += (length - past) * (first + (last - first) * past / length + last) / 2
            start += length
        return total / self.shards

    def _segments(self) -> list[tuple[float, float, float]]:
        profile = self.profile
        rate = self.rate
        segments = (
            (profile.ramp, 0.0, rate),
            (profile.warmup, rate, rate),
            (profile.duration, rate, self.final_rate),
        )
        return [segment for segment in segments if segment[0]]

    def _marks(self) -> Iterator[float]:
        if self.profile.arrivals == "constant":
            return count(self.shard + 0.5, self.shards)
        rng = random.Random(f"{self.profile.seed}/{self.seed}/{self.shard}")
        return accumulate(rng.expovariate(1 / self.shards) for _ in count())


async def pace(meter: Meter, schedule: Schedule, start: float, send: Callable[[float], None]) -> None:
    """Call `send` with each due time. Whatever is still unsent shortly after the end is dropped."""
    arrivals = (start + offset for offset in schedule)
    tally = meter.tally
    while batch := list(islice(arrivals, _MOST_PER_TURN)):
        for due in batch:
            while (now := time.monotonic()) < due:
                await asyncio.sleep(max(due - now, _SHORTEST_SLEEP))
            if now > meter.until + _GRACE:
                tally.count("unsent", math.ceil(schedule.expected(max(due, meter.since) - start)))
                return
            if due >= meter.since:
                tally.send_delay.record(now - due)
                if now - due > LATE:
                    tally.count("late")
            send(due)
        await asyncio.sleep(0)
