import pytest

from tests.contract.auth.identities import AUTHORIZATION, REQUESTS, signing_request
from tests.contract.probe import has
from tests.objects import container, manifest, node, pod
from tests.waiting import wait_for

NODES = "/api/v1/nodes"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
MERGE = "application/merge-patch+json"
MIRROR = {"kubernetes.io/config.mirror": "1"}
UNRELATED = "no relationship found between node 'NODE' and this object"


def ask(t, verb, resource, name="", **more):
    """Ask about the node that is named after the namespace."""
    plural, _, subresource = resource.partition("/")
    plural, _, group = plural.partition(".")
    namespace = "" if plural in ("nodes", "persistentvolumes", "csinodes") else t.ns
    asked = {
        "verb": verb,
        "group": group,
        "resource": plural,
        "subresource": subresource,
        "namespace": namespace,
    }
    return t.decide(f"system:node:{t.ns}", ["system:nodes"], **asked | more, name=name.replace("NODE", t.ns))


@pytest.fixture(scope="module")
def running(shared):
    """A node with the pod `mine`, which refers to many objects, and the pod `theirs` on another node."""
    t = shared
    t.kubelet = t.acting_as(f"system:node:{t.ns}", "system:nodes")
    t.node = t.post(NODES, node(t.ns), http=t.kubelet)
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "claimRef": {"namespace": t.ns, "name": "data"},
        "csi": {
            "driver": "d",
            "volumeHandle": "h",
            "nodeStageSecretRef": {"namespace": t.ns, "name": "staged"},
        },
    }
    t.post("/api/v1/persistentvolumes", manifest("v1", "PersistentVolume", t.ns, spec=volume))
    volumes = [
        {"name": "a", "secret": {"secretName": "mounted"}},
        {"name": "b", "projected": {"sources": [{"configMap": {"name": "projected"}}]}},
        {"name": "c", "persistentVolumeClaim": {"claimName": "data"}},
    ]
    setup = container(
        "setup", env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "env", "key": "k"}}}]
    )
    t.post(t.pods, pod("theirs", nodeName="another", imagePullSecrets=[{"name": "theirs"}]))
    t.pod = t.post(
        t.pods,
        pod(
            "mine",
            nodeName=t.ns,
            volumes=volumes,
            initContainers=[setup],
            imagePullSecrets=[{"name": "pull"}],
        ),
    )
    wait_for(lambda: ask(t, "get", "secrets", "staged")["allowed"])
    return t


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("get secrets mounted", None),
        ("watch secrets env", None),
        ("get secrets pull", None),
        ("list configmaps projected", None),
        ("get configmaps kube-root-ca.crt", None),
        ("get persistentvolumeclaims data", None),
        ("patch persistentvolumeclaims/status data", None),
        ("get persistentvolumes NODE", None),
        ("create serviceaccounts/token default", None),
        ("get serviceaccounts default", None),
        ("get pods mine", None),
        ("get nodes NODE", None),
        ("list services", None),
        ("create events", None),
        ("get secrets theirs", UNRELATED),
        ("get configmaps mounted", UNRELATED),
        ("get pods theirs", UNRELATED),
        ("create serviceaccounts/token other", UNRELATED),
        ("list secrets", "No Object name found"),
        ("update secrets mounted", "can only read resources of this type"),
        ("list persistentvolumeclaims data", "can only get individual resources of this type"),
        ("list pods", "can only list/watch pods with spec.nodeName field selector"),
        ("list nodes", "node 'NODE' cannot read all nodes, only its own Node object"),
        ("get nodes a", "node 'NODE' cannot read 'a', only its own Node object"),
        (
            "get leases.coordination.k8s.io NODE",
            'can only access leases in the "kube-node-lease" system namespace',
        ),
        (
            "get csinodes.storage.k8s.io a",
            "can only access CSINode with the same name as the requesting node",
        ),
        ("delete nodes NODE", ""),
        ("update pods mine", ""),
        ("list deployments.apps", ""),
    ],
)
def test_what_a_node_may_ask_for(running, question, reason):
    answer = ask(running, *question.split())
    assert (answer["allowed"], answer.get("reason", "")) == (
        reason is None,
        (reason or "").replace("NODE", running.ns),
    )


def test_a_node_lists_pods_by_its_name(running):
    t = running
    assert len(t.get("/api/v1/pods", http=t.kubelet, fieldSelector=f"spec.nodeName={t.ns}")["items"]) == 1
    assert t.refusal("GET", t.pods, http=t.kubelet, fieldSelector="spec.nodeName=another").endswith(
        "field selector"
    )
    requirement = {"key": "spec.nodeName", "operator": "In", "values": [t.ns]}
    assert ask(t, "list", "pods", fieldSelector={"requirements": [requirement]})["allowed"]


def test_a_node_needs_its_group(running):
    running.refusal("GET", f"{NODES}/{running.ns}", http=running.acting_as(f"system:node:{running.ns}"))


def test_a_nodes_rules_cannot_be_listed(running):
    review = running.post(
        f"{AUTHORIZATION}/selfsubjectrulesreviews", {"spec": {"namespace": "a"}}, http=running.kubelet
    )
    has(
        review["status"],
        {"incomplete": True, "evaluationError": "node authorizer does not support user rule resolution"},
    )


def test_access_ends_with_the_last_pod_that_needs_it(t):
    for name in "ab":
        t.post(t.pods, pod(name, nodeName=t.ns, imagePullSecrets=[{"name": "s"}]))
    wait_for(lambda: ask(t, "get", "pods", "b")["allowed"])
    for name, allowed in (("a", True), ("b", False)):
        t.delete(f"{t.pods}/{name}", gracePeriodSeconds=0)
        wait_for(lambda name=name: not ask(t, "get", "pods", name)["allowed"])
        assert ask(t, "get", "secrets", "s")["allowed"] == allowed


