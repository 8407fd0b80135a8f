"""The real server's plugins see a new object a moment late, so each test waits for its first effect."""

import pytest

from tests.contract.auth.identities import FORBIDDEN
from tests.contract.probe import dig, has
from tests.objects import configmap, container, manifest, pod, service
from tests.waiting import wait_for

PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


def using(requests=None, limits=None, name="main", **fields):
    return container(name, resources={"requests": requests or {}, "limits": limits or {}}, **fields)


def claim(size, name="a", **spec):
    resources = {"requests": {"storage": size}}
    return manifest(
        "v1",
        "PersistentVolumeClaim",
        name,
        spec={"accessModes": ["ReadWriteOnce"], "resources": resources, **spec},
    )


def attempt(t, obj):
    """Return the object as it would be stored, or the Status of its refusal."""
    return t.send("POST", t.path_for(obj), obj, dryRun="All").json()


def why_refused(t, obj):
    status = wait_for(lambda: (answer := attempt(t, obj)).get("code") == 403 and answer)
    return status["message"].partition(" is forbidden: ")[2]


def create_for_this_test(t, obj):
    t.post(t.path_for(obj), obj)
    t.stack.callback(t.send, "DELETE", f"{t.path_for(obj)}/{obj['metadata']['name']}")


def limit_range(t, *items):
    t.post(t.path("v1", "limitranges"), manifest("v1", "LimitRange", "a", spec={"limits": list(items)}))


def test_a_limit_range_gives_containers_their_defaults(t):
    limit_range(
        t, {"type": "Container", "default": {"cpu": "1", "memory": "1Gi"}, "defaultRequest": {"cpu": "100m"}}
    )
    stored = t.post(t.pods, pod(containers=[using({"cpu": "200m"})], initContainers=[container("init")]))
    has(
        stored["spec"],
        {
            "containers.0.resources.requests": {"cpu": "200m", "memory": "1Gi"},
            "initContainers.0.resources.limits.cpu": "1",
        },
    )
    assert stored["status"]["qosClass"] == "Burstable"
    assert stored["metadata"]["annotations"]["kubernetes.io/limit-ranger"] == (
        "LimitRanger plugin set: memory request for container main; cpu, memory limit for container main; "
        "cpu, memory request for init container init; cpu, memory limit for init container init"
    )


