"""The seats and queues of one priority level.

A request needs some seats to run. If they are taken, it joins the shortest of the few queues that
its flow is dealt (shuffle sharding), so one heavy flow fills its own queues and no others. Free
seats go to the queue that has had the least service, counted in seat-seconds (fair queuing).
"""

import asyncio
import hashlib
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from kubejam_base import realtime

_ASSUMED_SECONDS = 0.003
"""A queue is charged this for a request that starts, and the difference when the request ends."""


class Queuing(NamedTuple):
    queues: int
    hand_size: int
    queue_length: int


class Rejected(Exception):
    """Its text is the reason that the real server's metrics give."""


@dataclass(eq=False, slots=True)
class _Queue:
    waiting: deque["Seat"] = field(default_factory=deque)
    seats: int = 0
    """The seats of its waiting and running requests."""
    service: float = 0.0


@dataclass(eq=False, slots=True)
class Seat:
    """One request's claim on a level."""

    width: int
    queue: _Queue
    granted: asyncio.Future[None]
    started: float = 0.0


class Level:
    def __init__(self, limit: int, queuing: Queuing | None) -> None:
        """Without `queuing`, a request that finds no free seat is rejected."""
        self.limit = limit
        self.queuing = queuing
        self.in_use = 0
        self.demand = 0
        """The seats of all waiting and running requests."""
        self.peak_demand = 0
        self._queues: dict[int, _Queue] = {}
        self._backlogged: dict[_Queue, None] = {}
        self._service = 0.0

    def __repr__(self) -> str:
        return f"<Level {self.in_use}/{self.limit} seats, {self.demand - self.in_use} waiting>"

    async def acquire(self, flow: str, width: int, patience: float | None) -> Seat:
        """Wait up to `patience` real seconds for seats, or raise Rejected. Call `release` afterwards."""
        seat = self._enqueue(flow, width)
        if seat.granted.done():
            return seat
        try:
            async with asyncio.timeout(patience):
                await asyncio.shield(seat.granted)
        except BaseException as error:
            self.release(seat)
            if isinstance(error, TimeoutError):
                raise Rejected("time-out") from None
            raise
        return seat

    def release(self, seat: Seat) -> None:
        queue = seat.queue
        queue.seats -= seat.width
        self.demand -= seat.width
        if seat.granted.done():
            self.in_use -= seat.width
            queue.service += (realtime.monotonic() - seat.started - _ASSUMED_SECONDS) * seat.width
        else:
            queue.waiting.remove(seat)
            if not queue.waiting:
                del self._backlogged[queue]
        self.dispatch()

    def dispatch(self) -> None:
        """Start waiting requests for as long as the next one fits."""
        while self._backlogged:
            queue = min(
                self._backlogged, key=lambda each: each.service + each.waiting[0].width * _ASSUMED_SECONDS
            )
            if not self._fits(queue.waiting[0].width):
                return
            seat = queue.waiting.popleft()
            del self._backlogged[queue]
            if queue.waiting:  # It goes to the back, so that queues with equal service take turns.
                self._backlogged[queue] = None
            self._service = max(self._service, queue.service)
            queue.service += seat.width * _ASSUMED_SECONDS
            self.in_use += seat.width
            seat.started = realtime.monotonic()
            seat.granted.set_result(None)

    def _enqueue(self, flow: str, width: int) -> Seat:
        hand = deal(flow, self.queuing.queues, self.queuing.hand_size) if self.queuing else [0]
        queue = min(
            (self._queues.setdefault(number, _Queue()) for number in hand), key=lambda each: each.seats
        )
        if self.queuing is None and not self._fits(width):
            raise Rejected("concurrency-limit")
        if self.queuing and self.in_use >= self.limit and len(queue.waiting) >= self.queuing.queue_length:
            raise Rejected("queue-full")
        if not queue.waiting:  # A queue earns no credit while it is idle.
            queue.service = max(queue.service, self._service) if queue.seats else self._service
        seat = Seat(width, queue, asyncio.get_running_loop().create_future())
        queue.waiting.append(seat)
        queue.seats += width
        self.demand += width
        self.peak_demand = max(self.peak_demand, self.demand)
        self._backlogged[queue] = None
        self.dispatch()
        return seat

    def _fits(self, width: int) -> bool:
        """A request that is wider than the whole level runs when nothing else does."""
        return self.in_use + width <= self.limit or self.in_use == 0


def deal(flow: str, deck_size: int, hand_size: int) -> list[int]:
    """Return the distinct queues of a flow, which are always the same for the same flow."""
    entropy = int.from_bytes(hashlib.sha256(flow.encode()).digest()[:8], "little")
    hand: list[int] = []
    for left in range(deck_size, deck_size - hand_size, -1):
        entropy, card = divmod(entropy, left)
        for taken in sorted(hand):
            card += card >= taken
        hand.append(card)
    return hand
