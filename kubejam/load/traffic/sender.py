"""Puts operations on a shard's connections, without a task for any of them."""

import asyncio
import random
import time
from itertools import cycle, takewhile

from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.profile import Profile
from kubejam_base.clock import Clock
from kubejam_wire.client.errors import TransportError
from kubejam_wire.client.pool import GO_1_11, GO_CURRENT, Pool
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import Client, RequestTimeout

USER_AGENT = "kubejam-load"

_POLICIES = {"dial": GO_CURRENT, "wait": GO_1_11}
_MOST_IN_FLIGHT = 50_000
_LONGEST_SWEEP = 0.1


class _Discard:
    def on_data(self, data: bytes) -> None:
        pass

    def on_end(self, error: TransportError | None) -> None:
        pass


_DISCARD = _Discard()


class Sender:
    def __init__(self, access: Access, profile: Profile, meter: Meter, rng: random.Random) -> None:
        self.meter = meter
        self.pools = [
            Pool(access.endpoint, _POLICIES[profile.pool], rng=rng) for _ in range(profile.connections)
        ]
        self.clients = [Client(access, pool, Clock(), user_agent=USER_AGENT) for pool in self.pools]
        self.prepare = self.clients[0].prepare
        self.own_pool = Pool(access.endpoint)
        """For set-up and for looking on, which must not wait behind the load."""
        self._turns = cycle(self.pools)
        self._timeout = profile.timeout
        meter.pools += self.pools

    def send(self, call: Call, request: Request, pool: Pool | None = None) -> None:
        """A server that has stopped answering must not exhaust the generator's memory."""
        meter = self.meter
        if len(meter.open) > _MOST_IN_FLIGHT and not call.background:
            if meter.overload.saturated and call.due >= meter.since:
                meter.tally.count("late")
            call.give_up(time.monotonic())
            return
        stream = (pool or next(self._turns)).submit(request)
        call.attach(stream)
        stream.follow(_DISCARD)

    async def enforce_timeout(self) -> None:
        while True:
            await asyncio.sleep(min(_LONGEST_SWEEP, max(self._timeout / 10, 0.001)))
            self._time_out(time.monotonic() - self._timeout)

    async def aclose(self) -> None:
        await asyncio.gather(*(pool.aclose() for pool in (*self.pools, self.own_pool)))

    def _time_out(self, cutoff: float) -> None:
        for call in list(takewhile(lambda each: each.due < cutoff, self.meter.open)):
            if isinstance(call, Call) and not call.background and call.stream is not None:
                call.stream.cancel(RequestTimeout(starved=call.stream.waiting))