@pytest.mark.parametrize(
    ("item", "obj", "why"),
    [
        (
            {"type": "Container", "max": {"cpu": "1"}},
            pod(containers=[using({"cpu": "1"}, {"cpu": "2"})]),
            "maximum cpu usage per Container is 1, but limit is 2",
        ),
        (
            {"type": "Container", "min": {"memory": "1Gi"}},
            pod(containers=[using({"memory": "1Mi"})]),
            "minimum memory usage per Container is 1Gi, but request is 1Mi",
        ),
        (
            {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
            pod(containers=[using({"cpu": "400m"}, {"cpu": "1"})]),
            "cpu max limit to request ratio per Container is 2, but provided ratio is 2.500000",
        ),
        (
            {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
            pod(containers=[using({"cpu": "1"})]),
            "cpu max limit to request ratio per Container is 2, but no limit is specified or limit is 0",
        ),
        (
            {"type": "Pod", "max": {"memory": "1Gi"}},
            pod(containers=[using(None, {"memory": "768Mi"}, name) for name in "ab"]),
            "maximum memory usage per Pod is 1Gi, but limit is 1536Mi",
        ),
        (
            {"type": "Pod", "min": {"cpu": "1"}, "max": {"cpu": "2"}},
            pod(),
            "[minimum cpu usage per Pod is 1.  No request is specified, maximum cpu usage "
            "per Pod is 2.  No limit is specified]",
        ),
        (
            {"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}},
            claim("2Gi"),
            "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi",
        ),
    ],
)
def test_a_limit_range_refuses(t, item, obj, why):
    limit_range(t, item)
    assert why_refused(t, obj) == why


def quota(t, hard, used=None, **spec):
    """Create a quota with the status that its controller would give it, and return its path."""
    path = t.path("v1", "resourcequotas")
    t.post(path, manifest("v1", "ResourceQuota", "q", spec={"hard": hard, **spec}))
    t.merge(f"{path}/q/status", {"status": {"hard": hard, "used": dict.fromkeys(hard, "0") | (used or {})}})
    return f"{path}/q"


def exceeded(name, requested, used, limited):
    return f"exceeded quota: q, requested: {name}={requested}, used: {name}={used}, limited: {name}={limited}"


GPU = {"example.com/gpu": "2"}
FAST = "fast.storageclass.storage.k8s.io/requests.storage"


@pytest.mark.parametrize(
    ("name", "obj", "requested"),
    [
        ("pods", pod(), "1"),
        ("count/configmaps", configmap(), "1"),
        ("count/leases.coordination.k8s.io", manifest("coordination.k8s.io/v1", "Lease", "a"), "1"),
        ("cpu", pod(containers=[using({"cpu": "250m"}, name=name) for name in "ab"]), "500m"),
        (
            "limits.memory",
            pod(
                containers=[using(None, {"memory": "1Gi"})],
                initContainers=[using(None, {"memory": "2Gi"}, "i")],
            ),
            "2Gi",
        ),
        ("requests.example.com/gpu", pod(containers=[using(GPU, GPU)]), "2"),
        ("services.nodeports", service(type="NodePort"), "1"),
        ("services.loadbalancers", service(type="LoadBalancer"), "1"),
        (FAST, claim("3Gi", storageClassName="fast"), "3Gi"),
    ],
)
def test_what_a_quota_counts(t, name, obj, requested):
    quota(t, {name: "0"})
    assert why_refused(t, obj) == exceeded(name, requested, 0, 0)


def test_a_quota_is_charged_for_what_is_stored(t):
    path = quota(t, {"pods": "9", "requests.memory": "1Gi"}, {"requests.memory": "256Mi"})
    large = pod("b", containers=[using({"memory": "1Gi"})])
    why_refused(t, large)
    half = pod(containers=[using({"memory": "512Mi"})])
    t.post(t.pods, half, dryRun="All")
    t.post(t.pods, half)
    has(t.get(path), {"status.used": {"pods": "1", "requests.memory": "768Mi"}})
    assert why_refused(t, large) == exceeded("requests.memory", "1Gi", "768Mi", "1Gi")


def test_an_update_is_charged_for_what_it_adds(t):
    t.post(t.services, service())
    quota(t, {"services": "1", "services.nodeports": "0"}, {"services": "1"})
    why_refused(t, service("b"))
    t.merge(f"{t.services}/a", {"metadata": {"labels": {"a": "b"}}})
    refusal = t.merge(f"{t.services}/a", {"spec": {"type": "NodePort"}}, want=FORBIDDEN)
    assert refusal["message"].endswith(exceeded("services.nodeports", 1, 0, 0))


def test_a_quota_on_cpu_or_memory_requires_them(t):
    quota(t, {"limits.cpu": "1", "memory": "1Gi"})
    lacking = pod(containers=[using({"memory": "1Mi"}, name="b"), using(name="a")])
    assert why_refused(t, lacking) == "failed quota: q: must specify limits.cpu for: a,b; memory for: a"


def test_a_quota_whose_usage_is_unknown_refuses(t):
    quota(t, {"pods": "9"}, {"pods": None})
    assert why_refused(t, pod()) == "status unknown for quota: q, resources: pods"


CRITICAL = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopes": ["BestEffort"]}, {}, {"containers": [using({"cpu": "1"})]}),
        ({"scopes": ["NotTerminating"]}, {}, {"activeDeadlineSeconds": 5}),
        (
            {"scopeSelector": {"matchExpressions": [CRITICAL]}},
            {"priorityClassName": "system-node-critical"},
            {},
        ),
    ],
)
def test_a_quota_counts_only_pods_in_its_scope(t, scope, inside, outside):
    quota(t, {"pods": "0"}, **scope)
    why_refused(t, pod(**inside))
    t.post(t.pods, pod(**outside))


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def test_the_system_priority_classes_exist(shared):
    has(
        shared.get(f"{PRIORITY_CLASSES}/system-node-critical"),
        {"value": 2_000_001_000, "preemptionPolicy": "PreemptLowerPriority"},
    )


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"priorityClassName": "gone"}, "no PriorityClass with name gone was found"),
        (
            {"priority": 5},
            "the integer value of priority (5) must not be provided in pod spec; "
            "priority admission controller computed 0 from",
        ),
        ({"preemptionPolicy": "Never"}, "the string value of PreemptionPolicy (Never) must not be provided"),
        ({"runtimeClassName": "gone"}, 'pod rejected: RuntimeClass "gone" not found'),
        (
            {"overhead": {"cpu": "1"}},
            "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead",
        ),
    ],
)
def test_a_pod_may_not_choose_what_its_classes_decide(shared, spec, why):
    assert why_refused(shared, pod(**spec)).startswith(why)


