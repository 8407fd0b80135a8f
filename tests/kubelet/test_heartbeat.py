from dataclasses import replace

import pytest

from kubejam_base.errors import CannotRun
from kubejam_kubelet.naming import native_nodes
from kubejam_wire.client.pool import GO_1_11
from kubejam_wire.kube.objects import condition, condition_is_true
from tests.objects import configmap, mounting, node, pod


async def until_readiness(rig, wanted, within=70):
    async def holds():
        obj = await rig.get("nodes", "node-0")
        return obj if condition(obj, "Ready")["status"] == wanted else None

    return await rig.until(holds, within)


def count(rig, start):
    return sum(request.startswith(start) for request in rig.requests)


async def test_without_a_lease_every_round_posts_status_and_counts_at_any_speed(start_rig):
    rig = await start_rig(speed=20, node_grace_period=25)
    await rig.kubelet("1.13.3")
    await rig.clock.sleep(305)
    assert 25 <= count(rig, "PATCH /api/v1/nodes/node-0/status?timeout=1s") <= 30
    assert count(rig, "GET /api/v1/nodes/node-0?resourceVersion=0&timeout=1s") >= 25
    assert await rig.items("events", fieldSelector="reason=NodeNotReady") == []


async def test_with_a_lease_quiet_rounds_send_nothing_else(rig):
    await rig.kubelet()
    await rig.clock.sleep(15)
    rig.requests.clear()
    await rig.clock.sleep(130)
    assert 12 <= count(rig, "PUT /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/") <= 13
    assert count(rig, "GET /api/v1/nodes/") == count(rig, "PATCH /api/v1/nodes/") == 0
    lease = await rig.get("leases", "node-0", "kube-node-lease")
    assert lease["spec"]["leaseDurationSeconds"] == 20, "40 emulated seconds at speed 2"
    await until_readiness(rig, "True")


async def test_a_silent_node_and_its_pods_recover_when_heartbeats_resume(rig):
    first = await rig.kubelet()
    await rig.create(pod())
    running = await rig.until_field("pods", "a", "status.phase", "Running")
    await first.aclose()
    down = await until_readiness(rig, "Unknown")
    assert rig.clock.now() >= 50 and condition(down, "DiskPressure")["reason"] == "NodeStatusUnknown"
    await rig.settle()
    taints = (await rig.get("nodes", "node-0"))["spec"]["taints"]
    assert [(t["key"], t["effect"]) for t in taints] == [("node.kubernetes.io/unreachable", "NoSchedule")]
    assert not condition_is_true(await rig.get("pods", "a"), "Ready")

    await rig.kubelet()
    await rig.until_field("nodes", "node-0", "spec.taints", None)
    await rig.clock.sleep(5)
    recovered = await rig.get("pods", "a")
    assert condition_is_true(recovered, "Ready")
    assert recovered["status"]["containerStatuses"] == running["status"]["containerStatuses"]


@pytest.mark.parametrize(("release", "limit", "closes"), [("1.13.3", 6, True), ("1.34", 8, False)])
async def test_the_second_starved_heartbeat_calls_the_hook(start_rig, release, limit, closes):
    rig = await start_rig(max_streams=limit)
    kubelet = await rig.kubelet(release, pool=GO_1_11)
    for name in "abc":
        await rig.create(configmap(name))
    await rig.create(pod(**mounting("a", "b", "c")))
    await rig.until(lambda: kubelet.heartbeat.failed == 1)
    assert kubelet.pool.dialled == 1
    await rig.until(lambda: kubelet.heartbeat.failed == 2)
    await rig.clock.sleep(3)
    assert kubelet.pool.dialled == (2 if closes else 1)
    assert all(failure.starved for failure in kubelet.heartbeat.recent_failures)


async def test_an_existing_node_is_adopted_only_where_that_is_allowed(rig):
    await rig.create(node("node-0"))
    with pytest.raises(CannotRun, match=r"cannot register the node node-0: .* already exists"):
        await rig.kubelet(identity=replace(native_nodes(1)[0], may_adopt=False))


async def test_a_deleted_node_stops_heartbeating_and_says_so(rig, caplog):
    await rig.kubelet()
    await rig.clock.sleep(5)
    await rig.delete("nodes", "node-0")
    await rig.clock.sleep(5)
    rig.requests.clear()
    await rig.clock.sleep(60)
    assert rig.requests == [] and "node-0 was deleted" in caplog.text
