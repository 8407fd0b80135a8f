"""PersistentVolumeClaim. Its spec also appears in StatefulSets and in a pod's ephemeral volumes."""

from collections.abc import Iterator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.resources.checks import (
    AMOUNT,
    DNS_LABEL,
    DNS_SUBDOMAIN,
    POSITIVE_AMOUNT,
    QUALIFIED_NAME,
    all_of,
    each,
    entries,
    fields,
    one_of,
    required,
    unless_empty,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, without
from kubejam_apiserver.resources.kinds.compute import is_native
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR
from kubejam_wire.kube.objects import Object, dig

CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
VOLUME_MODE = one_of("Block", "Filesystem")

_ACCESS_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")
_ORIGINAL_SOURCES = (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))
_RESIZE_STATES = (
    *("ControllerResizeInProgress", "ControllerResizeInfeasible"),
    *("NodeResizeInProgress", "NodeResizeInfeasible", "NodeResizePending"),
)
_MUTABLE = (
    "spec is immutable after creation except resources.requests and volumeAttributesClassName for "
    "bound claims"
)


def check_access_modes(path: str, modes: list[str]) -> Causes:
    yield from each(one_of(*_ACCESS_MODES), indexed=False)(path, modes)
    if "ReadWriteOncePod" in modes and len(set(modes).intersection(_ACCESS_MODES)) > 1:
        yield causes.forbidden(path, "may not use ReadWriteOncePod with other access modes")


def _check_size(path: str, resources: Object) -> Causes:
    yield from required(POSITIVE_AMOUNT)(f"{path}[storage]", dig(resources, "requests", "storage"))


def _check_source_kind(path: str, source: Object) -> Causes:
    if not source.get("apiGroup") and source["kind"] != "PersistentVolumeClaim":
        problem = "must be 'PersistentVolumeClaim' when referencing the default apiGroup"
        yield causes.invalid(path, source["kind"], problem)


def _check_sources_agree(path: str, spec: Object) -> Causes:
    if "dataSource" not in spec or "dataSourceRef" not in spec:
        return
    if spec["dataSourceRef"].get("namespace"):
        problem = "may not be specified when dataSourceRef.namespace is specified"
        yield causes.invalid(path, f"{path}.dataSource", problem)
    elif spec["dataSource"] != without(spec["dataSourceRef"], "namespace"):
        yield causes.invalid(path, f"{path}.dataSource", "must match dataSourceRef")


_DATA_SOURCE = fields(
    _check_source_kind,
    name=required(),
    kind=required(),
    namespace=unless_empty(DNS_LABEL),
)
_CLAIM_SPEC = fields(
    _check_sources_agree,
    accessModes=required(check_access_modes, detail="at least 1 access mode is required"),
    selector=LABEL_SELECTOR,
    resources=_check_size,
    storageClassName=unless_empty(DNS_SUBDOMAIN),
    volumeMode=VOLUME_MODE,
    dataSource=_DATA_SOURCE,
    dataSourceRef=_DATA_SOURCE,
    volumeAttributesClassName=unless_empty(DNS_SUBDOMAIN),
)

_SOURCE_GROUPS = fields(
    **dict.fromkeys(("dataSource", "dataSourceRef"), fields(apiGroup=unless_empty(DNS_SUBDOMAIN)))
)
CLAIM_SPEC = all_of(_CLAIM_SPEC, _SOURCE_GROUPS)


def _check_resource_name(path: str, name: str) -> Causes:
    yield from QUALIFIED_NAME(path, name)
    if is_native(name) and name != "storage" and not any(QUALIFIED_NAME(path, name)):
        yield causes.unsupported(path, name, ["storage"])


def claim_warnings(path: str, spec: Object) -> Iterator[str]:
    for side in ("requests", "limits"):
        if (size := dig(spec, "resources", side, "storage")) and parse_quantity(size).denominator != 1:
            yield (
                f'{path}.resources.{side}[storage]: fractional byte value "{size}" is invalid, must '
                "be an integer"
            )


