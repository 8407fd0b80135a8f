"""The validation, defaults and immutable fields of the built-in kinds, shown on edits of valid samples.

Each row names a sample in tests/mutations/samples, the field to set, and its new value.
"""

import pytest

from tests.contract.probe import INVALID, blames, has
from tests.mutations.comparison import load_samples
from tests.mutations.edits import DROP, Edit, apply_edits
from tests.waiting import wait_for

SAMPLES = {sample.name: sample.obj for sample in load_samples()}
NAMED_BY_CONTENT = ("APIService", "IPAddress")
WEB = "spec.containers.0"
HOOK = "webhooks.0"

# The last column is the field that is blamed, where it is not the field that was set.
REFUSED_ON_CREATE = [
    ("containers", f"{WEB}.volumeDevices.0.name", "data", ""),
    (
        "containers",
        f"{WEB}.lifecycle.preStop.sleep.seconds",
        21,
        "spec.containers[0].lifecycle.preStop.sleep",
    ),
    (
        "containers",
        f"{WEB}.resources.limits.hugepages-2Mi",
        "3Mi",
        "spec.containers[0].resources.limits[hugepages-2Mi]",
    ),
    ("containers", f"{WEB}.env.3.valueFrom.resourceFieldRef.divisor", "2", ""),
    ("containers", f"{WEB}.readinessProbe.terminationGracePeriodSeconds", 1, ""),
    ("placement", "spec.resources.requests.cpu", "50m", "spec.resources.requests[cpu]"),
    ("placement", "spec.dnsConfig.nameservers", DROP, ""),
    ("placement", "spec.topologySpreadConstraints.0.minDomains", 0, ""),
    ("volumes", "spec.volumes.7.projected.sources.0.serviceAccountToken.expirationSeconds", 60, ""),
    ("volumes", "spec.volumes.1.configMap.items.0.path", "../a", ""),
    ("template", "template.spec.securityContext.runAsUser", 1, ""),
    ("indexed", "spec.podFailurePolicy.rules.0.onExitCodes.values", [42, 1], ""),
    ("indexed", "spec.successPolicy.rules.0.succeededIndexes", "0,9", ""),
    ("indexed", "spec.managedBy", "queue", ""),
    ("controller", "spec.selector.app", "other", "spec.template.metadata.labels"),
    ("statefulset", "spec.volumeClaimTemplates.0.spec.accessModes", ["Often"], ""),
    ("scaler", "spec.minReplicas", 11, "spec.maxReplicas"),
    ("scaler", "spec.metrics.0.resource.target.averageValue", "1", ""),
    (
        "old-scaler",
        "spec.targetCPUUtilizationPercentage",
        0,
        "spec.metrics[0].resource.target.averageUtilization",
    ),
    ("budget", "spec.maxUnavailable", 1, "spec"),
    ("internal", "spec.externalIPs.0", "127.0.0.1", ""),
    ("internal", "spec.ipFamilies", ["IPv6"], "spec.ipFamilies[0]"),
    ("endpoints", "subsets.0.addresses.0.ip", "169.254.0.1", ""),
    ("slice", "endpoints.0.addresses", ["2001:db8::1"], ""),
    ("ingress", "spec.rules.0.http.paths.0.pathType", DROP, ""),
    ("ingress", "spec.rules.0.host", "192.0.2.1", ""),
    ("ingress-class", "spec.parameters.namespace", DROP, ""),
    ("policy", "spec.egress.0.to.0.ipBlock.except.0", "192.0.2.0/24", ""),
    ("range", "spec.cidrs.0", "172.30.0.9/24", ""),
    ("192.0.2.100", "spec.parentRef", DROP, ""),
    ("pending", "spec.resources.requests", DROP, "spec.resources[storage]"),
    ("local-volume", "spec.nodeAffinity", DROP, ""),
    ("storage-class", "reclaimPolicy", "Recycle", ""),
    ("limits", "spec.limits.0.defaultRequest.cpu", "1", "spec.limits[0].defaultRequest[cpu]"),
    ("quota", "spec.hard.services", "1", "spec.scopes"),
    ("high", "value", 1_000_000_001, ""),
    ("role", "rules.0.apiGroups", DROP, ""),
    ("cluster-binding", "subjects.0.namespace", DROP, ""),
    ("request", "spec.request", "AAEC", ""),
    ("request", "spec.signerName", "signer", ""),
    ("validating", f"{HOOK}.sideEffects", "Some", ""),
    ("validating", f"{HOOK}.name", "check.example", ""),
    ("mutating", f"{HOOK}.clientConfig.url", "http://hooks.invalid", ""),
    ("admission-policy", "spec.matchConstraints", DROP, ""),
    ("policy-binding", "spec.validationActions", ["Deny", "Warn"], ""),
    ("v1.metrics.example.com", "spec.version", "v2", "metadata.name"),
    ("level", "spec.limited.limitResponse.queuing.handSize", 17, ""),
    ("flow", "spec.rules.0.nonResourceRules.0.nonResourceURLs.0", "/a*", ""),
    ("gpu", "spec.selectors.0.cel.expression", "device.driver ==", ""),
    ("claim", "spec.devices.constraints.0.requests.0", "other", ""),
    ("devices", "spec.allNodes", True, "spec"),
]
REFUSED_ON_UPDATE = [
    ("placement", "spec.nodeSelector.disk", "hdd", "spec.nodeSelector"),
    ("indexed", "spec.completions", 7, ""),
    ("revision", "data.spec.replicas", 2, "data"),
    ("balanced", "spec.loadBalancerClass", "example.com/other", ""),
    ("slice", "addressType", "IPv6", ""),
    ("ingress-class", "spec.controller", "example.com/other", ""),
    ("pending", "spec.resources.requests.storage", "2Gi", "spec"),
    ("csi-volume", "spec.csi.volumeHandle", "two", "spec.persistentvolumesource"),
    ("storage-class", "parameters.tier", "silver", "parameters"),
    ("high", "value", 1, ""),
    ("sandbox", "handler", "other", ""),
    ("binding", "roleRef.name", "other", "roleRef"),
    ("quota", "spec.scopes", ["Terminating"], ""),
    ("claim", "spec.devices.requests.0.exactly.count", 3, "spec"),
]
REFUSED_IN_STATUS = [
    ("containers", "status.hostIP", "192.0.2.2", "status.hostIPs[0].ip"),
    ("complete", "status.completionTime", DROP, ""),
    ("complete", "status.active", 1, ""),
    ("indexed", "status.failedIndexes", "1", ""),
    ("balanced", "status.loadBalancer.ingress.1.hostname", "192.0.2.1", ""),
    ("budget", "status.conditions.0.reason", "", ""),
    ("request", "status.conditions.0.type", "Approved", "status.conditions"),
    ("claim", "status.allocation.devices.results.0.request", "other", ""),
]
# The last column holds values of the object that is stored. None means that a field is absent.
ACCEPTED = [
    (
        "validating",
        f"{HOOK}.timeoutSeconds",
        DROP,
        {f"{HOOK}.timeoutSeconds": 10, f"{HOOK}.rules.0.scope": "*"},
    ),
    ("limits", "spec.limits.0.default", DROP, {"spec.limits.0.default": {"cpu": "2", "memory": "1Gi"}}),
    ("policy", "spec.policyTypes", DROP, {"spec.policyTypes": ["Ingress", "Egress"]}),
    (
        "pending",
        "spec.volumeMode",
        DROP,
        {"spec.volumeMode": "Filesystem", "spec.dataSourceRef.name": "nightly"},
    ),
    (
        "placement",
        "spec.resources.requests",
        DROP,
        {"spec.resources.requests": {"cpu": "100m", "memory": "64Mi"}},
    ),
    ("placement", "spec.hostnameOverride", "other", {"spec.hostnameOverride": None}),
    ("containers", f"{WEB}.restartPolicy", "Never", {f"{WEB}.restartPolicy": None}),
    ("lease", "spec.preferredHolder", "two", {"spec.preferredHolder": None}),
    ("request", "spec.groups", ["other"], {"spec.groups.0": "system:masters"}),
    ("scaler", "spec.behavior.scaleDown", DROP, {"spec.behavior.scaleDown.selectPolicy": "Max"}),
]


