"""Sends one shard's part of the load, one step at a time."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

from kubejam.load import profile as profiles
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Tally, Tick
from kubejam.load.measure.watching import Writes
from kubejam.load.plan import Plan
from kubejam.load.profile import scaled
from kubejam.load.traffic.arrivals import Schedule, pace
from kubejam.load.traffic.background import observe, operation_of
from kubejam.load.traffic.kubelets import KubeletObserver
from kubejam.load.traffic.pods import Pods
from kubejam.load.traffic.requests import Source
from kubejam.load.traffic.sender import USER_AGENT, Sender
from kubejam.load.traffic.waiting import POLL, wait_until_none
from kubejam.load.traffic.watches import HeldWatches
from kubejam_base.clock import Clock
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import Tasks, a_few_at_a_time, together
from kubejam_kubelet.fleet import Fleet
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, Client

_SET_UP_TIMEOUT = 60.0
_MOST_TICKS = 300


class Shard:
    def __init__(self, access: Access, plan: Plan, index: int, exits: AsyncExitStack) -> None:
        """Whatever it opens is closed by `exits`."""
        profile = plan.profile
        rng = random.Random(f"{profile.seed}/{index}")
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
            Source(entry, plan, f"s{index}r{number}", sender, writes, rng)
            for number, entry in enumerate(profile.requests)
        ]
        self._held = [HeldWatches(entry, plan, sender, writes, rng) for entry in profile.watches]
        for held in self._held:
            exits.push_async_callback(held.aclose)
        self._flows: list[tuple[Schedule, Callable[[float], None]]] = []
        if profile.fleet is not None:
            self._make_fleet(profile.fleet, rng, exits)
        tasks = Tasks()
        tasks.spawn(sender.enforce_timeout())
        exits.push_async_callback(tasks.aclose)

    def _make_fleet(self, fleet: profiles.Fleet, rng: random.Random, exits: AsyncExitStack) -> None:
        access = self._access
        meter = self._meter
        clock = Clock(self._plan.speed)
        self._kubelets = KubeletObserver(
            meter, self._writes, clock, access.path_prefix, has_lease=self._plan.release().lease
        )
        self._fleet = Fleet(
            access,
            clock,
            self._plan.release(),
            rng.getrandbits(64),
            own_names=self._plan.nodes_have_own_names,
            before_start=self._kubelets.attach,
        )
        exits.push_async_exit(self._fleet)
        pool = Pool(access.endpoint)
        pool.observe = lambda each: observe(
            meter, operation_of("fleet", each.request, access.path_prefix), each
        )
        meter.pools.append(pool)
        exits.push_async_callback(pool.aclose)
        client = self._new_client(pool)
        self._pods = Pods(self._plan, fleet, self._index, client, self._sender, self._writes, rng)
        exits.push_async_callback(self._pods.aclose)

    async def prepare(self, scale: float) -> None:
        """Grow to a step's load, and make what its requests will use up."""
        plan = self._plan
        meter = self._meter
        meter.since = math.inf if plan.profile.lead_in else -math.inf
        if not plan.profile.lead_in:
            meter.note_open_watches()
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
        for held in self._held:
            await held.grow(self._client, range(self._index, scaled(held.entry.count, scale), plan.shards))

    async def run(self, delay: float, report: Callable[[Tick], None]) -> None:
        profile = self._plan.profile
        meter = self._meter
        start = time.monotonic() + delay
        length = profile.lead_in + profile.duration
        meter.tally.starts.append(time.time() + delay)
        meter.since = start + profile.lead_in if profile.lead_in else -math.inf
        meter.until = start + length
        meter.sliced_from = start + profile.lead_in
        await asyncio.sleep(delay)
        meter.restart_tick()
        ticking = Tasks()
        cpu = time.process_time()
        ticking.spawn(self._tick(start, math.ceil(length / _MOST_TICKS), report))
        if profile.lead_in:
            ticking.spawn(self._note_open_watches_when_counting_begins())
        try:
            await together(pace(meter, schedule, start, send) for schedule, send in self._flows)
            await asyncio.sleep(meter.until - time.monotonic())
            await self._drain()
        finally:
            meter.tally.cpu_seconds = time.process_time() - cpu
            meter.tally.seconds = meter.end_tick(start).at
            await ticking.aclose()

    def close_step(self) -> Tally:
        meter = self._meter
        if (fleet := self._plan.profile.fleet) is not None:
            self._kubelets.record_silences()
            meter.tally.count("pods", len(self._fleet.nodes) * fleet.pods_per_node)
            meter.tally.count("pods_removed", self._pods.removed_by_others)
        wanted = sum(len(held.reflectors) for held in self._held)
        opened = sum(most for each, most in meter.most_watches.items() if each.source == "watches")
        meter.tally.count("watches", wanted)
        meter.tally.count("watches_unopened", max(0, wanted - opened))
        self._writes.give_up()
        return meter.close()

    async def _tick(self, start: float, period: int, report: Callable[[Tick], None]) -> None:
        while True:
            await asyncio.sleep(start + period * (len(self._meter.tally.ticks) + 1) - time.monotonic())
            report(self._meter.end_tick(start))

    async def _note_open_watches_when_counting_begins(self) -> None:
        await asyncio.sleep(self._meter.since - time.monotonic())
        self._meter.note_open_watches()

    async def _drain(self) -> None:
        meter = self._meter
        deadline = time.monotonic() + self._plan.profile.drain_seconds
        waited_for = meter.outstanding()
        while (waited_for or self._writes.owed) and time.monotonic() < deadline:
            await asyncio.sleep(POLL)
            while waited_for and waited_for[-1] not in meter.open:
                waited_for.pop()

    async def _grow_fleet(self, fleet: profiles.Fleet, scale: float) -> None:
        plan = self._plan
        pods = self._pods
        nodes = plan.nodes(scale)
        own = nodes[self._index :: plan.shards]
        new = own[len(self._fleet.nodes) :]
        await self._fleet.start(new)
        if own and fleet.pods_per_node:
            await pods.watch(self._client)
            await a_few_at_a_time((node.name for _ in range(fleet.pods_per_node) for node in new), pods.add)
            await wait_until_none(lambda: len(pods.starting))
            for name, rate, send in (
                ("churn", fleet.churn, pods.churn),
                ("updates", fleet.updates, pods.update),
            ):
                share = self._index, min(plan.shards, len(nodes))
                self._flows.append((Schedule(plan.profile, rate * scale, rate * scale, name, *share), send))

    def _new_client(self, pool: Pool) -> Client:
        return Client(self._access, pool, Clock(), user_agent=f"{USER_AGENT}-setup", timeout=_SET_UP_TIMEOUT)


async def _dial(client: Client) -> None:
    """Open a connection now, so that the first requests do not pay for a handshake."""
    try:
        async with asyncio.timeout(_SET_UP_TIMEOUT):
            await client.get("/version")
    except (*REQUEST_ERRORS, TimeoutError) as error:
        raise CannotRun(f"cannot open a connection: {str(error) or 'the server does not answer'}") from error
