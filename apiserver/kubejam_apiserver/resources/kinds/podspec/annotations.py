"""Checks the annotations of a pod that Kubernetes itself reads."""

import re
from collections.abc import Iterator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.podspec.security import located_containers
from kubejam_apiserver.resources.kinds.volumes import RELATIVE_PATH
from kubejam_wire.kube.objects import Object, containers

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
MIRROR = "kubernetes.io/config.mirror"
POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PROFILE_TYPES = {
    "runtime/default": "RuntimeDefault",
    "docker/default": "RuntimeDefault",
    "unconfined": "Unconfined",
}


def profile_of(annotation: str) -> Object | None:
    """Return the AppArmor or seccomp profile that an annotation names, or None if it names none."""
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
            elif value not in _PROFILE_TYPES:
                yield causes.invalid(f"{path}.{key}", value, "must be a valid seccomp profile")
        elif key.startswith(APP_ARMOR):
            if (name := key.removeprefix(APP_ARMOR)) not in container_names:
                yield causes.invalid(at, name, "container not found")
            if value == "docker/default" or (value and profile_of(value) is None):
                yield causes.invalid(at, value, f'invalid AppArmor profile name: "{value}"')


def annotated_profiles(path: str, pod: Object) -> Iterator[tuple[str, str, Object | None]]:
    """Yield each annotation that names a profile, with the path and value of the field that replaces it."""
    given = pod["metadata"].get("annotations", {})
    shared = pod["spec"]["securityContext"]
    if POD_SECCOMP in given:
        yield POD_SECCOMP, f"{path}.securityContext.seccompProfile", shared.get("seccompProfile")
    for at, container in located_containers(path, pod["spec"]) if given else ():
        own = container.get("securityContext", {})
        if (key := CONTAINER_SECCOMP + container["name"]) in given:
            yield key, f"{at}.securityContext.seccompProfile", own.get("seccompProfile")
        if (key := APP_ARMOR + container["name"]) in given:
            yield key, f"{at}.securityContext.appArmorProfile", (shared | own).get("appArmorProfile")


def check_profiles_agree(path: str, pod: Object) -> Causes:
    for key, at, profile in annotated_profiles(path, pod):
        annotated = profile_of(pod["metadata"]["annotations"][key]) or {}
        if profile and profile != annotated:
            field, noun = (
                ("localhostProfile", "profile")
                if profile["type"] == annotated.get("type")
                else ("type", "type")
            )
            system = "apparmor" if key.startswith(APP_ARMOR) else "seccomp"
            yield causes.forbidden(f"{at}.{field}", f"{system} {noun} in annotation and field must match")


def check_pod_annotation_changes(obj: Object, old: Object) -> Causes:
    now = obj["metadata"].get("annotations", {})
    before = old["metadata"].get("annotations", {})
    for key in now.keys() | before.keys() if now != before else ():
        if (key == MIRROR or key.startswith(APP_ARMOR)) and now.get(key) != before.get(key):
            verb = "remove or update" if key in before else "add"
            what = "mirror pod annotation" if key == MIRROR else "AppArmor annotations"
            yield causes.forbidden(f"metadata.annotations[{key}]", f"may not {verb} {what}")