def rows(table):
    return pytest.mark.parametrize(
        ("name", "path", "value", "expected"), table, ids=[f"{r[0]}:{r[1]}" for r in table]
    )


def steps(path):
    return tuple(int(step) if step.isdigit() else step for step in path.split("."))


def edited(obj, path, value):
    return apply_edits(obj, [Edit("set", steps(path), value)])


def as_field(path):
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps(path))[1:]


def own_copy(t, name):
    obj = SAMPLES[name]
    return obj if obj["kind"] in NAMED_BY_CONTENT else edited(obj, "metadata.name", t.ns)


def stored(t, name):
    """Create a sample for the length of the test, and return its path and the stored object."""
    obj = own_copy(t, name)
    path = f"{t.path_for(obj)}/{t.ns}"
    t.stack.callback(t.send, "DELETE", path)
    return path, t.post(t.path_for(obj), obj)


@rows(REFUSED_ON_CREATE)
def test_an_invalid_object_is_refused(t, name, path, value, expected):
    obj = edited(own_copy(t, name), path, value)
    blames(t.post(t.path_for(obj), obj, want=INVALID, dryRun="All"), expected or as_field(path))


@rows(REFUSED_ON_UPDATE)
def test_an_immutable_field_cannot_change(t, name, path, value, expected):
    at, obj = stored(t, name)
    blames(t.put(at, edited(obj, path, value), want=INVALID), expected or as_field(path))


