from collections import Counter

import pytest

from kubejam_apiserver.controllers.nodes.ttl import ttl_for
from kubejam_wire.kube.objects import TTL_ANNOTATION, condition
from tests.objects import node, pod

TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


@pytest.fixture
async def rig(start_rig):
    return await start_rig(controllers=("scheduler", "ttl"))


async def placed(rig):
    await rig.settle()
    return {p["metadata"]["name"]: p["spec"].get("nodeName") for p in await rig.items("pods")}


def requiring(operator, *values):
    term = {"matchExpressions": [{"key": "zone", "operator": operator, "values": values}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


async def test_a_node_takes_110_active_pods_and_finished_ones_make_room(rig):
    await rig.create(node("n"))
    for index in range(112):
        await rig.create(pod(f"p{index}"))
    assert Counter((await placed(rig)).values()) == {"n": 110, None: 2}
    waiting = condition(await rig.get("pods", "p110"), "PodScheduled")
    assert waiting["message"].startswith("0/1 nodes are available: 1 Too many pods. ")
    await rig.client.patch(rig.path("pods", "p0") + "/status", {"status": {"phase": "Succeeded"}})
    assert [name for name, on in (await placed(rig)).items() if not on] == ["p111"]


async def test_pods_spread_over_nodes(rig):
    for name in "xyz":
        await rig.create(node(name))
    for index in range(9):
        await rig.create(pod(f"p{index}"))
    assert Counter((await placed(rig)).values()) == {"x": 3, "y": 3, "z": 3}


@pytest.mark.parametrize(
    ("node_spec", "pod_spec", "fits"),
    [
        ({"taints": [TAINT]}, {}, False),
        ({"taints": [TAINT]}, {"tolerations": [TAINT]}, True),
        ({"taints": [TAINT]}, {"tolerations": [TAINT | {"value": "no"}]}, False),
        ({"taints": [TAINT]}, {"tolerations": [{"operator": "Exists"}]}, True),
        ({"taints": [TAINT | {"effect": "PreferNoSchedule"}]}, {}, True),
        ({"unschedulable": True}, {}, False),
        ({}, {"nodeSelector": {"zone": "a"}}, True),
        ({}, {"nodeSelector": {"zone": "b"}}, False),
        ({}, requiring("In", "a", "b"), True),
        ({}, requiring("NotIn", "a"), False),
        ({}, {"schedulerName": "other"}, False),
        ({}, {"schedulingGates": [{"name": "wait"}]}, False),
    ],
)
async def test_what_keeps_a_pod_off_a_node(rig, node_spec, pod_spec, fits):
    await rig.create(node("n", {"zone": "a"}, **node_spec))
    await rig.create(pod(**pod_spec))
    assert await placed(rig) == {"a": "n" if fits else None}


async def test_a_parked_pod_is_placed_when_a_node_changes(rig):
    await rig.create(node("n", taints=[TAINT]))
    await rig.create(pod())
    assert await placed(rig) == {"a": None}
    await rig.patch("nodes", "n", {"spec": {"taints": None}})
    assert await placed(rig) == {"a": "n"}


async def test_the_cache_ttl_grows_with_the_cluster(rig):
    assert [ttl_for(n) for n in (1, 100, 101, 500, 1000, 2000, 2001)] == [0, 0, 15, 15, 30, 60, 300]
    for index in range(101):
        await rig.create(node(f"n{index}"))
    await rig.settle()
    assert {n["metadata"]["annotations"][TTL_ANNOTATION] for n in await rig.items("nodes")} == {"15"}
