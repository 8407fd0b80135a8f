"""PersistentVolume, and the kinds of the group `storage.k8s.io`."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    AMOUNT,
    DNS_LABEL,
    DNS_SUBDOMAIN,
    NOT_NEGATIVE,
    POSITIVE_AMOUNT,
    QUALIFIED_NAME,
    Check,
    each,
    entries,
    fields,
    forbidden,
    if_set,
    max_bytes,
    must,
    one_of,
    or_else,
    present,
    required,
    syntax,
    unique,
    unless_empty,
    when,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, without
from kubejam_apiserver.resources.kinds.claims import VOLUME_MODE, check_access_modes
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR, USER_METADATA
from kubejam_apiserver.resources.kinds.scheduling import NODE_SELECTOR
from kubejam_apiserver.resources.kinds.volumes import (
    NO_BACKSTEPS,
    SOURCES,
    TOKEN_LIFETIME,
    check_driver_name,
    needs,
    one_source,
)
from kubejam_wire.kube.objects import Object, dig, timestamp

_SECRET = fields(name=required(DNS_SUBDOMAIN), namespace=required(DNS_LABEL))
_SECRET_FIELDS = (
    "controllerPublishSecretRef",
    "controllerExpandSecretRef",
    "nodePublishSecretRef",
    "nodeExpandSecretRef",
)
_VOLUME_SOURCES: dict[str, Check] = SOURCES | {
    "cinder": fields(volumeID=required(), secretRef=needs("name", "namespace")),
    "csi": fields(
        driver=check_driver_name, volumeHandle=required(), **dict.fromkeys(_SECRET_FIELDS, _SECRET)
    ),
    "local": fields(path=required(NO_BACKSTEPS)),
    "storageos": fields(SOURCES["storageos"], secretRef=needs("namespace")),
}
# When a volume has several sources, the first in this order is checked and the others are refused.
_ORDER = (
    "hostPath gcePersistentDisk awsElasticBlockStore glusterfs flocker nfs rbd quobyte cephfs "
    "iscsi cinder fc "
    "flexVolume azureFile vsphereVolume photonPersistentDisk portworxVolume azureDisk scaleIO "
    "local storageos csi"
)


def _check_capacity(path: str, capacity: Object) -> Causes:
    if not capacity:
        yield causes.required(path)
    if capacity.keys() != {"storage"}:
        yield causes.unsupported(path, capacity, ["storage"])
    yield from entries(values=POSITIVE_AMOUNT)(path, capacity)


def _check_volume_needs(path: str, spec: Object) -> Causes:
    if "local" in spec and "nodeAffinity" not in spec:
        yield causes.required(f"{path}.nodeAffinity", "Local volume requires node affinity")
    if "volumeAttributesClassName" in spec and "csi" not in spec:
        yield causes.required(f"{path}.csi", "has to be specified when using volumeAttributesClassName")
    if dig(spec, "hostPath", "path") == "/" and spec.get("persistentVolumeReclaimPolicy") == "Recycle":
        problem = "may not be 'recycle' for a hostPath mount of '/'"
        yield causes.forbidden(f"{path}.persistentVolumeReclaimPolicy", problem)


_ANY_VOLUME_SPEC = fields(
    one_source({name: _VOLUME_SOURCES[name] for name in _ORDER.split()}),
    _check_volume_needs,
    accessModes=required(check_access_modes),
    volumeAttributesClassName=if_set(required(DNS_SUBDOMAIN, detail="an empty string is disallowed")),
)
_VOLUME_SPEC = fields(
    _ANY_VOLUME_SPEC,
    capacity=or_else({}, _check_capacity),
    persistentVolumeReclaimPolicy=one_of("Delete", "Recycle", "Retain"),
    nodeAffinity=fields(required=present(NODE_SELECTOR, detail="must specify required node constraints")),
    storageClassName=DNS_SUBDOMAIN,
    volumeMode=VOLUME_MODE,
)
_NOT_INLINE = forbidden("may not be specified in the context of inline volumes")
_INLINE_VOLUME_SPEC = fields(
    _ANY_VOLUME_SPEC,
    **dict.fromkeys(("claimRef", "capacity", "nodeAffinity", "storageClassName"), _NOT_INLINE),
    csi=present(detail="has to be specified in the context of inline volumes"),
    persistentVolumeReclaimPolicy=when(
        "Retain".__ne__, forbidden("may only be Retain in the context of inline volumes")
    ),
    volumeMode=when("Filesystem".__ne__, forbidden("may not specify volumeMode other than Filesystem")),
)


class PersistentVolume(BuiltinKind):
    returns_deleted = True
    checks = staticmethod(fields(spec=_VOLUME_SPEC))

    def prepare_create(self, obj: Object) -> None:
        obj["status"]["lastPhaseTransitionTime"] = timestamp()

    def prepare_status(self, obj: Object, old: Object) -> None:
        status = obj["status"]
        was = old["status"]
        before = was.get("lastPhaseTransitionTime")
        if status["phase"] != was.get("phase") and status.get("lastPhaseTransitionTime") in (None, before):
            status["lastPhaseTransitionTime"] = timestamp()
        elif before:
            status.setdefault("lastPhaseTransitionTime", before)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        spec = obj["spec"]
        was = old["spec"]
        source, old_source = (
            {name: s[name] for name in s.keys() & _VOLUME_SOURCES.keys()} for s in (spec, was)
        )
        if "csi" in source and not dig(was, "csi", "controllerExpandSecretRef"):
            source["csi"] = without(source["csi"], "controllerExpandSecretRef")
        if source != old_source:
            yield causes.forbidden(
                "spec.persistentvolumesource", "spec.persistentvolumesource is immutable after creation"
            )
        yield from causes.check_unchanged("volumeMode", spec["volumeMode"], was.get("volumeMode"))
        if "nodeAffinity" in was:
            yield from causes.check_unchanged("nodeAffinity", spec.get("nodeAffinity"), was["nodeAffinity"])
        if "volumeAttributesClassName" in was and "volumeAttributesClassName" not in spec:
            yield causes.forbidden(
                "spec.volumeAttributesClassName", "update from non-nil value to nil is forbidden"
            )

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if obj["spec"]["persistentVolumeReclaimPolicy"] == "Recycle":
            advice = "Instead, the recommended approach is to use dynamic provisioning."
            yield f"spec.persistentVolumeReclaimPolicy: The Recycle reclaim policy is deprecated. {advice}"


def _check_parameters(path: str, parameters: Object) -> Causes:
    if len(parameters) > 512:
        yield causes.too_long(path, 512)
    if "" in parameters:
        yield causes.invalid(path, "", "field can not be empty.")
    if sum(len(key) + len(value) for key, value in parameters.items()) > 256 << 10:
        yield causes.too_long(path, 256 << 10)


def _check_repeated_topologies(path: str, terms: list[Object]) -> Causes:
    seen = set()
    for index, term in enumerate(terms):
        expressions = term.get("matchLabelExpressions", ())
        identity = frozenset((e["key"], frozenset(e["values"] or ())) for e in expressions)
        if identity in seen or not identity:
            yield causes.duplicate(f"{path}[{index}].matchLabelExpressions", "")
        seen.add(identity)


_PROVISIONER = required(syntax(lambda name: names.qualified_name(name.lower())))
_TOPOLOGY = fields(
    matchLabelExpressions=(each(fields(values=required(unique()), key=QUALIFIED_NAME)), unique("key"))
)
_STORAGE_CLASS = fields(
    provisioner=_PROVISIONER,
    parameters=_check_parameters,
    reclaimPolicy=unless_empty(one_of("Delete", "Retain")),
    volumeBindingMode=one_of("Immediate", "WaitForFirstConsumer"),
    allowedTopologies=(each(_TOPOLOGY), _check_repeated_topologies),
)


class _Class(BuiltinKind):
    """A class of volumes. Updates to its `fixed` fields are refused as forbidden, not as invalid."""

    returns_deleted = True
    fixed: tuple[str, ...] = ()

    def validate_update(self, obj: Object, old: Object) -> Causes:
        for field in self.fixed:
            if obj.get(field) != old.get(field):
                yield causes.forbidden(field, f"updates to {field} are forbidden.")
        yield from super().validate_update(obj, old)


_DRIVER_SPEC = fields(
    fsGroupPolicy=one_of("File", "None", "ReadWriteOnceWithFSType"),
    tokenRequests=(unique("audience"), each(fields(expirationSeconds=TOKEN_LIFETIME))),
    volumeLifecycleModes=each(one_of("Persistent", "Ephemeral"), indexed=False),
)


class CSIDriver(BuiltinKind):
    returns_deleted = True
    needs_version_to_update = True
    checks = staticmethod(fields(spec=_DRIVER_SPEC))
    immutable = ("spec.volumeLifecycleModes",)
    disabled = ("spec.nodeAllocatableUpdatePeriodSeconds",)

    def prepare_update(self, obj: Object, old: Object) -> None:
        """A CSIDriver has no generation until its spec first changes."""
        if obj["spec"] != old["spec"]:
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1

    def validate_update(self, obj: Object, old: Object) -> Causes:
        attached = obj["spec"]["attachRequired"]
        yield from causes.check_unchanged(
            "spec.attachedRequired", attached, old["spec"].get("attachRequired")
        )
        yield from super().validate_update(obj, old)


_NODE_DRIVER = fields(
    name=check_driver_name,
    nodeID=required(must(lambda text: len(text) <= 256, "must be 256 characters or less")),
    allocatable=fields(count=NOT_NEGATIVE),
)


def _check_topology_keys(path: str, driver: Object) -> Causes:
    seen = set()
    for key in driver["topologyKeys"] or ():
        if not key:
            yield causes.required(path)
        if key in seen:
            yield causes.duplicate(path, key)
        seen.add(key)
        yield from QUALIFIED_NAME(path, key)


class CSINode(BuiltinKind):
    returns_deleted = True
    needs_version_to_update = True
    checks = staticmethod(
        fields(spec=fields(drivers=(each(_NODE_DRIVER, _check_topology_keys), unique("name"))))
    )

    def validate_update(self, obj: Object, old: Object) -> Causes:
        before = {driver["name"]: driver for driver in old["spec"]["drivers"] or ()}
        for driver in obj["spec"]["drivers"] or ():
            if before.get(driver["name"], driver) != driver:
                yield causes.invalid("spec.drivers", driver, "field is immutable")


def _check_attachment_source(path: str, source: Object) -> Causes:
    if not source:
        yield causes.required(path, "must specify exactly one of inlineVolumeSpec and persistentVolumeName")
    elif len(source) > 1:
        yield causes.forbidden(path, "must specify exactly one of inlineVolumeSpec and persistentVolumeName")
    else:
        yield from fields(persistentVolumeName=if_set(required()), inlineVolumeSpec=_INLINE_VOLUME_SPEC)(
            path, source
        )


_ATTACHMENT_SPEC = fields(
    attacher=required(),
    source=_check_attachment_source,
    nodeName=DNS_SUBDOMAIN,
)
_VOLUME_ERROR = fields(message=max_bytes(1024))


class VolumeAttachment(BuiltinKind):
    returns_deleted = True
    needs_version_to_update = True
    checks = staticmethod(fields(spec=_ATTACHMENT_SPEC))
    status_checks = staticmethod(fields(attachError=_VOLUME_ERROR, detachError=_VOLUME_ERROR))
    immutable = ("spec",)
    disabled = ("status.attachError.errorCode", "status.detachError.errorCode")
    metadata_fixed_in_status = USER_METADATA

    def validate_create(self, obj: Object) -> Causes:
        names_check = fields(attacher=check_driver_name, source=fields(persistentVolumeName=DNS_SUBDOMAIN))
        yield from names_check("spec", obj["spec"])


KINDS = {
    "csidrivers": CSIDriver(),
    "csinodes": CSINode(),
    "csistoragecapacities": BuiltinKind(
        needs_version_to_update=True,
        checks=fields(nodeTopology=LABEL_SELECTOR, storageClassName=DNS_SUBDOMAIN, capacity=AMOUNT),
        immutable=("nodeTopology", "storageClassName"),
    ),
    "persistentvolumes": PersistentVolume(),
    "storageclasses": _Class(
        checks=_STORAGE_CLASS,
        fixed=("parameters", "provisioner", "reclaimPolicy"),
        immutable=("volumeBindingMode",),
    ),
    "volumeattachments": VolumeAttachment(),
    "volumeattributesclasses": _Class(
        checks=fields(
            driverName=_PROVISIONER,
            parameters=required(_check_parameters, detail="must contain at least one key/value pair"),
        ),
        fixed=("driverName", "parameters"),
    ),
}
