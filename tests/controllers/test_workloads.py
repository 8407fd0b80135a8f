import json

import pytest

from kubejam_kubelet.naming import native_nodes
from kubejam_wire.kube.objects import condition, condition_is_true
from tests.objects import container, in_template, pod, workload

pytestmark = pytest.mark.slow

SLOW = {"metadata": {"annotations": {"kubejam/ready-after": "5s"}}}


@pytest.fixture(autouse=True)
async def kubelets(rig):
    return [await rig.kubelet(identity=identity) for identity in native_nodes(3)]


class Timeline:
    """Every state that the namespace's pods pass through, as a watch sees them."""

    def __init__(self):
        self.pods, self.states, self.created, self._partial = {}, [], [], b""

    def on_data(self, data):
        *lines, self._partial = (self._partial + data).split(b"\n")
        for event in map(json.loads, lines):
            meta = event["object"]["metadata"]
            self.created += [meta["name"]] if event["type"] == "ADDED" else []
            self.pods[meta["uid"]] = event["object"]
            live = [p for p in self.pods.values() if "deletionTimestamp" not in p["metadata"]]
            self.states.append((len(live), sum(condition_is_true(p, "Ready") for p in live)))

    def on_end(self, error):
        pass

    @property
    def extremes(self):
        """The most pods at once, and the fewest that were ready."""
        return max(total for total, _ in self.states), min(ready for _, ready in self.states)


async def roll_out(rig, obj, count, field="availableReplicas"):
    """Create it, then change its image, and return what the pods did meanwhile."""
    plural = obj["kind"].lower() + "s"
    obj["spec"]["template"]["metadata"] |= SLOW["metadata"]
    await rig.create(obj)
    await rig.until_field(plural, "a", f"status.{field}", count, within=60)
    timeline = Timeline()
    (await rig.client.watch(rig.path("pods"), {})).follow(timeline)
    await rig.until(lambda: len(timeline.states) == count)
    timeline.states, timeline.created = timeline.states[-1:], []
    await rig.patch(plural, "a", in_template(containers=[container(image="new")]))
    await rig.clock.sleep(100)
    return timeline


async def images(rig):
    return [p["spec"]["containers"][0]["image"] for p in await rig.items("pods")]


@pytest.mark.parametrize(
    ("strategy", "extremes"),
    [
        ({}, (10, 6)),
        ({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, (9, 8)),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 3}}, (8, 5)),
        ({"type": "Recreate"}, (8, 0)),
    ],
)
async def test_a_deployment_rolls_within_its_limits(rig, strategy, extremes):
    timeline = await roll_out(rig, workload("Deployment", replicas=8, strategy=strategy), 8)
    assert (timeline.extremes, await images(rig)) == (extremes, ["new"] * 8)
    done = await rig.get("deployments", "a")
    assert condition(done, "Progressing")["reason"] == "NewReplicaSetAvailable"
    assert (done["status"]["observedGeneration"], done["status"]["updatedReplicas"]) == (2, 8)


async def test_a_rollout_that_cannot_finish_keeps_its_old_pods_and_says_so(rig):
    await rig.create(workload("Deployment", replicas=2, progressDeadlineSeconds=30))
    await rig.until_field("deployments", "a", "status.availableReplicas", 2)
    await rig.patch("deployments", "a", in_template(nodeSelector={"no": "where"}))
    await rig.clock.sleep(40)
    stuck = await rig.get("deployments", "a")
    assert condition(stuck, "Progressing")["reason"] == "ProgressDeadlineExceeded"
    assert (stuck["status"]["availableReplicas"], stuck["status"]["replicas"]) == (2, 3)


async def test_a_paused_deployment_scales_but_does_not_roll_and_history_is_trimmed(rig):
    await rig.create(workload("Deployment", revisionHistoryLimit=1))
    for image in ("b", "c", "d"):
        await rig.clock.sleep(5)
        await rig.patch("deployments", "a", in_template(containers=[container(image=image)]))
    await rig.clock.sleep(5)
    assert len(await rig.items("replicasets")) == 2
    await rig.patch("deployments", "a", {"spec": {"paused": True}})
    await rig.patch("deployments", "a", in_template(containers=[container(image="e")]))
    await rig.patch("deployments", "a", {"spec": {"replicas": 2}})
    await rig.clock.sleep(5)
    assert await images(rig) == ["d", "d"]


