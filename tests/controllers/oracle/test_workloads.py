import time

import pytest

from kubejam_wire.kube.objects import timestamp
from tests.contract.probe import has
from tests.controllers.oracle.world import APP, name_of, soon
from tests.objects import container, manifest

REVISION = "deployment.kubernetes.io/revision"


def new_image(image="new"):
    return {"template": {"spec": {"containers": [container(image=image)]}}}


def run_all(w, count):
    for pod in w.pods.counted(count):
        w.run_pod(name_of(pod))


def sizes_become(w, *sizes):
    """Wait until the ReplicaSets, by revision, ask for this many replicas, and return them."""

    def read():
        sets = sorted(w.replicasets.list(), key=lambda rs: rs["metadata"]["annotations"][REVISION])
        assert tuple(rs["spec"]["replicas"] for rs in sets) == sizes
        return sets

    return soon(read)


def evict(w, name, want=201):
    return w.post(f"{w.pods.at(name)}/eviction", manifest("policy/v1", "Eviction", name), want=want)


def test_a_deployment_that_is_scaled_during_a_rollout_keeps_the_proportions(w):
    w.add_node()
    strategy = {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}}
    w.deployments.create(
        spec=w.workload({"terminationGracePeriodSeconds": 0}, replicas=10, strategy=strategy)
    )
    run_all(w, 10)
    w.deployments.condition("a", "Progressing", reason="NewReplicaSetAvailable")
    w.deployments.change(spec=new_image())
    sizes_become(w, 8, 5)
    w.deployments.change(spec={"replicas": 15})
    _, new = sizes_become(w, 11, 7)
    assert new["metadata"]["annotations"] == {
        REVISION: "2",
        "deployment.kubernetes.io/desired-replicas": "15",
        "deployment.kubernetes.io/max-replicas": "18",
    }
    w.deployments.status_becomes(replicas=18, updatedReplicas=7, availableReplicas=8, unavailableReplicas=10)
    w.deployments.condition("a", "Available", "False")


def test_a_rollback_renumbers_the_old_replica_set(w):
    w.deployments.create(spec=w.workload(replicas=0))
    for count, image in ((1, "new"), (2, container()["image"])):
        sizes_become(w, *[0] * count)
        w.deployments.change(spec=new_image(image))
    w.deployments.becomes("a", {"metadata.annotations": {REVISION: "3"}})
    assert sizes_become(w, 0, 0)[1]["metadata"]["annotations"][f"{REVISION}-history"] == "1"


def test_recreate_waits_until_the_old_pods_are_gone(w):
    w.add_node()
    w.deployments.create(spec=w.workload(strategy={"type": "Recreate"}))
    w.run_pod(old := name_of(w.pods.counted(1)[0]))
    w.deployments.change(spec=new_image())
    w.deployments.status_becomes(replicas=None, observedGeneration=2)
    sizes_become(w, 0)
    w.remove_pod(old)
    sizes_become(w, 0, 1)


def test_a_refused_pod_is_explained_up_to_the_deployment(w):
    w.deployments.create(spec=w.workload({"serviceAccountName": "late"}))
    failure = w.deployments.condition("a", "ReplicaFailure", reason="FailedCreate")
    (rs,) = w.replicasets.list()
    why = f"error looking up service account {w.ns}/late"
    assert failure["message"].startswith(f'pods "{name_of(rs)}-" is forbidden: {why}')
    w.event("FailedCreate", message=f"Error creating: {failure['message']}")
    w.post(f"/api/v1/namespaces/{w.ns}/serviceaccounts", {"metadata": {"name": "late"}})
    w.replicasets.status_becomes(name_of(rs), replicas=1, conditions=None)


