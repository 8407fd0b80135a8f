"""Validation of a pod's spec, on its own or in a template."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds import metadata
from kubejam_apiserver.resources.kinds.containers import (
    check_label,
    check_relative_path,
    validate_container,
    validate_security,
)
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_apiserver.resources.kinds.scheduling import validate_scheduling
from kubejam_wire.kube.objects import Object

_NAMING_FIELD = {
    "configMap": "name",
    "hostPath": "path",
    "persistentVolumeClaim": "claimName",
    "secret": "secretName",
}
_FOR_SIDECARS = ("lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
_HOST_PATH_TYPES = (
    "",
    "BlockDevice",
    "CharDevice",
    "Directory",
    "DirectoryOrCreate",
    "File",
    "FileOrCreate",
    "Socket",
)
_CHOICES = {
    "restartPolicy": ("Always", "OnFailure", "Never"),
    "dnsPolicy": ("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"),
}
_NAMES = {
    "hostname": names.dns_label,
    "nodeName": names.dns_subdomain,
    "priorityClassName": names.dns_subdomain,
    "serviceAccountName": names.dns_subdomain,
    "subdomain": names.dns_label,
}


def validate_template(path: str, template: Object) -> Causes:
    yield from metadata.validate_labels(f"{path}.labels", template["metadata"].get("labels"))
    annotations = template["metadata"].get("annotations")
    yield from metadata.validate_annotations(f"{path}.annotations", annotations)
    yield from validate_pod_spec(f"{path}.spec", template["spec"])
    if "ephemeralContainers" in template["spec"]:
        problem = "ephemeral containers not allowed in pod template"
        yield causes.forbidden(f"{path}.spec.ephemeralContainers", problem)


def validate_pod_spec(path: str, spec: Object) -> Causes:
    volumes: set[str] = set()
    for index, volume in enumerate(spec.get("volumes", ())):
        at = f"{path}.volumes[{index}]"
        problems = list(_validate_volume(at, volume))
        if volume["name"] in volumes:
            problems.append(causes.duplicate(f"{at}.name", volume["name"]))
        yield from problems
        if not problems:
            volumes.add(volume["name"])
    if not spec["containers"]:
        yield causes.required(f"{path}.containers")
    seen = set()
    for field in ("containers", "initContainers", "ephemeralContainers"):
        for index, container in enumerate(spec.get(field) or ()):
            yield from validate_container(f"{path}.{field}[{index}]", container, volumes)
            if container["name"] in seen:
                yield causes.duplicate(f"{path}.{field}[{index}].name", container["name"])
            seen.add(container["name"])
    for field, choices in _CHOICES.items():
        yield from causes.check_choice(f"{path}.{field}", spec[field], choices)
    for field in spec.keys() & _NAMES.keys():
        yield from check_syntax(f"{path}.{field}", spec[field], _NAMES[field])
    yield from validate_scheduling(path, spec)
    yield from validate_security(f"{path}.securityContext", spec["securityContext"])
    yield from _validate_host_ports(path, spec)
    for index, alias in enumerate(spec.get("hostAliases", ())):
        yield from check_syntax(f"{path}.hostAliases[{index}].ip", alias["ip"], names.ip_address)
    for index, container in enumerate(spec.get("initContainers", ())):
        for field in container.keys() & _FOR_SIDECARS if container.get("restartPolicy") != "Always" else ():
            problem = "may not be set for init containers without restartPolicy=Always"
            yield causes.forbidden(f"{path}.initContainers[{index}].{field}", problem)
    if not 0 < (deadline := spec.get("activeDeadlineSeconds", 1)) < 2**31:
        problem = "must be between 1 and 2147483647, inclusive"
        yield causes.invalid(f"{path}.activeDeadlineSeconds", deadline, problem)
    if spec["dnsPolicy"] == "None" and "dnsConfig" not in spec:
        yield causes.required(f"{path}.dnsConfig", "must provide `dnsConfig` when `dnsPolicy` is None")


def _validate_volume(path: str, volume: Object) -> Causes:
    source, *extras = (name for name in volume if name != "name")
    for extra in extras:
        yield causes.forbidden(f"{path}.{extra}", "may not specify more than 1 volume type")
    if source in _NAMING_FIELD and not volume[source].get(_NAMING_FIELD[source]):
        yield causes.required(f"{path}.{source}.{_NAMING_FIELD[source]}")
    if not 0 <= (mode := volume[source].get("defaultMode", 0)) <= 0o777:
        problem = "must be a number between 0 and 0777 (octal), both inclusive"
        yield causes.invalid(f"{path}.{source}.defaultMode", mode, problem)
    if source == "hostPath":
        yield from causes.check_choice(f"{path}.hostPath.type", volume[source]["type"], _HOST_PATH_TYPES)
    for index, item in enumerate(volume[source].get("items", ()) if source in _NAMING_FIELD else ()):
        yield from check_relative_path(f"{path}.{source}.items[{index}].path", item["path"])
    yield from check_label(f"{path}.name", volume["name"])


def _validate_host_ports(path: str, spec: Object) -> Causes:
    seen = set()
    for index, container in enumerate(spec["containers"] or ()):
        for position, port in enumerate(container.get("ports", ())):
            if number := port.get("hostPort"):
                field = f"{path}.containers[{index}].ports[{position}].hostPort"
                claim = f"{port['protocol']}/{port.get('hostIP', '')}/{number}"
                if claim in seen:
                    yield causes.duplicate(field, claim)
                seen.add(claim)
                if spec.get("hostNetwork") and number != port["containerPort"]:
                    yield causes.invalid(
                        field, number, "must match `containerPort` when `hostNetwork` is true"
                    )
