"""The columns of volumes, claims and the other storage kinds."""

from collections.abc import Iterable

from kubejam_apiserver.resources.columns.column import AGE, NAME, UNSET, Column, at, flag, joined, size, wide
from kubejam_wire.kube.objects import Object, dig

_ACCESS_MODES = {
    "ReadWriteOnce": "RWO",
    "ReadOnlyMany": "ROX",
    "ReadWriteMany": "RWX",
    "ReadWriteOncePod": "RWOP",
}
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def _access_modes(modes: Iterable[str]) -> str:
    return joined((short for mode, short in _ACCESS_MODES.items() if mode in modes), "")


def _phase(obj: Object) -> str:
    return "Terminating" if "deletionTimestamp" in obj["metadata"] else str(obj["status"].get("phase", ""))


def _claim(volume: Object) -> str:
    claim = volume["spec"].get("claimRef")
    return "" if claim is None else f"{claim.get('namespace', '')}/{claim.get('name', '')}"


def _bound_status(claim: Object) -> Object:
    return claim["status"] if "volumeName" in claim["spec"] else {"capacity": {"storage": ""}}


def _class_name(storage_class: Object) -> str:
    is_default = dig(storage_class, "metadata", "annotations", _DEFAULT_CLASS) == "true"
    return f"{storage_class['metadata']['name']}{' (default)' if is_default else ''}"


def _audiences(driver: Object) -> str:
    requests = driver["spec"].get("tokenRequests")
    return ",".join(request["audience"] for request in requests) if requests else UNSET


_CLASSES = (
    Column("StorageClass", at("spec.storageClassName")),
    Column("VolumeAttributesClass", at("spec.volumeAttributesClassName", UNSET)),
)
_VOLUME_MODE = wide("VolumeMode", at("spec.volumeMode", UNSET))

STORAGE: dict[str, tuple[Column, ...]] = {
    "persistentvolumeclaims": (
        NAME,
        Column("Status", _phase),
        Column("Volume", at("spec.volumeName")),
        Column("Capacity", lambda obj: _bound_status(obj).get("capacity", {}).get("storage", "0")),
        Column("Access Modes", lambda obj: _access_modes(_bound_status(obj).get("accessModes", ()))),
        *_CLASSES,
        AGE,
        _VOLUME_MODE,
    ),
    "persistentvolumes": (
        NAME,
        Column("Capacity", at("spec.capacity.storage", "0")),
        Column("Access Modes", lambda obj: _access_modes(obj["spec"].get("accessModes", ()))),
        Column("Reclaim Policy", at("spec.persistentVolumeReclaimPolicy")),
        Column("Status", _phase),
        Column("Claim", _claim),
        *_CLASSES,
        Column("Reason", at("status.reason")),
        AGE,
        _VOLUME_MODE,
    ),
    "storageclasses.storage.k8s.io": (
        NAME._replace(cell=_class_name),
        Column("Provisioner", at("provisioner")),
        Column("ReclaimPolicy", at("reclaimPolicy", "Delete")),
        Column("VolumeBindingMode", at("volumeBindingMode", "Immediate")),
        Column("AllowVolumeExpansion", at("allowVolumeExpansion", False)),
        AGE,
    ),
    "csidrivers.storage.k8s.io": (
        NAME,
        flag("AttachRequired", "spec.attachRequired"),
        flag("PodInfoOnMount", "spec.podInfoOnMount"),
        flag("StorageCapacity", "spec.storageCapacity"),
        Column("TokenRequests", _audiences),
        flag("RequiresRepublish", "spec.requiresRepublish"),
        Column("Modes", lambda obj: joined(obj["spec"].get("volumeLifecycleModes", ()))),
        AGE,
    ),
    "csinodes.storage.k8s.io": (NAME, Column("Drivers", size("spec.drivers"), "integer"), AGE),
    "volumeattachments.storage.k8s.io": (
        NAME,
        Column("Attacher", at("spec.attacher")),
        Column("PV", at("spec.source.persistentVolumeName")),
        Column("Node", at("spec.nodeName")),
        flag("Attached", "status.attached"),
        AGE,
    ),
    "volumeattributesclasses.storage.k8s.io": (NAME, Column("DriverName", at("driverName")), AGE),
}
