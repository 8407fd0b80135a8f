"""Defaults by Go type, so that a container has the same ones in a Pod as in any template."""

from collections.abc import Callable

from kubejam_apiserver.resources.quantity import canonical_quantity
from kubejam_wire.kube.objects import Object

_READABLE = {"defaultMode": 0o644}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}

CONSTANT: dict[str, Object] = {
    "core.v1.AzureDiskVolumeSource": {"readOnly": False},
    "core.v1.ConfigMapVolumeSource": _READABLE,
    "core.v1.Container": _CONTAINER,
    "core.v1.DownwardAPIVolumeSource": _READABLE,
    "core.v1.EphemeralContainer": _CONTAINER,
    "core.v1.GRPCAction": {"service": ""},
    "core.v1.HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "core.v1.HostPathVolumeSource": {"type": ""},
    "core.v1.NamespaceStatus": {"phase": "Active"},
    "core.v1.ObjectFieldSelector": {"apiVersion": "v1"},
    "core.v1.PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "core.v1.PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    },
    "core.v1.Probe": {
        "timeoutSeconds": 1,
        "periodSeconds": 10,
        "successThreshold": 1,
        "failureThreshold": 3,
    },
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


COMPUTED: dict[str, Callable[[Object], None]] = {
    "core.v1.Container": _container,
    "core.v1.EphemeralContainer": _container,
    "core.v1.NodeStatus": _node_status,
    "core.v1.PodSpec": _pod_spec,
    "core.v1.ResourceRequirements": _rounded("limits", "requests"),
    "core.v1.Volume": _volume,
}