@pytest.mark.parametrize(
    ("target", "patch", "why"),
    [
        ("nodes/NODE", {"metadata": {"labels": {"team": "a", "topology.kubernetes.io/zone": "z"}}}, None),
        ("nodes/NODE", {"metadata": {"labels": {"x.node.kubernetes.io/a": "b"}}}, None),
        ("nodes/NODE/status", {"status": {"phase": "Running"}}, None),
        (
            "nodes/NODE",
            {"metadata": {"labels": {"node-role.kubernetes.io/a": ""}}},
            "is not allowed to modify labels: node-role.kubernetes.io/a",
        ),
        (
            "nodes/NODE",
            {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}},
            'node "NODE" is not allowed to modify taints',
        ),
        ("namespaces/NODE/pods/mine/status", {"status": {"message": "a"}}, None),
        (
            "namespaces/NODE/pods/mine/status",
            {"metadata": {"labels": {"a": "b"}}},
            'node "NODE" cannot update labels through pod status',
        ),
        (
            "namespaces/NODE/pods/theirs/status",
            {"status": {"message": "a"}},
            'node "NODE" can only update pod status for pods with spec.nodeName set to itself',
        ),
    ],
)
def test_what_a_node_may_change(running, target, patch, why):
    t = running
    path = f"/api/v1/{target}".replace("NODE", t.ns)
    if why is None:
        t.merge(path, patch, http=t.kubelet)
    else:
        assert t.refusal("PATCH", path, patch, http=t.kubelet, ctype=MERGE).endswith(
            why.replace("NODE", t.ns)
        )


def test_a_node_registers_only_itself(t):
    kubelet = t.acting_as(f"system:node:{t.ns}", "system:nodes")
    assert (
        t.refusal("POST", NODES, node("a"), http=kubelet)
        == f'nodes "a" is forbidden: node "{t.ns}" is not allowed to modify node "a"'
    )
    labelled = node(t.ns, {"node-restriction.kubernetes.io/a": "b", "k8s.io/c": "d"})
    assert t.refusal("POST", NODES, labelled, http=kubelet).endswith(
        "following labels: k8s.io/c, node-restriction.kubernetes.io/a"
    )


def test_a_node_removes_only_its_own_pods(running):
    t = running
    assert "can only delete pods with" in t.refusal("DELETE", f"{t.pods}/theirs", http=t.kubelet)
    eviction = manifest("policy/v1", "Eviction", "theirs")
    assert "can only evict pods with" in t.refusal(
        "POST", f"{t.pods}/theirs/eviction", eviction, http=t.kubelet
    )
    t.delete(f"{t.pods}/mine", http=t.kubelet, dryRun="All")


def test_a_node_creates_only_mirror_pods_that_refer_to_nothing(running):
    t = running
    owner = {
        "apiVersion": "v1",
        "kind": "Node",
        "name": t.ns,
        "uid": t.node["metadata"]["uid"],
        "controller": True,
    }
    meta = {"annotations": MIRROR, "ownerReferences": [owner]}
    for refused, why in (
        (pod(nodeName=t.ns), "can only create mirror pods"),
        (pod("a", meta, nodeName="another"), "can only create pods with spec.nodeName set to itself"),
        (pod("a", {"annotations": MIRROR}, nodeName=t.ns), "with an owner reference set to itself"),
        (
            pod("a", meta, nodeName=t.ns, volumes=[{"name": "a", "configMap": {"name": "a"}}]),
            "that reference configmaps",
        ),
    ):
        assert why in t.refusal("POST", t.pods, refused, http=t.kubelet)
    created = t.post(t.pods, pod("a", meta, nodeName=t.ns), http=t.kubelet, dryRun="All")
    has(created, {"spec.volumes": None, "spec.serviceAccountName": None})


def test_a_node_holds_only_its_own_lease(running):
    t = running
    t.post(LEASES, {"metadata": {"name": t.ns}}, http=t.kubelet)
    assert "same name as the requesting node" in t.refusal(
        "POST", LEASES, {"metadata": {"name": "a"}}, http=t.kubelet
    )


def test_a_node_gets_tokens_only_for_its_pods(running):
    t = running
    path = f"{t.accounts}/default/token"
    mine = {"apiVersion": "v1", "kind": "Pod", "name": "mine", "uid": t.pod["metadata"]["uid"]}
    theirs = mine | {"name": "theirs", "uid": t.get(f"{t.pods}/theirs")["metadata"]["uid"]}
    for spec, why in (
        ({}, "node requested token not bound to a pod"),
        ({"boundObjectRef": mine | {"uid": ""}}, "with a pod binding without a uid"),
        ({"boundObjectRef": theirs}, "bound to a pod scheduled on a different node"),
    ):
        assert t.refusal("POST", path, {"spec": spec}, http=t.kubelet).endswith(why)
    t.post(path, {"spec": {"boundObjectRef": mine}}, http=t.kubelet, want=201)
    t.refusal("POST", path, {"spec": {"boundObjectRef": mine, "audiences": ["vault"]}}, http=t.kubelet)


def test_a_node_requests_certificates_only_for_itself(running):
    request = signing_request(running.ns, "CN=system:node:a", "kubernetes.io/kubelet-serving")
    assert "can only create a node CSR with CN=" in running.refusal(
        "POST", REQUESTS, request, http=running.kubelet
    )
