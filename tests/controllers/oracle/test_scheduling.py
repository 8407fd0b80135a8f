import pytest

from tests.controllers.oracle.world import APP, HOSTNAME
from tests.objects import container

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NOT_HELPFUL = "1 Preemption is not helpful for scheduling"
NO_VICTIMS = "1 No preemption victims found for incoming pod"


def asking(name, cpu, **fields):
    return container(name, resources={"requests": {"cpu": cpu}}, **fields)


def near(kind, key=HOSTNAME, labels=APP, **term):
    return {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": labels}, **term}]}}


def spread(**fields):
    constraint = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    return [constraint | {"labelSelector": {"matchLabels": APP}} | fields]


def pinned_to(node):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


@pytest.mark.parametrize(
    ("node", "pod", "reasons", "preemption"),
    [
        ({}, {"cpu": "2"}, "1 Insufficient cpu", NO_VICTIMS),
        ({}, {"cpu": "5"}, "1 Insufficient cpu", NOT_HELPFUL),
        ({}, {"initContainers": [asking("init", "2")]}, "1 Insufficient cpu", NO_VICTIMS),
        (
            {},
            {"cpu": "600m", "initContainers": [asking("sidecar", "600m", restartPolicy="Always")]},
            "1 Insufficient cpu",
            NO_VICTIMS,
        ),
        (
            {},
            {"containers": [container(resources={"limits": {"memory": "1Ti", "example.com/gpu": "1"}})]},
            "1 Insufficient example.com/gpu, 1 Insufficient memory",
            NOT_HELPFUL,
        ),
        (
            {},
            {"containers": [container(ports=[{"containerPort": 1, "hostPort": 80, "hostIP": "10.0.0.1"}])]},
            "1 node(s) didn't have free ports for the requested pod ports",
            NO_VICTIMS,
        ),
        ({"unschedulable": True}, {}, "1 node(s) were unschedulable", NOT_HELPFUL),
        (
            {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]},
            {},
            "1 node(s) had untolerated taint(s)",
            NOT_HELPFUL,
        ),
        (
            {},
            {"nodeSelector": {"no": "such"}},
            "1 node(s) didn't match Pod's node affinity/selector",
            NOT_HELPFUL,
        ),
        (
            {},
            {"affinity": pinned_to("absent")},
            "1 node(s) didn't satisfy plugin(s) [NodeAffinity]",
            NOT_HELPFUL,
        ),
        (
            {},
            {"affinity": near("podAntiAffinity")},
            "1 node(s) didn't match pod anti-affinity rules",
            NO_VICTIMS,
        ),
        (
            {},
            {"affinity": near("podAffinity", labels={"app": "absent"})},
            "1 node(s) didn't match pod affinity rules",
            NOT_HELPFUL,
        ),
        (
            {},
            {"topologySpreadConstraints": spread()},
            "1 node(s) didn't match pod topology spread constraints (missing required label)",
            NOT_HELPFUL,
        ),
    ],
)
def test_the_message_says_why_a_pod_does_not_fit(w, node, pod, reasons, preemption):
    resident = asking("main", "3", ports=[{"containerPort": 1, "hostPort": 80}])
    w.add_pod("resident", nodeName=w.add_node(**node), containers=[resident])
    w.add_pod(**pod)
    message = w.unschedulable("a", reasons)
    assert message == (
        f"0/1 nodes are available: {reasons}. no new claims to deallocate, "
        f"preemption: 0/1 nodes are available: {preemption}."
    )
    w.event("FailedScheduling", message=message, type="Warning")


def test_a_missing_claim_keeps_a_pod_from_every_node(w):
    w.add_node()
    w.add_pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}])
    assert w.unschedulable("a", 'persistentvolumeclaim "absent" not found').endswith(". not found")


def test_a_pod_that_came_before_any_node_is_placed_on_the_first(w):
    w.add_pod()
    w.pods.condition("a", "PodScheduled", "False", message="no nodes available to schedule pods")
    node = w.add_node()
    w.event("Scheduled", message=f"Successfully assigned {w.ns}/a to {node}")


def test_reasons_are_counted_over_the_nodes(w):
    w.add_node("a", cpu="1")
    w.add_node("b", cpu="1")
    w.add_node("c", unschedulable=True)
    w.add_pod(cpu="2")
    w.unschedulable("a", "1 node(s) were unschedulable, 2 Insufficient cpu")
    w.nodes.change("c", spec={"unschedulable": False})
    assert w.node_of("a") == "c"


