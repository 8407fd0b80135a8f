"""The default values of the built-in types.

They are listed by Go type, so that a container gets the same defaults in a Pod as in any template.
`CONSTANT` holds the value of each absent field, and `COMPUTED` holds the functions that fill in the
fields whose default depends on another field. Defaults that OpenAPI publishes are not repeated here.
"""

import re
from collections.abc import Callable

from kubejam_apiserver.quantity import canonical_quantity
from kubejam_wire.kube.objects import Object, dig

Defaulter = Callable[[Object], None]

RBAC_GROUP = "rbac.authorization.k8s.io"

_READABLE = {"defaultMode": 0o644}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_MATCH_EVERYTHING = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
_WEBHOOK = _MATCH_EVERYTHING | {"failurePolicy": "Fail", "timeoutSeconds": 10}
_HTTPS = {"port": 443}
_TCP = {"protocol": "TCP"}
_REPOSITORY = "[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*"

CONSTANT: dict[str, Object] = {
    "admissionregistration.v1.MatchResources": _MATCH_EVERYTHING,
    "admissionregistration.v1.MutatingWebhook": _WEBHOOK | {"reinvocationPolicy": "Never"},
    "admissionregistration.v1.NamedRuleWithOperations": {"scope": "*"},
    "admissionregistration.v1.RuleWithOperations": {"scope": "*"},
    "admissionregistration.v1.ServiceReference": _HTTPS,
    "admissionregistration.v1.ValidatingAdmissionPolicySpec": {"failurePolicy": "Fail"},
    "admissionregistration.v1.ValidatingWebhook": _WEBHOOK,
    "apiextensions.v1.ServiceReference": _HTTPS,
    "apiregistration.v1.ServiceReference": _HTTPS,
    "apps.v1.DaemonSetSpec": {"revisionHistoryLimit": 10},
    "apps.v1.DeploymentSpec": {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
    "apps.v1.ReplicaSetSpec": {"replicas": 1},
    "apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy": {
        "whenDeleted": "Retain",
        "whenScaled": "Retain",
    },
    "apps.v1.StatefulSetSpec": {
        "replicas": 1,
        "revisionHistoryLimit": 10,
        "podManagementPolicy": "OrderedReady",
        "persistentVolumeClaimRetentionPolicy": {},
    },
    "batch.v1.CronJobSpec": {
        "concurrencyPolicy": "Allow",
        "suspend": False,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 1,
    },
    "batch.v1.PodFailurePolicyOnPodConditionsPattern": {"status": "True"},
    "core.v1.AzureDiskVolumeSource": {"readOnly": False},
    "core.v1.ConfigMapVolumeSource": _READABLE,
    "core.v1.Container": _CONTAINER,
    "core.v1.DownwardAPIVolumeSource": _READABLE,
    "core.v1.EphemeralContainer": _CONTAINER,
    "core.v1.EndpointPort": _TCP,
    "core.v1.GRPCAction": {"service": ""},
    "core.v1.HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "core.v1.HostPathVolumeSource": {"type": ""},
    "core.v1.NamespaceStatus": {"phase": "Active"},
    "core.v1.ObjectFieldSelector": {"apiVersion": "v1"},
    "core.v1.PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "core.v1.PersistentVolumeClaimStatus": {"phase": "Pending"},
    "core.v1.PersistentVolumeStatus": {"phase": "Pending"},
    "core.v1.PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    },
    "core.v1.Probe": {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
    "core.v1.ProjectedVolumeSource": _READABLE,
    "core.v1.Secret": {"type": "Opaque"},
    "core.v1.SecretVolumeSource": _READABLE,
    "core.v1.ServiceAccountTokenProjection": {"expirationSeconds": 3600},
    "discovery.v1.EndpointPort": _TCP | {"name": ""},
    "flowcontrol.v1.ExemptPriorityLevelConfiguration": {"nominalConcurrencyShares": 0, "lendablePercent": 0},
    "flowcontrol.v1.FlowSchemaSpec": {"matchingPrecedence": 1000},
    "flowcontrol.v1.LimitedPriorityLevelConfiguration": {
        "nominalConcurrencyShares": 30,
        "lendablePercent": 0,
    },
    "flowcontrol.v1.QueuingConfiguration": {"handSize": 8, "queues": 64, "queueLengthLimit": 50},
    "networking.v1.IngressClassParametersReference": {"scope": "Cluster"},
    "networking.v1.NetworkPolicyPort": _TCP,
    "rbac.v1.RoleRef": {"apiGroup": RBAC_GROUP},
    "scheduling.v1.PriorityClass": {"preemptionPolicy": "PreemptLowerPriority"},
    "storage.v1.CSIDriverSpec": {
        "attachRequired": True,
        "fsGroupPolicy": "ReadWriteOnceWithFSType",
        "podInfoOnMount": False,
        "requiresRepublish": False,
        "seLinuxMount": False,
        "storageCapacity": False,
        "volumeLifecycleModes": ["Persistent"],
    },
    "storage.v1.StorageClass": {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
}


def _is_image_reference(name: str) -> bool:
    """Return whether a container runtime could parse this image name, which has no digest."""
    registry, slash, path = name.partition("/")
    if not (slash and registry) or (
        registry.islower() and registry != "localhost" and not set(registry) & {".", ":"}
    ):
        registry = "docker.io/library"
        path = name
    repository = path.partition(":")[0]
    looks_like_id = re.fullmatch("[0-9a-f]{64}", name)
    return (
        len(registry + repository) < 255 and not looks_like_id and bool(re.fullmatch(_REPOSITORY, repository))
    )


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    floating = (tag == "latest" or not (tag or digest)) and _is_image_reference(name)
    return "Always" if floating else "IfNotPresent"


def _container(container: Object) -> None:
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = _pull_policy(container.get("image", ""))


def _round_amounts(owner: Object, *fields: str) -> None:
    """Round the amounts in these lists of resources up to a thousandth."""
    for amounts in filter(None, map(owner.get, fields)):
        amounts.update({name: canonical_quantity(amount, digits=3) for name, amount in amounts.items()})


def _rounded(*fields: str) -> Defaulter:
    return lambda owner: _round_amounts(owner, *fields)


def _pod_spec(spec: Object) -> None:
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    if "overhead" in spec:
        _round_amounts(spec, "overhead")


def _volume(volume: Object) -> None:
    if volume.keys() == {"name"}:
        volume["emptyDir"] = {}


def _node_status(status: Object) -> None:
    _round_amounts(status, "capacity", "allocatable")
    if "capacity" in status:
        status.setdefault("allocatable", dict(status["capacity"]))


def _persistent_volume(volume: Object) -> None:
    volume["spec"].setdefault("persistentVolumeReclaimPolicy", "Retain")
    volume["spec"].setdefault("volumeMode", "Filesystem")


def _limit_range_item(item: Object) -> None:
    """A container's default limit falls back on the maximum, and its default request on that limit."""
    if item["type"] == "Container":
        if limits := item.get("max", {}) | item.get("default", {}):
            item["default"] = limits
        if requests := item.get("min", {}) | limits | item.get("defaultRequest", {}):
            item["defaultRequest"] = requests
    _round_amounts(item, "max", "min", "default", "defaultRequest", "maxLimitRequestRatio")


def _rolling(**limits: object) -> Defaulter:
    def finish(strategy: Object) -> None:
        if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
            strategy["rollingUpdate"] = limits | strategy.get("rollingUpdate", {})
        elif "rollingUpdate" in strategy:
            strategy["rollingUpdate"] = dict.fromkeys(limits, 0) | strategy["rollingUpdate"]

    return finish


def _stateful_strategy(strategy: Object) -> None:
    if "type" not in strategy:
        strategy["type"] = "RollingUpdate"
        strategy.setdefault("rollingUpdate", {})
    if "rollingUpdate" in strategy:
        strategy["rollingUpdate"].setdefault("partition", 0)


def _subject(subject: Object) -> None:
    if subject["kind"] in ("User", "Group"):
        subject.setdefault("apiGroup", RBAC_GROUP)


def _replication_controller(controller: Object) -> None:
    if labels := dig(controller, "spec", "template", "metadata", "labels"):
        controller["spec"].setdefault("selector", dict(labels))
        controller["metadata"].setdefault("labels", dict(labels))


def _network_policy(spec: Object) -> None:
    spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])


def _scaling_behavior(behavior: Object) -> None:
    def policy(kind: str, value: int) -> Object:
        return {"type": kind, "value": value, "periodSeconds": 15}

    up = {"stabilizationWindowSeconds": 0, "policies": [policy("Pods", 4), policy("Percent", 100)]}
    down = {"policies": [policy("Percent", 100)]}
    for direction, rules in (("scaleUp", up), ("scaleDown", down)):
        behavior[direction] = {"selectPolicy": "Max", **rules, **behavior.get(direction, {})}


def _device_request(request: Object) -> None:
    if request.setdefault("allocationMode", "ExactCount") == "ExactCount":
        request.setdefault("count", 1)


COMPUTED: dict[str, Defaulter] = {
    "apps.v1.DaemonSetUpdateStrategy": _rolling(maxUnavailable=1, maxSurge=0),
    "apps.v1.DeploymentStrategy": _rolling(maxUnavailable="25%", maxSurge="25%"),
    "apps.v1.StatefulSetUpdateStrategy": _stateful_strategy,
    "autoscaling.v2.HorizontalPodAutoscalerBehavior": _scaling_behavior,
    "core.v1.Container": _container,
    "core.v1.ContainerStatus": _rounded("allocatedResources"),
    "core.v1.EphemeralContainer": _container,
    "core.v1.LimitRangeItem": _limit_range_item,
    "core.v1.NodeStatus": _node_status,
    "core.v1.PersistentVolume": _persistent_volume,
    "core.v1.PersistentVolumeClaimStatus": _rounded("capacity", "allocatedResources"),
    "core.v1.PersistentVolumeSpec": _rounded("capacity"),
    "core.v1.PodSpec": _pod_spec,
    "core.v1.ReplicationController": _replication_controller,
    "core.v1.ResourceQuotaSpec": _rounded("hard"),
    "core.v1.ResourceQuotaStatus": _rounded("hard", "used"),
    "core.v1.ResourceRequirements": _rounded("limits", "requests"),
    "core.v1.Volume": _volume,
    "core.v1.VolumeResourceRequirements": _rounded("limits", "requests"),
    "networking.v1.NetworkPolicySpec": _network_policy,
    "rbac.v1.Subject": _subject,
    "resource.v1.DeviceSubRequest": _device_request,
    "resource.v1.ExactDeviceRequest": _device_request,
}
