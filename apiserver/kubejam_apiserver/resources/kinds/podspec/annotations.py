"""Checks the annotations of a pod that Kubernetes itself reads."""

import re

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.volumes import RELATIVE_PATH
from kubejam_wire.kube.objects import Object, containers

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
MIRROR = "kubernetes.io/config.mirror"
POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PROFILE_TYPES = {"runtime/default": "RuntimeDefault", "unconfined": "Unconfined"}


def app_armor_profile(annotation: str) -> Object | None:
    """Return the `appArmorProfile` that means the same as an annotation, or None if there is none."""
    if annotation.startswith("localhost/"):
        return {"type": "Localhost", "localhostProfile": annotation.removeprefix("localhost/")}
    return {"type": _PROFILE_TYPES[annotation]} if annotation in _PROFILE_TYPES else None


def check_pod_annotations(path: str, annotations: dict[str, str], spec: Object) -> Causes:
    container_names = {container["name"] for container in containers(spec)}
    for key, value in annotations.items():
        at = f"{path}[{key}]"
        if key == MIRROR and "nodeName" not in spec:
            yield causes.invalid(at, value, "must set spec.nodeName if mirror pod annotation is set")
        elif key == _DELETION_COST:
            if not re.fullmatch("0|(-0*|)[1-9][0-9]{0,9}", value) or not -(2**31) <= int(value) < 2**31:
                yield causes.invalid(at, value, "must be a 32bit integer")
        elif key == POD_SECCOMP or key.startswith(CONTAINER_SECCOMP):
            if value.startswith("localhost/"):
                yield from RELATIVE_PATH(f"{path}.{key}", value.removeprefix("localhost/"))
            elif value not in (*_PROFILE_TYPES, "docker/default"):
                yield causes.invalid(f"{path}.{key}", value, "must be a valid seccomp profile")
        elif key.startswith(APP_ARMOR):
            if (name := key.removeprefix(APP_ARMOR)) not in container_names:
                yield causes.invalid(at, name, "container not found")
            if value and app_armor_profile(value) is None:
                yield causes.invalid(at, value, f'invalid AppArmor profile name: "{value}"')


def check_pod_annotation_changes(obj: Object, old: Object) -> Causes:
    now, before = obj["metadata"].get("annotations", {}), old["metadata"].get("annotations", {})
    for key in now.keys() | before.keys() if now != before else ():
        if (key == MIRROR or key.startswith(APP_ARMOR)) and now.get(key) != before.get(key):
            verb = "remove or update" if key in before else "add"
            what = "mirror pod annotation" if key == MIRROR else "AppArmor annotations"
            yield causes.forbidden(f"metadata.annotations[{key}]", f"may not {verb} {what}")
