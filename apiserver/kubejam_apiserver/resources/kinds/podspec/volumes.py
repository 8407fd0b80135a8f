"""Checks a pod's volumes, and the places where its containers mount them."""

from collections.abc import Collection, Generator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Cause, Causes
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    Check,
    between,
    each,
    fields,
    forbidden,
    must,
    one_of,
    present,
    remembered,
    reported_as,
    required,
    when,
)
from kubejam_apiserver.resources.kinds.claims import CLAIM_SPEC
from kubejam_apiserver.resources.kinds.metadata import check_template_metadata
from kubejam_apiserver.resources.kinds.podspec.downward import FIELD_IN_FILE, check_resource_reference
from kubejam_apiserver.resources.kinds.volumes import (
    NO_BACKSTEPS,
    RELATIVE_PATH,
    SOURCES,
    TOKEN_LIFETIME,
    check_driver_name,
    needs,
    one_source,
)
from kubejam_wire.kube.objects import Object, dig

_MODE = between(0, 0o777, "must be a number between 0 and 0777 (octal), both inclusive")
_FILE_PATH = required(
    RELATIVE_PATH,
    must(lambda path: not path.startswith("..") or path.startswith("../"), "must not start with '..'"),
)
_KEYS = each(fields(key=required(), path=_FILE_PATH, mode=_MODE))


def _check_downward_source(path: str, file: Object) -> Causes:
    if "fieldRef" in file:
        yield from FIELD_IN_FILE(f"{path}.fieldRef", file["fieldRef"])
        if "resourceFieldRef" in file:
            problem = "fieldRef and resourceFieldRef can not be specified simultaneously"
            yield causes.invalid(path, "resource", problem)
    elif "resourceFieldRef" in file:
        yield from check_resource_reference(
            f"{path}.resourceFieldRef", file["resourceFieldRef"], in_file=True
        )
    else:
        yield causes.required(path, "one of fieldRef and resourceFieldRef is required")


def _check_downward_files(path: str, source: Object) -> Causes:
    for file in source.get("items", ()):
        yield from _DOWNWARD_FILE(path, file)


def _check_projected_paths(path: str, projected: Object) -> Causes:
    seen = set()
    for index, source in enumerate(projected["sources"] or ()):
        for kind in ("secret", "configMap", "downwardAPI"):
            for item in dig(source, kind, "items") or ():
                if item["path"] and item["path"] in seen:
                    yield causes.invalid(
                        path, source[kind].get("name", item["path"]), "conflicting duplicate paths"
                    )
                seen.add(item["path"])
        if token := source.get("serviceAccountToken"):
            yield from _FILE_PATH(f"{path}.path", token["path"])
        if len(source) > 1:
            yield causes.forbidden(
                f"{path}.sources[{index}]", "may not specify more than 1 volume type per source"
            )


_DOWNWARD_FILE = fields(_check_downward_source, path=_FILE_PATH, mode=_MODE)
_PROJECTED_KEYS = fields(name=required(), items=_KEYS)
_PROJECTION = fields(
    secret=_PROJECTED_KEYS,
    configMap=_PROJECTED_KEYS,
    downwardAPI=_check_downward_files,
    serviceAccountToken=fields(expirationSeconds=TOKEN_LIFETIME),
)
_POD_SOURCES: dict[str, Check] = SOURCES | {
    "configMap": fields(name=required(), defaultMode=_MODE, items=_KEYS),
    "csi": fields(
        driver=check_driver_name,
        nodePublishSecretRef=(needs("name"), reported_as("", fields(name=DNS_SUBDOMAIN))),
    ),
    "downwardAPI": fields(_check_downward_files, defaultMode=_MODE),
    "emptyDir": fields(
        sizeLimit=when(
            lambda size: size.startswith("-"), forbidden("SizeLimit field must be a valid resource quantity")
        )
    ),
    "ephemeral": fields(
        volumeClaimTemplate=present(fields(metadata=check_template_metadata, spec=CLAIM_SPEC))
    ),
    "gitRepo": fields(repository=required(), directory=RELATIVE_PATH),
    "persistentVolumeClaim": needs("claimName"),
    "projected": remembered(fields(_check_projected_paths, defaultMode=_MODE, sources=each(_PROJECTION))),
    "secret": fields(secretName=required(), defaultMode=_MODE, items=_KEYS),
}
# When a volume has several sources, the first in this order is checked and the others are refused.
_ORDER = (
    "emptyDir hostPath gitRepo gcePersistentDisk awsElasticBlockStore secret nfs iscsi glusterfs flocker "
    "persistentVolumeClaim rbd cinder cephfs quobyte downwardAPI fc flexVolume configMap azureFile "
    "vsphereVolume photonPersistentDisk portworxVolume azureDisk storageos projected scaleIO csi "
    "ephemeral"
)
_VOLUME = fields(one_source({name: _POD_SOURCES[name] for name in _ORDER.split()}), name=required(DNS_LABEL))