@rows(REFUSED_IN_STATUS)
def test_an_invalid_status_is_refused(t, name, path, value, expected):
    at, obj = stored(t, name)
    obj["status"] = SAMPLES[name]["status"]
    blames(t.put(f"{at}/status", edited(obj, path, value), want=INVALID), expected or as_field(path))
    t.put(f"{at}/status", obj)


@rows(ACCEPTED)
def test_defaults_are_added_and_disabled_fields_dropped(t, name, path, value, expected):
    obj = edited(own_copy(t, name), path, value)
    has(t.post(t.path_for(obj), obj, dryRun="All"), expected)


def test_version_1_of_an_autoscaler_loses_nothing(t):
    path, made = stored(t, "scaler")
    old_path = path.replace("/v2/", "/v1/")
    t.put(old_path, edited(t.get(old_path), "spec.maxReplicas", 11))
    spec = t.get(path)["spec"]
    assert sorted(spec.pop("metrics"), key=lambda m: m["type"]) == sorted(
        made["spec"].pop("metrics"), key=lambda m: m["type"]
    )
    assert spec == made["spec"] | {"maxReplicas": 11}


def test_a_resize_changes_only_resources(t):
    path, pod = stored(t, "volumes")
    t.put(f"{path}/resize", edited(pod, f"{WEB}.resources", {"requests": {"cpu": "1"}}), want=INVALID)
    pod = t.post(
        t.pods,
        edited(
            edited(SAMPLES["volumes"], "metadata.name", "b"), f"{WEB}.resources", {"requests": {"cpu": "1"}}
        ),
    )
    wanted = edited(edited(pod, f"{WEB}.resources.requests.cpu", "2"), f"{WEB}.image", "other")
    resized = t.put(f"{t.pods}/b/resize", wanted)
    has(resized, {f"{WEB}.resources.requests.cpu": "2", f"{WEB}.image": "web:1", "metadata.generation": 2})


@pytest.mark.parametrize(
    ("name", "path", "value", "warning"),
    [
        ("containers", f"{WEB}.env.1.name", "MODE", "env[1]: hides previous definition"),
        (
            "deployment",
            "spec.template.spec.containers.0.resources.limits.memory",
            "100m",
            "fractional byte value",
        ),
        ("placement", "spec.nodeSelector", {"beta.kubernetes.io/os": "linux"}, "deprecated since v1.14"),
        ("headless", "spec.sessionAffinity", "ClientIP", "ignored for headless services"),
    ],
)
def test_a_doubtful_object_gets_a_warning(t, name, path, value, warning):
    obj = edited(own_copy(t, name), path, value)
    response = t.send("POST", t.path_for(obj), obj, dryRun="All")
    assert response.status_code == 201 and warning in response.headers["Warning"]


def test_an_apply_keeps_list_items_that_share_a_key(t):
    variables = [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]
    obj = edited(own_copy(t, "replicaset"), "spec.template.spec.containers.0.env", variables)
    t.post(t.path_for(obj), obj)
    change = {"containers": [{"name": "web", "env": [{"name": "B", "value": "3"}]}]}
    applied = t.apply(f"{t.path_for(obj)}/{t.ns}", obj | {"spec": {"template": {"spec": change}}})
    has(applied, {"spec.template.spec.containers.0.env": [*variables, {"name": "B", "value": "3"}]})


def test_a_bound_claim_grows_only_if_its_class_allows_it(t):
    class_path, _ = stored(t, "storage-class")
    claim = edited(own_copy(t, "bound"), "spec.storageClassName", t.ns)
    path = f"{t.path_for(claim)}/{t.ns}"
    t.put(f"{path}/status", t.post(t.path_for(claim), claim) | {"status": claim["status"]})
    larger = {"spec": {"resources": {"requests": {"storage": "3Gi"}}}}

    def answer():
        return t.send("PATCH", path, larger, ctype="application/merge-patch+json", dryRun="All").status_code

    wait_for(lambda: answer() == 200)  # The real server learns of a class through a watch.
    t.merge(class_path, {"allowVolumeExpansion": False})
    wait_for(lambda: answer() == 403)


@pytest.mark.parametrize(("own", "count"), [(None, 5), ({"app": "work"}, 1)])
def test_a_job_gets_the_generated_labels_only_if_it_has_none(t, own, count):
    job = edited(own_copy(t, "complete"), "spec.template.metadata", {"labels": {"app": "work"}})
    made = t.post(t.path_for(job), edited(job, "metadata.labels", own), dryRun="All")
    assert len(made["metadata"]["labels"]) == count


def test_a_running_job_gets_a_new_start_time_only_when_it_resumes(t):
    path, _ = stored(t, "complete")

    def write(minute, suspended, want=None):
        conditions = [{"type": "Suspended", "status": suspended}]
        status = {"startTime": f"2030-01-02T03:0{minute}:00Z", "conditions": conditions}
        return t.merge(f"{path}/status", {"status": status}, want=want)

    write(1, "True")
    blames(write(2, "True", INVALID), "status.startTime")
    write(2, "False")
    blames(write(3, "False", INVALID), "status.startTime")