def test_the_default_priority_class(t):
    create_for_this_test(t, priority_class(t.ns, 7, globalDefault=True, preemptionPolicy="Never"))
    spec = wait_for(lambda: (spec := attempt(t, pod())["spec"])["priority"] and spec)
    has(spec, {"priority": 7, "priorityClassName": t.ns, "preemptionPolicy": "Never"})
    second = priority_class("second", 8, globalDefault=True)
    assert (
        why_refused(t, second)
        == f"PriorityClass {t.ns} is already marked as default. Only one default can exist"
    )
    t.delete(f"{PRIORITY_CLASSES}/{t.ns}")
    wait_for(lambda: attempt(t, pod())["spec"]["priority"] == 0)


def test_a_pod_tolerates_an_outage_for_five_minutes_unless_it_says_otherwise(shared):
    own = {"key": "node.kubernetes.io/not-ready", "operator": "Exists"}
    added = {
        "key": "node.kubernetes.io/unreachable",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 300,
    }
    assert attempt(shared, pod(tolerations=[own]))["spec"]["tolerations"] == [own, added]


def test_a_runtime_class_adds_overhead_and_scheduling(t):
    toleration = {"key": "sandbox", "operator": "Exists"}
    scheduling = {"nodeSelector": {"sandbox": "yes"}, "tolerations": [toleration]}
    fields = {"handler": "h", "overhead": {"podFixed": {"cpu": "100m"}}, "scheduling": scheduling}
    create_for_this_test(t, manifest("node.k8s.io/v1", "RuntimeClass", t.ns, **fields))
    spec = t.post(t.pods, pod(runtimeClassName=t.ns))["spec"]
    has(spec, {"overhead": {"cpu": "100m"}, "nodeSelector": {"sandbox": "yes"}, "tolerations.2": toleration})
    assert "doesn't match RuntimeClass's" in why_refused(t, pod(runtimeClassName=t.ns, overhead={"cpu": "1"}))
    assert why_refused(t, pod(runtimeClassName=t.ns, nodeSelector={"sandbox": "no"})) == (
        "conflict: runtimeClass.scheduling.nodeSelector[sandbox] = yes; pod.spec.nodeSelector[sandbox] = no"
    )


def test_the_default_ingress_class(t):
    def class_of(meta=None):
        backend = {"service": {"name": "a", "port": {"number": 80}}}
        ingress = manifest("networking.k8s.io/v1", "Ingress", "a", meta, spec={"defaultBackend": backend})
        return dig(attempt(t, ingress), "spec.ingressClassName")

    default = {"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}
    create_for_this_test(
        t, manifest("networking.k8s.io/v1", "IngressClass", t.ns, default, spec={"controller": "a.b/c"})
    )
    assert wait_for(class_of) == t.ns
    assert class_of({"annotations": {"kubernetes.io/ingress.class": "other"}}) is None


def test_a_mirror_pod_may_not_refer_to_an_account(shared):
    mirror = pod(
        "a", {"annotations": {"kubernetes.io/config.mirror": "1"}}, nodeName="a", serviceAccountName="default"
    )
    assert why_refused(shared, mirror) == "a mirror pod may not reference service accounts"
