"""Measures the time in which the generator itself could not keep up.

A stalled loop shows as lag. A saturated one need not: its turns can stay short while answers pile
up in its sockets. So a slice in which the process never rested counts as lost too.
"""

import asyncio
import time
from bisect import bisect_right
from pathlib import Path

from kubejam_base.lag import LagMonitor

_SLICE = 0.1
_NEVER_RESTED = 0.9
_LEAST_CPU = 0.25
"""On a crowded host even an idle process queues for a core at each wake-up."""
_SLICES_KEPT = 36_000
_SCHEDULER = Path("/proc/self/schedstat")


class GeneratorOverload:
    def __init__(self) -> None:
        self.lag = LagMonitor()
        self.saturated = False
        self._ends = [time.monotonic()]
        self._lost = [0.0]
        """The total of saturated seconds up to each of `_ends`."""
        self._cpu = time.thread_time()
        self._queued = _queued()
        self._timer = asyncio.get_running_loop().call_later(_SLICE, self._sample)

    def stop(self) -> None:
        self._timer.cancel()
        self.lag.stop()

    def lost(self, start: float, end: float) -> float:
        return max(self.lag.lost(start, end), self.saturated_for(start, end))

    def saturated_for(self, start: float, end: float) -> float:
        return self._lost_until(end) - self._lost_until(start)

    def _lost_until(self, moment: float) -> float:
        index = bisect_right(self._ends, moment) - 1
        if index < 0:
            return self._lost[0]
        last = index == len(self._ends) - 1
        saturated = self.saturated if last else self._lost[index + 1] > self._lost[index]
        return self._lost[index] + saturated * (moment - self._ends[index])

    def _sample(self) -> None:
        now = time.monotonic()
        cpu = time.thread_time()
        queued = _queued()
        length = now - self._ends[-1]
        ran = cpu - self._cpu
        self.saturated = ran > _LEAST_CPU * length and ran + queued - self._queued > _NEVER_RESTED * length
        self._cpu = cpu
        self._queued = queued
        self._ends.append(now)
        self._lost.append(self._lost[-1] + self.saturated * length)
        del self._ends[:-_SLICES_KEPT], self._lost[:-_SLICES_KEPT]
        self._timer = asyncio.get_running_loop().call_later(_SLICE, self._sample)


def _queued() -> float:
    """Return how long the process has been ready to run without a core, or 0 if that is unknown."""
    try:
        return int(_SCHEDULER.read_bytes().split()[1]) / 1e9
    except (OSError, ValueError, IndexError):
        return 0.0