class Claim(BuiltinKind):
    returns_deleted = True
    checks = staticmethod(fields(spec=_CLAIM_SPEC))

    def prepare_create(self, obj: Object) -> None:
        self.prepare_update(obj, {"spec": {}})

    def prepare_update(self, obj: Object, old: Object) -> None:
        """Make `dataSource` and `dataSourceRef` agree, and drop a source that the server does not know."""
        spec = obj["spec"]
        was = old["spec"]
        if ("dataSource" in was) != ("dataSourceRef" in was):
            return  # An earlier release stored only one of them, and the spec is immutable.
        if "dataSourceRef" not in was and dig(spec, "dataSourceRef", "namespace"):
            del spec["dataSourceRef"]
        if (source := spec.get("dataSource")) and "dataSourceRef" not in spec:
            known = (source["apiGroup"] or "", source["kind"]) in _ORIGINAL_SOURCES
            if known or "dataSource" in was:
                spec["dataSourceRef"] = dict(source)
            else:
                del spec["dataSource"]
        elif "dataSourceRef" in spec and not spec["dataSourceRef"].get("namespace"):
            spec.setdefault("dataSource", without(spec["dataSourceRef"], "namespace"))

    def validate_create(self, obj: Object) -> Causes:
        yield from _SOURCE_GROUPS("spec", obj["spec"])

    def validate_update(self, obj: Object, old: Object) -> Causes:
        spec = obj["spec"]
        was = old["spec"]
        annotation, old_annotation = (dig(o, "metadata", "annotations", CLASS_ANNOTATION) for o in (obj, old))
        mutable = [] if "volumeName" in was else ["volumeName"]
        if "storageClassName" not in was and old_annotation in (None, spec.get("storageClassName")):
            mutable.append("storageClassName")
        if "storageClassName" not in mutable or old_annotation is None or annotation is not None:
            path = f"metadata.annotations.{CLASS_ANNOTATION}"
            yield from causes.check_unchanged(path, annotation or "", old_annotation or "")
        size, old_size = (dig(s, "resources", "requests", "storage") or "0" for s in (spec, was))
        if obj["status"]["phase"] == "Bound":
            mutable.append("volumeAttributesClassName")
            if requests := spec["resources"].get("requests"):
                spec = spec | {
                    "resources": spec["resources"] | {"requests": requests | {"storage": old_size}}
                }
        if without(spec, *mutable) != without(was, *mutable):
            yield causes.forbidden("spec", _MUTABLE)
        capacity = dig(old, "status", "capacity", "storage") or "0"
        if parse_quantity(old_size) > parse_quantity(size) <= parse_quantity(capacity):
            problem = "field can not be less than status.capacity"
            yield causes.forbidden("spec.resources.requests.storage", problem)
        yield from causes.check_unchanged("volumeMode", spec["volumeMode"], was["volumeMode"])
        yield from _check_attributes_class(obj, old)

    def validate_status(self, obj: Object, old: Object) -> Causes:
        status = obj["status"]
        yield from entries(values=AMOUNT)("status.capacity", status.get("capacity", {}))
        for name, state in status.get("allocatedResourceStatuses", {}).items():
            yield from _check_resource_name("status.allocatedResourceStatuses", name)
            yield from one_of(*_RESIZE_STATES)("status.allocatedResourceStatuses", state)
        for name, amount in status.get("allocatedResources", {}).items():
            at = f"status.allocatedResources[{name}]"
            yield from list(_check_resource_name("status.allocatedResources", name)) or AMOUNT(at, amount)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if CLASS_ANNOTATION in obj["metadata"].get("annotations", ()):
            advice = 'deprecated since v1.8; use "storageClassName" attribute instead'
            yield f"metadata.annotations[{CLASS_ANNOTATION}]: {advice}"
        yield from claim_warnings("spec", obj["spec"])


def _check_attributes_class(obj: Object, old: Object) -> Causes:
    name = obj["spec"].get("volumeAttributesClassName")
    in_use = "currentVolumeAttributesClassName" in old["status"]
    if not name and in_use and name != old["spec"].get("volumeAttributesClassName"):
        value = "nil" if name is None else "empty string"
        problem = f"update to {value} is forbidden when status.currentVolumeAttributesClassName is not nil"
        yield causes.forbidden("spec.volumeAttributesClassName", problem)


KINDS = {"persistentvolumeclaims": Claim()}
