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
from kubejam_wire.kube.media import JSON, PROTOBUF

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


class RequestMaker:
    """Builds requests with one user's credentials, in one encoding."""

    def __init__(self, access: Access, *, protobuf: bool = False, gzip: bool = False) -> None:
        self._access = access
        accept = f"{PROTOBUF},{JSON}" if protobuf else JSON  # A custom resource comes only as JSON.
        self._headers: tuple[tuple[str, str], ...] = (("accept", accept), ("user-agent", USER_AGENT))
        if gzip:
            self._headers += (("accept-encoding", "gzip"),)

    def __call__(self, method: str, target: str, body: bytes = b"", content_type: str = JSON) -> Request:
        headers = (*self._headers, *self._access.headers())
        if body:
            headers += (("content-type", content_type),)
        return Request(method, self._access.path_prefix + target, headers, body)


class Sender:
    def __init__(self, access: Access, profile: Profile, meter: Meter, rng: random.Random) -> None:
        self.access = access
        self.meter = meter
        self.pools = [
            Pool(access.endpoint, _POLICIES[profile.pool], rng=rng) for _ in range(profile.connections)
        ]
        self.clients = [Client(access, pool, Clock(), user_agent=USER_AGENT) for pool in self.pools]
        self.own_pool = Pool(access.endpoint)
        """The connections for set-up and for observing, which must not wait behind the load."""
        self._turns = cycle(self.pools)
        self._timeout = profile.timeout
        meter.pools += self.pools

    def send(self, call: Call, request: Request) -> None:
        """Send a request, unless so many are unanswered that they would exhaust the generator's memory."""
        meter = self.meter
        if len(meter.open) > _MOST_IN_FLIGHT:
            if meter.overload.saturated and call.due >= meter.since:
                meter.tally.count("late")
            call.give_up(time.monotonic())
            return
        stream = next(self._turns).submit(request)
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
