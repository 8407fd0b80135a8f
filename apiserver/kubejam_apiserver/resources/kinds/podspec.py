"""Validation of a pod's spec, on its own or in a template."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds import metadata
from kubejam_apiserver.resources.kinds.containers import check_label, validate_container
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_wire.kube.objects import Object

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")

_NAMING_FIELD = {
    "configMap": "name",
    "hostPath": "path",
    "persistentVolumeClaim": "claimName",
    "secret": "secretName",
}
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
    yield from metadata.validate_labels(f"{path}.nodeSelector", spec.get("nodeSelector"))
    for index, toleration in enumerate(spec.get("tolerations", ())):
        yield from _validate_toleration(f"{path}.tolerations[{index}]", toleration)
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
    yield from check_label(f"{path}.name", volume["name"])


def _validate_toleration(path: str, toleration: Object) -> Causes:
    operator, effect = toleration.get("operator"), toleration.get("effect")
    if "key" in toleration:
        yield from check_syntax(f"{path}.key", toleration["key"], names.qualified_name)
    elif operator != "Exists":
        problem = "operator must be Exists when `key` is empty"
        yield causes.invalid(f"{path}.operator", operator or "", problem)
    if "tolerationSeconds" in toleration and effect != "NoExecute":
        problem = "effect must be 'NoExecute' when `tolerationSeconds` is set"
        yield causes.invalid(f"{path}.effect", effect or "", problem)
    if operator == "Exists" and "value" in toleration:
        problem = "value must be empty when `operator` is 'Exists'"
        yield causes.invalid(f"{path}.operator", toleration["value"], problem)
    yield from causes.check_choice(f"{path}.operator", operator, ("Equal", "Exists"))
    yield from causes.check_choice(f"{path}.effect", effect, TAINT_EFFECTS)
