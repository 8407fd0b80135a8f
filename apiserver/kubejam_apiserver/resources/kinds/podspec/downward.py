"""Checks the references through which a container learns about its own pod."""

import re

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import QUALIFIED_NAME, Check
from kubejam_apiserver.resources.kinds.compute import CONTAINER_RESOURCES, HUGE_PAGES
from kubejam_wire.kube.objects import Object

_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
_MAPS = ("metadata.annotations", "metadata.labels")
_PLACEMENT = (
    *("spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_KNOWN = (*_IDENTITY, *_MAPS, *_PLACEMENT, "spec.restartPolicy", "spec.schedulerName", "status.phase")
_SIDES = ("limits", "requests")
_RESOURCES = sorted(f"{side}.{name}" for side in _SIDES for name in CONTAINER_RESOURCES)
_BYTE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")


def _field_reference(*allowed: str) -> Check:
    def run(path: str, reference: Object) -> Causes:
        text = reference["fieldPath"]
        version = reference["apiVersion"]
        at = f"{path}.fieldPath"
        subscripted = re.fullmatch(r"(.+?)\['(.*)'\]", text)
        field = subscripted[1] if subscripted else {"spec.host": "spec.nodeName"}.get(text, text)
        if not text:
            yield causes.required(at)
        elif version != "v1":
            yield causes.invalid(at, text, f"error converting fieldPath: unsupported pod version: {version}")
        elif field not in (_MAPS if subscripted else _KNOWN):
            lack = "does not support subscript" if subscripted else "not supported"
            yield causes.invalid(at, text, f"error converting fieldPath: field label {lack}: {text}")
        elif subscripted:
            yield from QUALIFIED_NAME(path, subscripted[2].lower() if field == _MAPS[0] else subscripted[2])
        elif field not in allowed:
            yield causes.unsupported(at, field, allowed)

    return run


FIELD_IN_VARIABLE = _field_reference(*_IDENTITY, *_PLACEMENT)
FIELD_IN_FILE = _field_reference(*_MAPS, *_IDENTITY)


def check_resource_reference(path: str, reference: Object, *, in_file: bool = False) -> Causes:
    resource = reference["resource"]
    divisor = reference["divisor"]
    side, _, name = resource.partition(".")
    known = resource in _RESOURCES or (side in _SIDES and name.startswith(HUGE_PAGES))
    if in_file and "containerName" not in reference:
        yield causes.required(f"{path}.containerName")
    elif not resource:
        yield causes.required(f"{path}.resource")
    elif not known:
        yield causes.unsupported(f"{path}.resource", resource, _RESOURCES)
    if known and divisor not in ("0", *(("1m", "1") if name == "cpu" else _BYTE_DIVISORS)):
        listed = "1m and 1" if name == "cpu" else ", ".join(_BYTE_DIVISORS)
        what = {"cpu": name, "memory": name, "ephemeral-storage": "local ephemeral storage"}.get(
            name, "hugepages"
        )
        problem = f"only divisor's values {listed} are supported with the {what} resource"
        yield causes.invalid(f"{path}.divisor", resource, problem)
