"""An apiserver's finite CPU. The requests in progress share it equally, as goroutines roughly do.

The work is not really done: a request only waits for as long as the work would have taken. With n
requests on c cores, each advances at min(1, c / n). `_progress` is the CPU time that a request
which had been there all along would have got, so each request ends at a known progress, and only
the earliest needs a timer.
"""

import asyncio
import heapq
from itertools import count
from weakref import WeakSet

from kubejam_apiserver.flowcontrol import costs
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import ListWork, Request
from kubejam_base.clock import Clock
from kubejam_wire.server.link import Link


class Capacity:
    def __init__(self, clock: Clock, cores: float, cost: float) -> None:
        """`cost` multiplies what every request costs. Work takes emulated time."""
        self._clock = clock
        self._cores = cores
        self._cost = cost
        self._progress = 0.0
        self._updated = clock.now()
        self._running = 0
        self._ends: list[tuple[float, int, asyncio.Future[None]]] = []
        self._order = count()
        self._timer: asyncio.TimerHandle | None = None
        self.connected: WeakSet[Link] = WeakSet()
        """The connections whose handshake has been paid for."""

    def __repr__(self) -> str:
        return f"<Capacity {self._running} requests on {self._cores:g} cores>"

    async def filter(self, proceed: Handler, request: Request) -> None:
        seconds = costs.BY_VERB.get(request.verb, costs.BY_VERB["delete"])
        if request.exchange.link not in self.connected:
            self.connected.add(request.exchange.link)
            seconds += costs.HANDSHAKE
        request.on_list = self._pay_for_list
        await self.work(seconds)
        await proceed(request)

    async def work(self, seconds: float) -> None:
        """Wait until the caller has had this much CPU time, multiplied by the cost factor."""
        done = asyncio.get_running_loop().create_future()
        self._advance()
        heapq.heappush(self._ends, (self._progress + seconds * self._cost, next(self._order), done))
        self._running += 1
        self._schedule()
        try:
            await done
        finally:
            if done.cancelled():  # The client has left, or the request's deadline has passed.
                self._advance()
                self._running -= 1
                self._schedule()

    def lift(self) -> None:
        """Let every request that is in progress finish now."""
        self._cost = 0
        self._progress = max((end for end, _, _ in self._ends), default=self._progress)
        self._schedule()

    async def _pay_for_list(self, work: ListWork) -> None:
        per_byte = costs.PER_BYTE_IN_PROTOBUF if work.protobuf else costs.PER_BYTE_IN_JSON
        scanning = work.objects_scanned * costs.PER_OBJECT_SCANNED
        await self.work(
            scanning + work.bytes_from_etcd * costs.PER_BYTE_FROM_ETCD + work.bytes_sent * per_byte
        )

    @property
    def _rate(self) -> float:
        return min(1, self._cores / self._running) if self._running else 0

    def _advance(self) -> None:
        now = self._clock.now()
        self._progress += (now - self._updated) * self._rate
        self._updated = now

    def _schedule(self) -> None:
        while self._ends and (self._ends[0][0] <= self._progress or self._ends[0][2].cancelled()):
            if not (done := heapq.heappop(self._ends)[2]).cancelled():
                done.set_result(None)
                self._running -= 1
        if self._timer is not None:
            self._timer.cancel()
        if self._ends:
            self._timer = self._clock.call_later(
                (self._ends[0][0] - self._progress) / self._rate, self._on_timer
            )

    def _on_timer(self) -> None:
        self._advance()
        self._schedule()
