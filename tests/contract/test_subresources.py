import pytest

from tests.contract.probe import CONFLICT, INVALID, NOT_FOUND, has
from tests.objects import container, deployment, manifest, pod, workload


def test_generation_follows_spec_only(t):
    has(t.post(t.deploys, deployment()), {"metadata.generation": 1})
    has(t.merge(f"{t.deploys}/a", {"metadata": {"labels": {"x": "y"}}}), {"metadata.generation": 1})
    has(t.merge(f"{t.deploys}/a", {"spec": {"replicas": 2}}), {"metadata.generation": 2})


def test_generation_ignores_omitted_defaults(t):
    t.post(t.deploys, deployment())
    has(t.put(f"{t.deploys}/a", deployment()), {"metadata.generation": 1, "spec.replicas": 1})


def test_status_is_dropped_on_create(t):
    has(t.post(t.deploys, {**deployment(), "status": {"replicas": 7}}), {"status": {}})


def test_status_subresource_ignores_spec(t):
    t.post(t.deploys, deployment())
    patched = t.merge(f"{t.deploys}/a/status", {"spec": {"replicas": 9}, "status": {"collisionCount": 3}})
    has(patched, {"spec.replicas": 1, "status.collisionCount": 3, "metadata.generation": 1})


def test_scale_reads_and_patches_replicas(t):
    t.post(t.deploys, deployment(replicas=2))
    scale = t.get(f"{t.deploys}/a/scale")
    has(
        scale,
        {"apiVersion": "autoscaling/v1", "kind": "Scale", "spec.replicas": 2, "status.selector": "app=a"},
    )
    has(t.merge(f"{t.deploys}/a/scale", {"spec": {"replicas": 3}}), {"kind": "Scale"})
    has(t.get(f"{t.deploys}/a"), {"spec.replicas": 3, "metadata.generation": 2})


def test_pod_binding_assigns_a_node_once(t):
    binding = manifest("v1", "Binding", "a", target={"kind": "Node", "name": t.ns})
    t.post(t.pods, pod())
    t.post(f"{t.pods}/a/binding", binding, want=201)
    bound = t.get(f"{t.pods}/a")
    has(bound, {"spec.nodeName": t.ns, "metadata.generation": 1})
    has({c["type"]: c["status"] for c in bound["status"]["conditions"]}, {"PodScheduled": "True"})
    t.post(f"{t.pods}/a/binding", binding, want=CONFLICT)


def test_pod_on_a_node_is_deleted_gracefully(t):
    t.post(t.pods, pod(nodeName=t.ns))
    has(t.delete(f"{t.pods}/a"), {"kind": "Pod", "metadata.deletionGracePeriodSeconds": 30})
    t.send("DELETE", f"{t.pods}/a", {"gracePeriodSeconds": 0})
    t.get(f"{t.pods}/a", want=NOT_FOUND)


def test_pod_eviction_removes_an_unscheduled_pod_at_once(t):
    t.post(t.pods, pod())
    has(
        t.post(f"{t.pods}/a/eviction", manifest("policy/v1", "Eviction", "a"), want=201),
        {"status": "Success"},
    )
    t.get(f"{t.pods}/a", want=NOT_FOUND)


def test_a_write_of_spec_and_status_changes_only_the_spec(t):
    made = t.post(t.deploys, deployment())
    made["spec"]["replicas"], made["status"] = 2, {"replicas": 2}
    has(t.put(f"{t.deploys}/a", made), {"status": {}, "metadata.generation": 2})
    t.put(f"{t.deploys}/a/status", made, want=CONFLICT)


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
def test_scale_by_put(t, kind):
    path = t.path_for(workload(kind))
    t.post(path, workload(kind))
    scale = t.get(f"{path}/a/scale")
    has(t.put(f"{path}/a/scale", scale | {"spec": {"replicas": 0}}, ctype=None), {"spec": {}})
    has(t.get(f"{path}/a"), {"spec.replicas": 0})
    t.put(f"{path}/a/scale", scale, want=CONFLICT)
    t.merge(f"{path}/a/scale", {"spec": {"replicas": -1}}, want=INVALID)


def test_eviction_is_graceful_and_marks_the_pod(t):
    asked = manifest("policy/v1", "Eviction", "a", deleteOptions={"gracePeriodSeconds": 7})
    t.post(f"{t.pods}/a/eviction", asked, want=NOT_FOUND)
    t.post(t.pods, pod(nodeName="n"))
    t.post(f"{t.pods}/a/eviction", asked, want=201)
    has(
        t.get(f"{t.pods}/a"),
        {"metadata.deletionGracePeriodSeconds": 7, "status.conditions.0.type": "DisruptionTarget"},
    )


def test_eviction_spends_the_disruption_budget(t):
    budgets = t.path("policy/v1", "poddisruptionbudgets")
    t.post(budgets, {"metadata": {"name": "b"}, "spec": {"minAvailable": 1, "selector": {}}})
    counts = {"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1}
    t.merge(f"{budgets}/b/status", {"status": counts})
    for name, want in ("a", 201), ("b", (429, "TooManyRequests")):
        t.post(t.pods, pod(name, nodeName="n"))
        t.merge(
            f"{t.pods}/{name}/status",
            {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}},
        )
        t.post(f"{t.pods}/{name}/eviction", manifest("policy/v1", "Eviction", name), want=want)


def test_ephemeral_containers_come_only_through_their_subresource(t):
    t.post(t.pods, pod())
    patch = {"spec": {"ephemeralContainers": [container("debug")]}}
    t.strategic(f"{t.pods}/a", patch, want=INVALID)
    has(t.strategic(f"{t.pods}/a/ephemeralcontainers", patch), {"spec.ephemeralContainers.0.name": "debug"})
