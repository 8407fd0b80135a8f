"""Tells whether the controller has gone quiet.

The server sees no reconcile, and a controller that is starting, backing off or waiting for a
processor is as silent as one that has finished. So time is measured on a clock of its own, which
nearly stops while the controller is at work, and while this process itself is delayed. On a busy
machine every wait then stretches by itself.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from kubejam.explore.judging.fields import changed_fields
from kubejam.explore.trace import Change, Ref
from kubejam_apiserver.front.request import Request
from kubejam_wire.server.exchange import Exchange

LONGEST_START = 30.0
"""How long a controller may idle before its first read, or between two polls."""

_RATE_WHILE_WORKING = 0.15
"""The clock does not stop altogether, because a controller may spin."""
_MOST_OBJECTS = 3000
_MOST_REPEATS = 100
_QUIET_OF_TIMES = 1.2
"""A change of nothing but a time needs only this much quiet. It is over a second, as timestamps are."""


class Activity:
    def __init__(self) -> None:
        self.now = 0.0
        self.last_progress = 0.0
        """When the store last changed in more than a time, or a step, a fault or a restart happened."""
        self.last_request = 0.0
        self.longest_pause = 0.0
        self.has_connected = False
        self.has_read = False
        """Whether the controller's current process has read anything."""
        self.is_down = False
        """Whether its process is dead. A request that the process had sent may still arrive."""
        self.has_polled = False
        """Whether the controller has made the same read twice."""
        self.unseen: set[str] = set()
        """The resources that the workload has changed, and that the controller has yet to read again."""
        self.watches: dict[Exchange, str] = {}
        self.changes_in_step: Counter[Ref] = Counter()
        self._last_change = 0.0
        self._in_flight = 0
        self._reads: Counter[Ref] = Counter()
        self._has_watched = False
        self._longest_silence = 0.0

    @property
    def polls(self) -> bool:
        return not self._has_watched

    @property
    def poll_period(self) -> float:
        """The longest time between two requests of a controller that never watches, and 0 for any other."""
        return self._longest_silence if self.polls else 0

    @property
    def watched(self) -> frozenset[str]:
        return frozenset(self.watches.values())

    @property
    def is_looping(self) -> bool:
        """Whether the controller has made so many changes in this step that waiting is of no use."""
        counts = self.changes_in_step
        return len(counts) > _MOST_OBJECTS or max(counts.values(), default=0) > _MOST_REPEATS + 3 * len(
            counts
        )

    def advance(self, seconds: float, *, working: bool) -> None:
        self.now += seconds * (_RATE_WHILE_WORKING if working or self._in_flight else 1)

    def is_quiet(self, seconds: float) -> bool:
        since_change = self.now - self._last_change
        return self.now - self.last_progress >= seconds and since_change >= min(seconds, _QUIET_OF_TIMES)

    def restart_timer(self) -> None:
        self.last_progress = self.now

    def note_change(self, change: Change) -> None:
        self._last_change = self.now
        if change.actor == "controller":
            self.changes_in_step[change.ref] += 1
        if change.old and change.new and not any(changed_fields(change.old, change.new)):
            return
        if change.actor != "workload" and self.has_read:
            self.longest_pause = max(self.longest_pause, self.now - self.last_progress - self.poll_period)
        self.restart_timer()
        resource = change.ref.resource
        is_read = any(ref.resource == resource for ref in self._reads)
        if change.actor == "workload" and is_read and resource not in self.watched:
            self.unseen.add(resource)

    @contextmanager
    def serving(self, request: Request, ref: Ref, *, is_read: bool) -> Iterator[None]:
        if self.has_read:
            self._longest_silence = max(self._longest_silence, self.now - self.last_request)
        self.last_request = self.now
        if is_read and not self.is_down:
            self._note_read(request, ref)
        self._in_flight += not request.long_running
        try:
            yield
        finally:
            self._in_flight -= not request.long_running

    def _note_read(self, request: Request, ref: Ref) -> None:
        if not self.has_read or ref.resource in self.unseen:
            self.restart_timer()
        self.has_read = True
        self.unseen.discard(ref.resource)
        self._reads[ref] += 1
        self.has_polled |= self._reads[ref] > 1 and self._longest_silence > 0
        if request.verb == "watch":
            self._has_watched = True
            exchange = request.exchange
            self.watches[exchange] = ref.resource
            exchange.when_ended(lambda: self._forget(exchange))

    def _forget(self, watch: Exchange) -> None:
        del self.watches[watch]
