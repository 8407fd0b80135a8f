from tests.objects import node


async def taints(rig, name):
    await rig.settle()
    found = (await rig.get("nodes", name))["spec"].get("taints", ())
    return {(taint["key"].removeprefix("node.kubernetes.io/"), taint["effect"]) for taint in found}


async def test_a_silent_node_among_healthy_ones_gets_both_taints_after_the_grace_period(rig):
    await rig.kubelet()
    await rig.create(node("silent"))
    await rig.clock.sleep(45)
    assert await taints(rig, "silent") == set()
    await rig.clock.sleep(15)
    assert await taints(rig, "silent") == {("unreachable", "NoSchedule"), ("unreachable", "NoExecute")}
    assert await taints(rig, "node-0") == set()


async def test_taints_follow_readiness_and_cordons_and_leave_others_alone(rig):
    await rig.create(node("n", taints=[{"key": "mine", "effect": "NoSchedule"}]))
    failing = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    await rig.client.patch(rig.path("nodes", "n") + "/status", failing)
    await rig.patch("nodes", "n", {"spec": {"unschedulable": True}})
    assert {key for key, _ in await taints(rig, "n")} == {"mine", "not-ready", "unschedulable"}
