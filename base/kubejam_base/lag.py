"""Event-loop lag: the time this process was too busy, or too starved of CPU, to run a timer."""

import asyncio
import time
from bisect import bisect_left
from operator import itemgetter

_TICK = 0.01
_NOISE = 0.005
_SHARE = 0.5
_SPANS_KEPT = 100_000


class LagMonitor:
    """Records each span of `time.monotonic()` by which a 10 ms timer came late."""

    def __init__(self) -> None:
        self.longest = 0.0
        self._spans: list[tuple[float, float]] = []
        self._arm()

    def stop(self) -> None:
        self._timer.cancel()

    def lost(self, start: float, end: float) -> float:
        """Return the seconds of lag inside an interval, counting a tick that is overdue right now."""
        if end <= self._due + _NOISE and (not self._spans or self._spans[-1][1] <= start):
            return 0.0
        first = bisect_left(self._spans, start, key=itemgetter(1))
        last = bisect_left(self._spans, end, key=itemgetter(0))
        spans = (*self._spans[first:last], (self._due, time.monotonic()))
        return sum(max(0, min(end, until) - max(start, since)) for since, until in spans)

    def explains(self, start: float, end: float) -> bool:
        """Return whether lag took up so much of a wait that it could be why the wait timed out."""
        return self.lost(start, end) > _SHARE * (end - start)

    def _arm(self) -> None:
        self._due = time.monotonic() + _TICK
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)

    def _tick(self) -> None:
        now = time.monotonic()
        if now - self._due > _NOISE:
            self._spans.append((self._due, now))
            del self._spans[:-_SPANS_KEPT]
            self.longest = max(self.longest, now - self._due)
        self._arm()