def test_waiting_pods_take_the_room_that_a_finished_pod_leaves(w):
    w.add_node()
    w.add_pod("first", cpu="4", restartPolicy="Never")
    w.node_of("first")
    for name in "ab":
        w.add_pod(name, cpu="2")
        w.unschedulable(name, "1 Insufficient cpu")
    w.end_pod("first")
    assert [w.node_of(name) for name in "ab"] == ["a", "a"]


def test_a_gated_pod_waits_until_its_gates_are_removed(w):
    w.add_node()
    w.add_pod(schedulingGates=[{"name": "example.com/wait"}])
    w.add_pod("later")
    w.node_of("later")
    w.pods.condition("a", "PodScheduled", "False", reason="SchedulingGated")
    w.pods.change(spec={"schedulingGates": None})
    assert w.node_of("a") == "a"


def test_anti_affinity_binds_both_the_pod_that_has_it_and_those_that_it_names(w):
    w.add_node("a", {"zone": "1"})
    w.add_node("b", {"zone": "1"})
    w.add_pod("first", affinity=near("podAntiAffinity", "zone"))
    w.node_of("first")
    w.add_pod("plain")
    w.unschedulable("plain", "2 node(s) didn't satisfy existing pods anti-affinity rules")
    w.add_node("c", {"zone": "2"})
    assert w.node_of("plain") == "c"


def test_affinity_waits_for_its_pod_and_a_group_can_start_itself(w):
    for name in "abc":
        w.add_node(name)
    w.add_pod("follower", {}, affinity=near("podAffinity"))
    w.unschedulable("follower", "3 node(s) didn't match pod affinity rules")
    w.add_pod("first", affinity=near("podAffinity"))
    assert w.node_of("follower") == w.node_of("first")


def test_spread_keeps_the_skew_even_when_one_zone_is_full(w):
    w.add_node("a", {"zone": "1"})
    w.add_node("b", {"zone": "2"}, cpu="1")
    for name in "xyz":
        w.add_pod(name, cpu="1", topologySpreadConstraints=spread())
        w.node_of(name)
    assert sorted(map(w.node_of, "xyz")) == ["a", "a", "b"]
    w.add_pod("last", cpu="1", topologySpreadConstraints=spread())
    w.unschedulable("last", "1 Insufficient cpu, 1 node(s) didn't match pod topology spread constraints")
    w.add_node("c", {"zone": "2"})
    assert w.node_of("last") == "c"


def test_too_few_domains_count_as_an_empty_one(w):
    w.add_node("a", {"zone": "1"})
    for name in "xy":
        w.add_pod(name, topologySpreadConstraints=spread(minDomains=2))
    w.unschedulable("y", "1 node(s) didn't match pod topology spread constraints")


def test_preferences_choose_among_the_nodes_that_fit(w):
    w.add_node("a", taints=[{"key": "busy", "effect": "PreferNoSchedule"}])
    w.add_node("b")
    w.add_node("c", {"disk": "fast"})
    fast = {"weight": 1, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}}
    for name in "xy":
        w.add_pod(name, cpu="1", affinity={"nodeAffinity": {PREFERRED: [fast]}})
        assert w.node_of(name) == "c"
    w.add_pod("plain", {}, cpu="3")
    assert w.node_of("plain") == "b"
    together = {"weight": 1, "podAffinityTerm": near("any")["any"][REQUIRED][0]}
    w.add_pod("friend", affinity={"podAffinity": {PREFERRED: [together]}})
    assert w.node_of("friend") == "c"


def test_a_pod_of_higher_priority_preempts_only_what_it_must(w):
    node = w.add_node()
    for name, value in (("middle", 10), ("high", 20)):
        w.priorities.create(name, value=value)
    w.add_pod("low", cpu="2")
    w.add_pod("middle", cpu="2", priorityClassName=w.priorities.name("middle"))
    w.node_of("low"), w.node_of("middle")
    w.add_pod("high", cpu="2", priorityClassName=w.priorities.name("high"))
    w.pods.status_becomes("high", nominatedNodeName=node)
    w.pods.condition("low", "DisruptionTarget", reason="PreemptionByScheduler")
    w.event("Preempted", **{"involvedObject.name": "low"})
    w.remove_pod("low")
    assert w.node_of("high") == "a"
    assert "deletionTimestamp" not in w.pods.get("middle")["metadata"]
