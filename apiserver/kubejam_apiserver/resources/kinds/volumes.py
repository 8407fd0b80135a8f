"""Checks the storage back ends that both a pod's volume and a PersistentVolume can name."""

import re
from collections.abc import Mapping

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    Check,
    all_of,
    between,
    fields,
    if_set,
    must,
    one_of,
    required,
)
from kubejam_wire.kube.objects import Object

NO_BACKSTEPS = must(lambda path: ".." not in path.split("/"), "must not contain '..'")
RELATIVE_PATH = all_of(must(lambda path: not path.startswith("/"), "must be a relative path"), NO_BACKSTEPS)
TOKEN_LIFETIME = all_of(
    must(lambda seconds: seconds >= 600, "may not specify a duration less than 10 minutes"),
    must(lambda seconds: seconds <= 2**32, "may not specify a duration larger than 2^32 seconds"),
)

_ISCSI_NAMES = {
    "iqn": r"iqn\.\d{4}-\d{2}\.[A-Za-z0-9.-]+:[^,;*&$|\s]+\Z",
    "eui": r"\Aeui.[A-Za-z0-9]{16}\Z",
    "naa": r"\Anaa.[A-Za-z0-9]{32}\Z",
}
_AZURE_DISK = (
    "/subscriptions/",
    "{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}",
)
_AZURE_BLOB = ("https://", "{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd")
_BYTE = between(0, 255)
_PARTITION = between(0, 255, "must be between 1 and 255, inclusive")
# The real server misspells these sources in its causes.
_NAME_WHEN_EXTRA = {"cephfs": "cephFS", "downwardAPI": "downwarAPI"}
_NAME_WHEN_INVALID = {"gcePersistentDisk": "persistentDisk"}


def one_source(sources: Mapping[str, Check]) -> Check:
    """Return the check that a volume has exactly one of these sources, and that this source is valid."""
    rank = {name: index for index, name in enumerate(sources)}

    def run(path: str, volume: Object) -> Causes:
        given = sorted(volume.keys() & rank.keys(), key=rank.__getitem__)
        if not given:
            yield causes.required(path, "must specify a volume type")
            return
        first = given[0]
        yield from sources[first](f"{path}.{_NAME_WHEN_INVALID.get(first, first)}", volume[first])
        for extra in given[1:]:
            at = f"{path}.{_NAME_WHEN_EXTRA.get(extra, extra)}"
            yield causes.forbidden(at, "may not specify more than 1 volume type")

    return run


def needs(*field_names: str) -> Check:
    """Return the check that all these fields are set."""
    return fields(**{name: required() for name in field_names})


def check_driver_name(path: str, name: str) -> Causes:
    if not name:
        yield causes.required(path)
    if len(name) > 63:
        yield causes.too_long(path, 63)
    for problem in names.dns_subdomain(name.lower()):
        yield causes.invalid(path, name, problem)


def _check_iscsi_name(path: str, name: str) -> Causes:
    if name[:3] not in _ISCSI_NAMES:
        yield causes.invalid(path, name, "must be valid format starting with iqn, eui, or naa")
    elif len(name) > 1024 or not re.search(_ISCSI_NAMES[name[:3]], name):
        yield causes.invalid(path, name, "must be valid format")


def _check_iscsi(path: str, source: Object) -> Causes:
    if (source.get("chapAuthDiscovery") or source.get("chapAuthSession")) and "secretRef" not in source:
        yield causes.required(f"{path}.secretRef")
    if "initiatorName" in source:
        yield from _check_iscsi_name(f"{path}.initiatorname", source["initiatorName"])


def _check_fibre_channel(path: str, source: Object) -> Causes:
    if "targetWWNs" not in source:
        if "wwids" not in source:
            yield causes.required(
                f"{path}.targetWWNs", "must specify either targetWWNs or wwids, but not both"
            )
        return
    if "wwids" in source:
        problem = "targetWWNs and wwids can not be specified simultaneously"
        yield causes.invalid(f"{path}.targetWWNs", source["targetWWNs"], problem)
    if "lun" in source:
        yield from _BYTE(f"{path}.lun", source["lun"])
    else:
        yield causes.required(f"{path}.lun", "lun is required if targetWWNs is specified")


def _check_flocker(path: str, source: Object) -> Causes:
    if not source:
        yield causes.required(path, "one of datasetName and datasetUUID is required")
    elif len(source) > 1:
        yield causes.invalid(
            path, "resource", "datasetName and datasetUUID can not be specified simultaneously"
        )
    if "/" in (name := source.get("datasetName", "")):
        yield causes.invalid(f"{path}.datasetName", name, "must not contain '/'")


def _check_flex_options(path: str, options: Object) -> Causes:
    for key in options:
        if f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io")):
            yield causes.invalid(f"{path}[{key}]", key, "kubernetes.io and k8s.io namespaces are reserved")


def _check_quobyte(path: str, source: Object) -> Causes:
    form = "must be a host:port pair or multiple pairs separated by commas"
    if not source["registry"]:
        yield causes.required(f"{path}.registry", form)
    elif len(source.get("tenant", "")) > 64:
        yield causes.required(f"{path}.tenant", "must be a UUID and may not exceed a length of 64 characters")
    elif not all(re.fullmatch(r"(\[[^]]*\]|[^:]*):[^:]*", pair) for pair in source["registry"].split(",")):
        yield causes.invalid(f"{path}.registry", source["registry"], form)


def _check_azure_uri(path: str, source: Object) -> Causes:
    prefix, form = _AZURE_DISK if source["kind"] == "Managed" else _AZURE_BLOB
    if not source["diskURI"].startswith(prefix):
        yield causes.unsupported(f"{path}.diskURI", source["diskURI"], [prefix + form])


SOURCES: dict[str, Check] = {
    "awsElasticBlockStore": fields(volumeID=required(), partition=_PARTITION),
    "azureDisk": fields(
        _check_azure_uri,
        needs("diskName", "diskURI"),
        cachingMode=one_of("None", "ReadOnly", "ReadWrite"),
        kind=one_of("Dedicated", "Managed", "Shared"),
    ),
    "azureFile": fields(needs("secretName", "shareName"), secretNamespace=if_set(required())),
    "cephfs": needs("monitors"),
    "cinder": fields(volumeID=required(), secretRef=needs("name")),
    "fc": _check_fibre_channel,
    "flexVolume": fields(driver=required(), options=_check_flex_options),
    "flocker": _check_flocker,
    "gcePersistentDisk": fields(pdName=required(), partition=_PARTITION),
    "glusterfs": needs("endpoints", "path"),
    "hostPath": fields(
        path=required(NO_BACKSTEPS),
        type=one_of(
            "",
            "BlockDevice",
            "CharDevice",
            "Directory",
            "DirectoryOrCreate",
            "File",
            "FileOrCreate",
            "Socket",
        ),
    ),
    "iscsi": fields(_check_iscsi, targetPortal=required(), iqn=required(_check_iscsi_name), lun=_BYTE),
    "nfs": fields(
        needs("server", "path"), path=must(lambda path: path.startswith("/"), "must be an absolute path")
    ),
    "photonPersistentDisk": needs("pdID"),
    "portworxVolume": needs("volumeID"),
    "quobyte": fields(_check_quobyte, volume=required()),
    "rbd": needs("monitors", "image"),
    "scaleIO": needs("gateway", "system", "volumeName"),
    "storageos": fields(volumeName=required(DNS_LABEL), volumeNamespace=DNS_LABEL, secretRef=needs("name")),
    "vsphereVolume": needs("volumePath"),
}
