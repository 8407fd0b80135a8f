"""Makes the watch caches of one apiserver fall behind etcd.

A lagging cache holds back what its etcd watch delivers. Its watches and the reads that it serves then
show the past. A read that must be consistent goes to etcd, as it does on a real server.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubejam_base import realtime
from kubejam_etcdshim import api as etcd

MOST_HELD = 100_000
"""A cache that holds back more deliveries than this applies the oldest, even if it is frozen."""


class Lag(NamedTuple):
    since: int
    """The last revision that is not held back."""
    delay: float = math.inf
    """The real seconds for which each later change is held back. Infinity freezes the cache."""


class CacheControl:
    """What all the watch caches of one apiserver have in common. It outlives a restart of the server."""

    def __init__(self, *, serves_consistent_lists: bool = True) -> None:
        self.serves_consistent_lists = serves_consistent_lists
        self.lags: list[Lag] = []
        self.holders: set[HeldEvents] = set()

    def add_lag(self, lag: Lag) -> Callable[[], None]:
        """Begin to lag, and return a function that lets the caches catch up again."""
        self.lags.append(lag)

        def remove() -> None:
            self.lags.remove(lag)
            for holder in list(self.holders):
                holder.release_due()

        return remove


class _Delivery(NamedTuple):
    arrived: float
    events: Sequence[etcd.Event]
    revision: int


class HeldEvents:
    """The deliveries that one cache has received and not yet applied."""

    def __init__(self, control: CacheControl, apply: Callable[[Sequence[etcd.Event], int], None]) -> None:
        self._control = control
        self._apply = apply
        self._held: deque[_Delivery] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def __iter__(self) -> Iterator[etcd.Event]:
        return (event for delivery in self._held for event in delivery.events)

    def add(self, events: Sequence[etcd.Event], revision: int) -> None:
        now = realtime.monotonic()
        self._held.extend(_Delivery(now, (event,), event.kv.mod_revision) for event in events)
        if not events:
            self._held.append(_Delivery(now, (), revision))
        self._control.holders.add(self)
        self.release_due()

    def release_due(self) -> None:
        while self._held and (wait := self._wait(self._held[0])) <= 0:
            self._release_oldest()
        self._set_timer(wait if self._held else math.inf)

    def release_all(self) -> None:
        while self._held:
            self._release_oldest()
        self._set_timer(math.inf)

    def _release_oldest(self) -> None:
        _, events, revision = self._held.popleft()
        self._apply(events, revision)

    def _wait(self, delivery: _Delivery) -> float:
        delays = [lag.delay for lag in self._control.lags if delivery.revision > lag.since]
        if not delays or len(self._held) > MOST_HELD:
            return 0
        return delivery.arrived + max(delays) - realtime.monotonic()

    def _set_timer(self, seconds: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if seconds < math.inf:
            self._timer = asyncio.get_running_loop().call_later(seconds, self.release_due)
        if not self._held:
            self._control.holders.discard(self)