def test_a_replica_set_gives_up_the_pod_that_costs_least(w):
    w.add_node()
    for name, cost in (("dear", "5"), ("cheap", "-5"), ("unready", "9")):
        meta = {"labels": APP, "annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}
        w.pods.create(name, meta, spec=w.pod_spec())
        w.run_pod(name, ready=name != "unready", since=timestamp(time.time() - 100 * (name == "dear")))
    w.replicasets.create(spec=w.workload(replicas=3, minReadySeconds=50))
    w.replicasets.status_becomes(replicas=3, readyReplicas=2, availableReplicas=1)
    w.replicasets.change(spec={"replicas": 1})
    assert name_of(w.pods.counted(1)[0]) == "dear"


def test_a_replication_controller_keeps_its_pods_and_leaves_them_behind(w):
    w.controllers.create(spec={"replicas": 2, "template": w.workload()["template"]})
    w.controllers.status_becomes(replicas=2, fullyLabeledReplicas=2, observedGeneration=1)
    w.remove_pod(name_of(w.pods.counted(2)[0]))
    pods = w.pods.counted(2)
    w.controllers.delete()
    for pod in pods:
        w.pods.becomes(name_of(pod), {"metadata.ownerReferences": None, "metadata.deletionTimestamp": None})


def test_a_daemon_set_stays_under_no_schedule_and_leaves_under_no_execute(w):
    for name in "ab":
        w.add_node(name)
    w.daemonsets.create(spec=w.workload())
    run_all(w, 2)
    w.daemonsets.status_becomes(desiredNumberScheduled=2, numberAvailable=2, updatedNumberScheduled=2)
    w.nodes.change("b", spec={"taints": [{"key": "mine", "effect": "NoSchedule"}]})
    w.daemonsets.change(spec={"revisionHistoryLimit": 5})  # The real controller does not look again unasked.
    w.daemonsets.status_becomes(desiredNumberScheduled=1, currentNumberScheduled=1, numberMisscheduled=1)
    w.nodes.change("b", spec={"taints": [{"key": "mine", "effect": "NoExecute"}]})
    assert w.node_of(name_of(w.pods.counted(1)[0])) == "a"


def test_a_stateful_set_grows_and_shrinks_in_order_and_replaces_a_failed_pod(w):
    w.add_node()
    w.statefulsets.create(spec=w.workload(replicas=2, ordinals={"start": 5}, serviceName="peers"))
    w.statefulsets.status_becomes(replicas=1, currentReplicas=1)
    has(failed := w.pods.get("a-5"), {"spec.hostname": "a-5", "spec.subdomain": "peers"})
    w.end_pod("a-5", 1)
    soon(
        lambda: has(
            {"same": w.pods.get("a-5")["metadata"]["uid"] == failed["metadata"]["uid"]}, {"same": False}
        )
    )
    w.run_pod("a-5"), w.run_pod("a-6")
    w.event("SuccessfulCreate", message="create Pod a-6 in StatefulSet a successful")
    w.statefulsets.change(spec={"replicas": 0})
    w.statefulsets.status_becomes(replicas=2, currentReplicas=1, observedGeneration=2)
    assert name_of(w.pods.counted(1)[0]) == "a-5"


@pytest.mark.parametrize(("strategy", "follows"), [({}, True), ({"type": "OnDelete"}, False)])
def test_a_stateful_sets_current_revision_follows_only_a_rolling_update(w, strategy, follows):
    w.add_node()
    w.statefulsets.create(spec=w.workload({"terminationGracePeriodSeconds": 0}, updateStrategy=strategy))
    w.run_pod("a-0")
    w.statefulsets.status_becomes(readyReplicas=1)
    w.statefulsets.change(spec=new_image())
    w.statefulsets.status_becomes(observedGeneration=2)
    if not follows:
        w.remove_pod("a-0")
    w.pods.becomes("a-0", {"spec.containers.0.image": "new"})
    w.run_pod("a-0")
    status = w.statefulsets.status_becomes(readyReplicas=1, updatedReplicas=1)["status"]
    assert (status["currentRevision"] == status["updateRevision"]) == follows


def test_a_budget_counts_against_the_deployments_replicas(w):
    w.add_node()
    w.deployments.create(spec=w.workload(replicas=3))
    run_all(w, 3)
    w.budgets.create(spec={"maxUnavailable": "30%", "selector": {"matchLabels": APP}})
    w.budgets.status_becomes(expectedPods=3, desiredHealthy=2, currentHealthy=3, disruptionsAllowed=1)
    w.budgets.condition("a", "DisruptionAllowed", reason="SufficientPods", observedGeneration=1, message="")
    first, second, _ = map(name_of, w.pods.list())
    evict(w, first)
    w.pods.condition(first, "DisruptionTarget", reason="EvictionByEvictionAPI")
    w.budgets.status_becomes(currentHealthy=2, disruptionsAllowed=0, disruptedPods=None)
    w.budgets.condition("a", "DisruptionAllowed", "False", reason="InsufficientPods")
    cause = "The disruption budget a needs 2 healthy pods and has 2 currently"
    has(evict(w, second, want=(429, "TooManyRequests")), {"details.causes.0.message": cause})
    w.run_pod(second, ready=False)
    w.budgets.status_becomes(currentHealthy=1)
    evict(w, second, want=429)
    w.budgets.change(spec={"unhealthyPodEvictionPolicy": "AlwaysAllow"})
    evict(w, second)


def test_a_pod_under_two_budgets_cannot_be_evicted(w):
    w.add_node()
    w.add_pod()
    w.run_pod("a")
    for name in "ab":
        w.budgets.create(name, spec={"maxUnavailable": 1, "selector": {}})
    w.budgets.status_becomes(currentHealthy=1, expectedPods=0, disruptionsAllowed=0)
    assert "more than one PodDisruptionBudget" in evict(w, "a", want=500)["message"]


def test_a_budget_over_pods_that_cannot_be_scaled_allows_nothing(w):
    w.jobs.create(spec=w.job_spec())
    w.budgets.create(spec={"maxUnavailable": 1, "selector": {}})
    message = "jobs.batch does not implement the scale subresource"
    w.budgets.condition("a", "DisruptionAllowed", "False", reason="SyncFailed", message=message)


def test_a_namespaces_other_objects_stay_until_its_pods_are_gone(w):
    w.add_node()
    w.configmaps.create()
    w.add_pod()
    w.run_pod("a")
    w.delete(f"/api/v1/namespaces/{w.ns}")
    soon(lambda: has(w.get(f"/api/v1/namespaces/{w.ns}"), {"status.conditions.0.status": "False"}))
    assert w.configmaps.get()
    w.remove_pod("a")
    w.configmaps.gone()
