"""Defaults by Go type, so that a container has the same ones in a Pod as in any template."""

from collections.abc import Callable

from kubejam_apiserver.resources.quantity import canonical_quantity
from kubejam_wire.kube.objects import Object, dig

_RBAC = "rbac.authorization.k8s.io"
_READABLE = {"defaultMode": 0o644}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}

CONSTANT: dict[str, Object] = {
    "apps.v1.DaemonSetSpec": {"revisionHistoryLimit": 10},
    "apps.v1.DeploymentSpec": {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
    "apps.v1.ReplicaSetSpec": {"replicas": 1},
    "apps.v1.RollingUpdateStatefulSetStrategy": {"partition": 0},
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
    "core.v1.EndpointPort": {"protocol": "TCP"},
    "core.v1.GRPCAction": {"service": ""},
    "core.v1.HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "core.v1.HostPathVolumeSource": {"type": ""},
    "core.v1.NamespaceStatus": {"phase": "Active"},
    "core.v1.ObjectFieldSelector": {"apiVersion": "v1"},
    "core.v1.PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "core.v1.PersistentVolumeClaimStatus": {"phase": "Pending"},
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
}


def _container(container: Object) -> None:
    image = container.get("image", "")
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    floating = tag == "latest" or (image and not tag and not digest)
    container.setdefault("imagePullPolicy", "Always" if floating else "IfNotPresent")


def _pod_spec(spec: Object) -> None:
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account


def _volume(volume: Object) -> None:
    if volume.keys() == {"name"}:
        volume["emptyDir"] = {}


def _rounded(*fields: str) -> Callable[[Object], None]:
    """Amounts of a resource are kept to a thousandth."""

    def finish(owner: Object) -> None:
        for amounts in filter(None, map(owner.get, fields)):
            amounts.update({key: canonical_quantity(v, digits=3) for key, v in amounts.items()})

    return finish


def _node_status(status: Object) -> None:
    if "capacity" in status:
        status.setdefault("allocatable", dict(status["capacity"]))


def _rolling(**limits: object) -> Callable[[Object], None]:
    def finish(strategy: Object) -> None:
        if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
            strategy["rollingUpdate"] = limits | strategy.get("rollingUpdate", {})

    return finish


def _stateful_strategy(strategy: Object) -> None:
    if "type" not in strategy:
        strategy["type"] = "RollingUpdate"
        strategy.setdefault("rollingUpdate", {"partition": 0})


def _role_reference(reference: Object) -> None:
    reference["apiGroup"] = reference["apiGroup"] or _RBAC


def _subject(subject: Object) -> None:
    if subject["kind"] in ("User", "Group"):
        subject.setdefault("apiGroup", _RBAC)


def _replication_controller(spec: Object) -> None:
    if labels := dig(spec, "template", "metadata", "labels"):
        spec.setdefault("selector", dict(labels))


COMPUTED: dict[str, Callable[[Object], None]] = {
    "apps.v1.DaemonSetUpdateStrategy": _rolling(maxUnavailable=1, maxSurge=0),
    "apps.v1.DeploymentStrategy": _rolling(maxUnavailable="25%", maxSurge="25%"),
    "apps.v1.StatefulSetUpdateStrategy": _stateful_strategy,
    "core.v1.Container": _container,
    "core.v1.EphemeralContainer": _container,
    "core.v1.NodeStatus": _node_status,
    "core.v1.PodSpec": _pod_spec,
    "core.v1.ResourceRequirements": _rounded("limits", "requests"),
    "core.v1.ReplicationControllerSpec": _replication_controller,
    "core.v1.Volume": _volume,
    "rbac.v1.RoleRef": _role_reference,
    "rbac.v1.Subject": _subject,
}
