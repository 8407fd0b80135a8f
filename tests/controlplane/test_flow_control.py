"""Finite capacity, max-in-flight, and API Priority and Fairness."""

import asyncio
from collections import Counter

import pytest

from kubejam_apiserver.flowcontrol.capacity import Capacity
from kubejam_apiserver.flowcontrol.queues import Level, Queuing, Rejected, deal
from kubejam_apiserver.flowcontrol.seats import Claim, share_out
from kubejam_base.clock import Clock
from kubejam_wire.client.stream import Request
from tests.objects import configmap
from tests.rig import Rig
from tests.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
STUCK = {"fault": "capacity", "cost": 1_000_000}
"""With this rule, a request keeps its seat until the rule is removed."""


def send(rig, user, groups="", method="GET", path=MAPS):
    headers = [*rig.server.access().headers(), ("impersonate-user", user)]
    headers += [("impersonate-group", groups)] if groups else []
    return rig.stack.enter_context(rig.client.pool.submit(Request(method, path, headers)))


async def statuses(streams):
    for stream in streams:
        await stream.read_all()
    return Counter(stream.status for stream in streams)


async def metric(rig, name):
    stream = send(rig, "admin", "system:masters", path=f"/metrics?name[]={name}")
    return [line for line in (await stream.read_all()).decode().splitlines() if line.startswith(name)]


async def test_requests_share_the_cores_equally(virtual_time):
    clock = Clock()
    capacity = Capacity(clock, cores=2, cost=10)

    async def ends(seconds):
        await capacity.work(seconds)
        return round(clock.now())

    left = asyncio.create_task(ends(1000))
    asyncio.get_running_loop().call_later(20, left.cancel)
    # Four share two cores until two of them are gone, and then the others have a core each.
    assert await asyncio.gather(ends(1), ends(3), ends(5)) == [20, 40, 60]


async def test_a_list_costs_more_when_it_reads_etcd(stack, monkeypatch):
    rig = await Rig.start(stack, controllers=("none",), consistent_list_from_cache=False)
    for number in range(50):
        await rig.create(configmap(f"map-{number}", {"k": "x" * 10_000}))
    paid = []

    async def note(_, seconds):
        paid.append(seconds)

    monkeypatch.setattr(Capacity, "work", note)
    await rig.server.faults.add({"fault": "capacity"})
    for version in ({"resourceVersion": "0"}, {}):
        await rig.client.get(MAPS, {"labelSelector": "none", **version})
    _, cached, _, from_etcd = paid
    assert from_etcd > 20 * cached > 0


async def test_a_capacity_rule_with_seats_queues_some_and_rejects_the_rest(stack):
    rig = await Rig.start(stack, controllers=("none",))
    rule = await rig.server.faults.add(STUCK | {"seats": 2, "queue": 3})
    streams = [send(rig, "alice") for _ in range(8)]
    await eventually(lambda: sum(stream.status == 429 for stream in streams) == 3)
    rig.server.faults.remove(rule.id)
    assert await statuses(streams) == {200: 5, 429: 3}


async def test_max_in_flight_counts_reads_and_writes_apart_and_spares_the_administrator(stack):
    rig = await Rig.start(stack, controllers=("none",), max_requests_inflight=2)
    rule = await rig.server.faults.add(STUCK)
    reads = [send(rig, "alice") for _ in range(5)]
    await eventually(lambda: len(rig.server.journal.entries()) == 5)
    others = [send(rig, "alice", method="DELETE"), send(rig, "root", "system:masters")]
    await eventually(lambda: len(rig.server.journal.entries()) == 7)
    rig.server.faults.remove(rule.id)
    assert (await statuses(reads), await statuses(others)) == ({200: 2, 429: 3}, {200: 2})
    assert {each.header(b"retry-after") for each in reads if each.status == 429} == {"1"}


async def test_a_flooding_user_is_rejected_while_its_neighbours_and_the_nodes_are_served(stack):
    limits = {"max_requests_inflight": 10, "max_mutating_requests_inflight": 0, "max_streams": 1000}
    rig = await Rig.start(stack, controllers=("none",), priority_and_fairness=True, **limits)
    rule = await rig.server.faults.add(STUCK)
    flood = [send(rig, "mallory") for _ in range(400)]
    others = [send(rig, "alice"), send(rig, "system:node:a", "system:nodes")]
    await eventually(lambda: len(rig.server.journal.entries()) == 402)
    rig.server.faults.remove(rule.id)
    outcomes = await statuses(flood)
    assert await statuses(others) == {200: 2}
    assert 300 < outcomes[200] < 310  # Six queues of 50, and the level's few seats.
    level = await rig.get("prioritylevelconfigurations", "global-default")
    assert flood[-1].header(b"x-kubernetes-pf-prioritylevel-uid") == level["metadata"]["uid"]
    labels = 'flow_schema="global-default",priority_level="global-default",reason="queue-full"'
    name = "apiserver_flowcontrol_rejected_requests_total"
    assert await metric(rig, name) == [f"{name}{{{labels}}} {outcomes[429]}.0"]


async def test_a_light_flow_does_not_wait_behind_a_heavy_one():
    level = Level(1, Queuing(64, 2, 50))
    served = []

    async def run(flow):
        seat = await level.acquire(flow, 1, None)
        await asyncio.sleep(0)
        served.append(flow)
        level.release(seat)

    await asyncio.gather(*(run("heavy") for _ in range(40)), run("light"))
    assert served.index("light") < 5
    assert repr(level) == "<Level 0/1 seats, 0 waiting>"


async def test_a_request_that_waits_too_long_is_rejected_and_leaves_its_queue(virtual_time):
    level = Level(3, Queuing(1, 1, 5))
    await level.acquire("a", 2, None)
    with pytest.raises(Rejected, match="time-out"):
        await level.acquire("a", 2, patience=15)
    assert repr(level) == "<Level 2/3 seats, 0 waiting>"


def test_a_hand_holds_distinct_queues_and_hands_cover_the_deck():
    hands = [deal(f"flow-{number}", 16, 6) for number in range(200)]
    assert {len(set(hand)) for hand in hands} == {6}
    assert set().union(*hands) == set(range(16))


def test_a_busy_level_borrows_only_what_idle_ones_lend():
    idle, busy = Claim(least=30, wanted=30, most=1000), Claim(least=50, wanted=500, most=1000)
    assert share_out(100, [idle, busy]) == [30, 70]
