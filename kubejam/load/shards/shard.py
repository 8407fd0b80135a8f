"""One shard's part of the load, and the course of one step."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from kubejam.load.cluster.requests import current_version
from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation, Tally, Tick
from kubejam.load.measure.watching import WatchedObject, Writes
from kubejam.load.plan import Plan
from kubejam.load.profile import Fleet, Watches, scaled
from kubejam.load.traffic.arrivals import Schedule, pace
from kubejam.load.traffic.kubelets import BackgroundCall, Kubelets, describe
from kubejam.load.traffic.pods import Pods
from kubejam.load.traffic.requests import Source
from kubejam.load.traffic.sender import USER_AGENT, Sender
from kubejam.load.traffic.watches import HeldWatch, Subject
from kubejam_base.clock import Clock
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import Tasks, a_few_at_a_time, together
from kubejam_kubelet.naming import guest_nodes
from kubejam_kubelet.releases import find_release
from kubejam_wire.client.pool import Pool
from kubejam_wire.client.stream import Stream
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, Client

_SET_UP_TIMEOUT = 60.0
_STALLED = 3.0
"""Set-up goes on without what has made no progress for this long. A starved node never will."""
_OPENING_AT_ONCE = 64
_MOST_TICKS = 300
_POLL = 0.02


class Shard:
    def __init__(self, access: Access, plan: Plan, index: int, exits: AsyncExitStack) -> None:
        profile = plan.profile
        rng = random.Random(f"{plan.profile.seed}/{index}")
        self._access = access
        self._plan = plan
        self._index = index
        self._meter = meter = Meter(access.credentials.rejected)
        exits.callback(meter.overload.stop)
        self._writes = writes = Writes(meter, index)
        self._sender = sender = Sender(access, profile, meter, rng)
        exits.push_async_callback(sender.aclose)
        self._client = self._new_client(sender.own_pool)
        self._sources = [
            Source(
                entry, plan.factory(plan.resources[entry.resource], f"s{index}r{number}"), sender, writes, rng
            )
            for number, entry in enumerate(profile.requests)
        ]
        self._held: list[list[HeldWatch]] = [[] for _ in profile.watches]
        exits.callback(self._stop_watches)
        self._flows: list[tuple[Schedule, Callable[[float], None]]] = []
        self._kubelets: Kubelets | None = None
        if (fleet := profile.fleet) is not None:
            release = find_release(str(fleet.release), fleet.strategy)
            self._kubelets = Kubelets(access, Clock(plan.speed), release, meter, writes, rng)
            exits.push_async_callback(self._kubelets.aclose)
            pool = Pool(access.endpoint)
            pool.observe = self._observe_fleet
            meter.pools.append(pool)
            exits.push_async_callback(pool.aclose)
            self._pods = Pods(plan, fleet, index, self._new_client(pool), sender, writes, rng)
            exits.push_async_callback(self._pods.aclose)
        tasks = Tasks()
        tasks.spawn(sender.enforce_timeout())
        exits.push_async_callback(tasks.aclose)

    async def prepare(self, scale: float) -> None:
        """Grow to a step's load, and make what its requests will use up."""
        plan = self._plan
        meter = self._meter
        meter.since = math.inf if plan.profile.lead_in else -math.inf
        self._flows = []
        for number, source in enumerate(self._sources):
            entry = source.entry
            rates = entry.rate * scale, entry.final_rate * scale
            schedule = Schedule(plan.profile, *rates, f"{scale}/{number}", self._index, plan.shards)
            self._flows.append((schedule, source.send))
            meter.row(source.operation)
            if entry.verb == "delete":
                await source.create_objects_to_delete(self._client, schedule)
        if self._sources or self._held:
            # On a connection that an earlier step has filled, this request would wait for good.
            pairs = zip(self._sender.clients, self._sender.pools, strict=True)
            await a_few_at_a_time((client for client, pool in pairs if not pool.connections), _dial)
        if plan.profile.fleet is not None:
            await self._grow_fleet(plan.profile.fleet, scale)
        for watches, held in zip(plan.profile.watches, self._held, strict=True):
            await self._grow_watches(watches, held, scale)

    async def run(self, delay: float, report: Callable[[Tick], None]) -> None:
        profile = self._plan.profile
        meter = self._meter
        start = time.monotonic() + delay
        length = profile.lead_in + profile.duration
        meter.tally.starts.append(time.time() + delay)
        meter.since = start + profile.lead_in if profile.lead_in else -math.inf
        meter.until = start + length
        await asyncio.sleep(delay)
        meter.restart_tick()
        ticking = Tasks()
        cpu = time.process_time()
        ticking.spawn(self._tick(start, math.ceil(length / _MOST_TICKS), report))
        try:
            await together(pace(meter, schedule, start, send) for schedule, send in self._flows)
            await asyncio.sleep(meter.until - time.monotonic())
            await self._drain()
        finally:
            meter.tally.cpu_seconds = time.process_time() - cpu
            meter.tally.seconds = meter.end_tick(start).at
            await ticking.aclose()

    def close_step(self) -> Tally:
        if self._kubelets is not None:
            self._kubelets.record_silences()
        self._writes.give_up()
        return self._meter.close()

    async def _tick(self, start: float, period: int, report: Callable[[Tick], None]) -> None:
        while True:
            await asyncio.sleep(start + period * (len(self._meter.tally.ticks) + 1) - time.monotonic())
            report(self._meter.end_tick(start))

    async def _drain(self) -> None:
        meter = self._meter
        deadline = time.monotonic() + self._plan.profile.drain_seconds
        waited_for = meter.outstanding()
        while (waited_for or self._writes.owed) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL)
            while waited_for and waited_for[-1] not in meter.open:
                waited_for.pop()

    async def _grow_fleet(self, fleet: Fleet, scale: float) -> None:
        assert self._kubelets is not None
        plan = self._plan
        pods = self._pods
        nodes = scaled(fleet.nodes, scale)
        own = guest_nodes(nodes, "kubejam", plan.run)[self._index :: plan.shards]
        new = own[len(self._kubelets.running) :]
        await a_few_at_a_time(new, self._kubelets.start)
        if own and fleet.pods_per_node:
            await pods.watch(self._client)
            await a_few_at_a_time((node.name for _ in range(fleet.pods_per_node) for node in new), pods.add)
            await _until_none(lambda: len(pods.starting))
            for name, rate, send in (
                ("churn", fleet.churn, pods.churn),
                ("updates", fleet.updates, pods.update),
            ):
                share = self._index, min(plan.shards, nodes)
                self._flows.append((Schedule(plan.profile, rate * scale, rate * scale, name, *share), send))

    async def _grow_watches(self, watches: Watches, held: list[HeldWatch], scale: float) -> None:
        plan = self._plan
        resource = self._plan.resources[watches.resource]
        factory = plan.factory(resource)
        variant = "one object" if watches.scope == "object" else ""
        subject = Subject(
            Operation("watches", "watch", resource.name, variant), factory.path, self._saw_write
        )
        version = await current_version(self._client, factory.path)
        names = factory.shared_names()
        numbers = range(self._index, scaled(watches.count, scale), plan.shards)[len(held) :]
        moving = True
        for first in range(0, len(numbers), _OPENING_AT_ONCE):
            batch = []
            for number in numbers[first : first + _OPENING_AT_ONCE]:
                name = names[number % len(names)] if variant else ""
                params = {"fieldSelector": f"metadata.name={name}"} if name else {}
                self._writes.watchers[f"{factory.path}/{name}".rstrip("/")] += 1
                batch.append(HeldWatch(self._sender, subject, params, version))
            held += batch
            moving = moving and await _until_none(partial(self._opening, batch))

    def _opening(self, batch: list[HeldWatch]) -> int:
        """A watch that waits on a full connection is not on its way."""
        full = any(pool.full for pool in self._sender.pools)
        return sum(w.opening and not (full and w.call.stream and w.call.stream.waiting) for w in batch)

    def _saw_write(self, event_type: str, obj: WatchedObject, since: float) -> None:
        if event_type != "DELETED":
            self._writes.seen(obj.metadata, since)

    def _stop_watches(self) -> None:
        for held in self._held:
            for watch in held:
                watch.stop()

    def _observe_fleet(self, stream: Stream) -> Call:
        call = BackgroundCall(
            self._meter, describe("fleet", stream.request, self._access.path_prefix), time.monotonic()
        )
        call.attach(stream)
        return call

    def _new_client(self, pool: Pool) -> Client:
        return Client(self._access, pool, Clock(), user_agent=f"{USER_AGENT}-setup", timeout=_SET_UP_TIMEOUT)


async def _dial(client: Client) -> None:
    """So that the first requests do not pay for a handshake."""
    try:
        async with asyncio.timeout(_SET_UP_TIMEOUT):
            await client.get("/version")
    except (*REQUEST_ERRORS, TimeoutError) as error:
        raise CannotRun(f"cannot open a connection: {str(error) or 'the server does not answer'}") from error


async def _until_none(remaining: Callable[[], int]) -> bool:
    """False if it has stalled."""
    last = -1
    since = time.monotonic()
    while left := remaining():
        if left != last:
            last = left
            since = time.monotonic()
        elif time.monotonic() - since > _STALLED:
            return False
        await asyncio.sleep(_POLL)
    return True