def check_volumes(path: str, volumes: list[Object]) -> Generator[Cause, None, dict[str, Object]]:
    """Yield the faults of the volumes, and return by name those that have none."""
    valid: dict[str, Object] = {}
    for index, volume in enumerate(volumes):
        problems = list(_VOLUME(f"{path}[{index}]", volume))
        if volume["name"] in valid:
            problems.append(causes.duplicate(f"{path}[{index}].name", volume["name"]))
        yield from problems
        if not problems:
            valid[volume["name"]] = volume
    return valid


def check_mounts(path: str, container: Object, volumes: Collection[str]) -> Causes:
    """Check a container's `volumeMounts`. `path` is the path of that list."""
    devices = {device["name"]: device["devicePath"] for device in container.get("volumeDevices", ())}
    device_paths = set(devices.values())
    seen = set()
    for index, mount in enumerate(container["volumeMounts"]):
        at = f"{path}[{index}]"
        name = mount["name"]
        place = mount["mountPath"]
        if not name:
            yield causes.required(f"{at}.name")
        if name not in volumes:
            yield causes.not_found(f"{at}.name", name)
        if not place:
            yield causes.required(f"{at}.mountPath")
        if place in seen:
            yield causes.invalid(f"{at}.mountPath", place, "must be unique")
        seen.add(place)
        if name in devices:
            yield causes.invalid(f"{at}.name", name, "must not already exist in volumeDevices")
        if place in device_paths:
            yield causes.invalid(
                f"{at}.mountPath", place, "must not already exist as a path in volumeDevices"
            )
        if "subPath" in mount and "subPathExpr" in mount:
            problem = "subPathExpr and subPath are mutually exclusive"
            yield causes.invalid(f"{at}.subPathExpr", mount["subPathExpr"], problem)
        yield from _MOUNT_OPTIONS(path, mount)  # The real server leaves the index out of these causes.
        if mount.get("mountPropagation") == "Bidirectional" and not dig(
            container, "securityContext", "privileged"
        ):
            problem = "Bidirectional mount propagation is available only to privileged containers"
            yield causes.forbidden(f"{path}.mountPropagation", problem)


def _check_recursive_read_only(path: str, mount: Object) -> Causes:
    if mount.get("recursiveReadOnly") in ("Enabled", "IfPossible"):
        at = f"{path}.recursiveReadOnly"
        if not mount.get("readOnly"):
            yield causes.forbidden(at, "may only be specified when readOnly is true")
        if mount.get("mountPropagation", "None") != "None":
            yield causes.forbidden(at, "may only be specified when mountPropagation is None or not specified")


_MOUNT_OPTIONS = fields(
    _check_recursive_read_only,
    subPath=RELATIVE_PATH,
    subPathExpr=RELATIVE_PATH,
    mountPropagation=one_of("Bidirectional", "HostToContainer", "None"),
    recursiveReadOnly=one_of("Disabled", "Enabled", "IfPossible"),
)


def check_devices(path: str, container: Object, volumes: dict[str, Object]) -> Causes:
    """Check a container's `volumeDevices`. `path` is the path of that list."""
    mounts = {mount["name"]: mount["mountPath"] for mount in container.get("volumeMounts", ())}
    mount_paths = set(mounts.values())
    seen_names = set()
    seen_paths = set()
    for index, device in enumerate(container["volumeDevices"]):
        at = f"{path}[{index}]"
        name = device["name"]
        place = device["devicePath"]
        yield from needs("name", "devicePath")(at, device)
        if name in seen_names:
            yield causes.invalid(f"{at}.name", name, "must be unique")
        if name not in volumes:
            yield causes.not_found(f"{at}.name", name)
        elif not volumes[name].keys() & {"persistentVolumeClaim", "ephemeral"}:
            problem = "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode"
            yield causes.invalid(f"{at}.name", name, problem)
        if place in seen_paths:
            yield causes.invalid(f"{at}.devicePath", place, "must be unique")
        if any(NO_BACKSTEPS(at, place)):
            yield causes.invalid(f"{at}.devicePath", place, "can not contain backsteps ('..')")
        if name in mounts:
            yield causes.invalid(f"{at}.name", name, "must not already exist in volumeMounts")
        if place in mount_paths:
            yield causes.invalid(
                f"{at}.devicePath", place, "must not already exist as a path in volumeMounts"
            )
        seen_names.add(name)
        seen_paths.add(place)