async def test_a_selector_that_was_copied_with_its_hash_gets_one_replica_set(rig):
    copied = workload("Deployment")
    copied["spec"]["selector"]["matchLabels"]["pod-template-hash"] = "copied"
    copied["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = "copied"
    await rig.create(copied)
    await rig.until_field("deployments", "a", "status.availableReplicas", 1)
    assert len(await rig.items("replicasets")) == 1


async def test_min_ready_seconds_delays_availability(rig):
    await rig.create(workload("Deployment", minReadySeconds=20))
    assert (
        "availableReplicas"
        not in (await rig.until_field("deployments", "a", "status.readyReplicas", 1))["status"]
    )
    await rig.until_field("deployments", "a", "status.availableReplicas", 1)
    assert rig.clock.now() >= 20


async def test_a_replica_set_adopts_releases_and_replaces(rig):
    await rig.create(pod("stray", {"labels": {"app": "a"}}))
    await rig.create(workload("ReplicaSet", replicas=2))
    await rig.until_field("replicasets", "a", "status.readyReplicas", 2)
    assert len(await rig.items("pods")) == 2
    await rig.patch("pods", "stray", {"metadata": {"labels": None}})
    await rig.until_count("pods", 3)
    assert "ownerReferences" not in (await rig.get("pods", "stray"))["metadata"]


@pytest.mark.parametrize(
    ("strategy", "extremes", "image"),
    [
        ({}, (3, 2), "new"),
        ({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, (4, 3), "new"),
        ({"type": "OnDelete"}, (3, 3), "example.com/app:1"),
    ],
)
async def test_a_daemon_set_rolls_node_by_node(rig, strategy, extremes, image):
    timeline = await roll_out(rig, workload("DaemonSet", updateStrategy=strategy), 3, "numberAvailable")
    assert (timeline.extremes, await images(rig)) == (extremes, [image] * 3)


async def test_a_daemon_set_follows_node_labels(rig):
    daemon = workload("DaemonSet")
    daemon["spec"]["template"]["spec"]["nodeSelector"] = {"role": "edge"}
    await rig.create(daemon)
    await rig.patch("nodes", "node-1", {"metadata": {"labels": {"role": "edge"}}})
    await rig.until_count("pods", 1, fieldSelector="spec.nodeName=node-1")
    await rig.patch("nodes", "node-1", {"metadata": {"labels": {"role": None}}})
    await rig.until_count("pods", 0)


async def test_a_stateful_set_updates_from_the_top_down_to_its_partition(rig):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    strategy = {"rollingUpdate": {"partition": 1}}
    stateful = workload("StatefulSet", replicas=3, updateStrategy=strategy, volumeClaimTemplates=claims)
    timeline = await roll_out(rig, stateful, 3)
    assert (timeline.created, timeline.extremes) == (["a-2", "a-1"], (3, 2))
    await rig.delete("pods", "a-0")
    await rig.clock.sleep(10)
    assert await images(rig) == ["example.com/app:1", "new", "new"]
    await rig.patch("statefulsets", "a", {"spec": {"replicas": 1}})
    await rig.until_count("pods", 1)
    assert len(await rig.items("persistentvolumeclaims")) == 3


@pytest.mark.parametrize(("policy", "count"), [("OrderedReady", 1), ("Parallel", 3)])
async def test_a_stateful_set_waits_for_each_pod_only_if_ordered(rig, policy, count):
    stateful = workload("StatefulSet", replicas=3, podManagementPolicy=policy)
    stateful["spec"]["template"]["metadata"] |= SLOW["metadata"]
    await rig.create(stateful)
    await rig.settle()
    assert len(await rig.items("pods")) == count


async def test_pods_leave_an_unreachable_node_when_their_toleration_ends(rig, kubelets):
    forever = [{"operator": "Exists"}]
    await rig.create(pod("usual", nodeName="node-0"))
    await rig.create(pod("patient", nodeName="node-0", tolerations=forever))
    await kubelets[0].aclose()
    await rig.clock.sleep(330)
    assert "deletionTimestamp" not in (await rig.get("pods", "usual"))["metadata"]
    await rig.clock.sleep(40)
    assert ["deletionTimestamp" in p["metadata"] for p in await rig.items("pods")] == [False, True]
    await rig.delete("nodes", "node-0")
    await rig.until_count("pods", 0, within=60)
