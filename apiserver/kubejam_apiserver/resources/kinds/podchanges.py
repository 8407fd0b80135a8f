"""Checks changes to a Pod's spec: by an update, through `resize`, and through `ephemeralcontainers`."""

from collections.abc import Callable

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import without
from kubejam_apiserver.resources.kinds.compute import qos_class
from kubejam_apiserver.resources.kinds.podspec.annotations import MIRROR
from kubejam_apiserver.resources.kinds.scheduling import REQUIRED
from kubejam_wire.kube.objects import Object, dig

_LISTS = ("containers", "initContainers")
_MUTABLE = (
    "pod updates may not change fields other than `spec.containers[*].image`,"
    "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only "
    "additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if "
    "it was previously negative)"
)


def _check_update(obj: Object, old: Object) -> Causes:
    spec = obj["spec"]
    was = old["spec"]
    if spec == was:
        return
    for field in _LISTS:
        if len(spec.get(field) or ()) != len(was.get(field) or ()):
            yield causes.forbidden(f"spec.{field}", "pod updates may not add or remove containers")
            return
    deadline = spec.get("activeDeadlineSeconds")
    old_deadline = was.get("activeDeadlineSeconds")
    if deadline is None and old_deadline is not None:
        problem = "must not update from a positive integer to nil value"
        yield causes.invalid("spec.activeDeadlineSeconds", None, problem)
    elif deadline is not None and not 0 <= deadline <= (old_deadline or 2**31 - 1):
        problem = "must be less than or equal to previous value"
        yield causes.invalid("spec.activeDeadlineSeconds", deadline, problem)
        return
    if not _tolerations(was) <= _tolerations(spec):
        problem = "existing toleration can not be modified except its tolerationSeconds"
        yield causes.forbidden("spec.tolerations", problem)
    old_gates = {gate["name"] for gate in was.get("schedulingGates", ())}
    for name, index in {gate["name"]: i for i, gate in enumerate(spec.get("schedulingGates", ()))}.items():
        if name not in old_gates:
            problem = f"only deletion is allowed, but found new scheduling gate '{name}'"
            yield causes.forbidden(f"spec.schedulingGates[{index}].name", problem)
    if old_gates:
        yield from _check_narrowed_placement(spec, was)
    if _fixed_part(spec, gated=bool(old_gates)) != _fixed_part(was, gated=bool(old_gates)):
        yield causes.forbidden("spec", _MUTABLE)


def _tolerations(spec: Object) -> set[frozenset[tuple[str, str]]]:
    return {frozenset(without(each, "tolerationSeconds").items()) for each in spec.get("tolerations", ())}


def _check_narrowed_placement(spec: Object, was: Object) -> Causes:
    """While a pod is gated, the set of nodes that it may run on can shrink but not grow."""
    if not was.get("nodeSelector", {}).items() <= spec.get("nodeSelector", {}).items():
        problem = "only additions to spec.nodeSelector are allowed (no mutations or deletions)"
        yield causes.invalid("spec.nodeSelector", spec.get("nodeSelector"), problem)
    keys = ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    path = ".".join(("spec", *keys))
    terms = dig(spec, *keys) or []
    old_terms = dig(was, *keys) or []
    if old_terms and len(terms) != len(old_terms):
        yield causes.invalid(
            path, terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed"
        )
        return
    for index, (term, old_term) in enumerate(zip(terms, old_terms, strict=False)):
        if any(term.get(field, [])[: len(kept)] != kept for field, kept in old_term.items()):
            yield causes.invalid(
                f"{path}[{index}]", term, "only additions are allowed (no mutations or deletions)"
            )


def _fixed_part(spec: Object, *, gated: bool) -> Object:
    fixed = without(spec, "activeDeadlineSeconds", "tolerations", "schedulingGates")
    if gated:
        fixed |= {"nodeSelector": None, "affinity": without(spec.get("affinity", {}), "nodeAffinity")}
    return fixed | {field: [without(each, "image") for each in spec.get(field) or ()] for field in _LISTS}


def _check_ephemeral_containers(obj: Object, old: Object) -> Causes:
    if MIRROR in old["metadata"].get("annotations", ()):
        yield causes.forbidden("[]", "static pods do not support ephemeral containers")
    current = {container["name"]: container for container in obj["spec"].get("ephemeralContainers", ())}
    for container in old["spec"].get("ephemeralContainers", ()):
        if current.get(name := container["name"]) != container:
            verb = "changed" if name in current else "removed"
            problem = f'existing ephemeral containers "{name}" may not be {verb}\n'
            yield causes.forbidden("spec.ephemeralContainers", problem)


def kept_metadata(obj: Object, old: Object) -> Object:
    """Return the stored metadata with the new `managedFields`, which is all that a subresource changes."""
    meta = obj["metadata"]
    return without(old["metadata"], "managedFields") | {k: meta[k] for k in meta.keys() & {"managedFields"}}


def resized(obj: Object, old: Object) -> Object:
    """Return the stored pod with the resources and resize policies of the containers in `obj`."""
    spec = dict(old["spec"])
    for field in _LISTS:
        given = obj["spec"].get(field) or []
        stored = spec.get(field) or []
        if [c["name"] for c in given] != [c["name"] for c in stored]:
            spec[field] = given  # Validation refuses this.
        elif stored:
            spec[field] = [
                without(was, "resizePolicy") | {k: new[k] for k in new.keys() & {"resources", "resizePolicy"}}
                for new, was in zip(given, stored, strict=True)
            ]
    return old | {"metadata": kept_metadata(obj, old), "spec": spec}


def why_not_resizable(pod: Object) -> str | None:
    if MIRROR in pod["metadata"].get("annotations", ()):
        return "static pods cannot be resized"
    return "pods with pod-level resources cannot be resized" if pod["spec"].get("resources") else None


def _check_resize(obj: Object, old: Object) -> Causes:
    spec = obj["spec"]
    was = old["spec"]
    if old["status"]["qosClass"] != qos_class(spec):
        yield causes.invalid(
            "spec", old["status"]["qosClass"], "Pod QOS Class may not change as a result of resizing"
        )
    running = [
        status for status in old["status"].get("containerStatuses", ()) if "running" in status["state"]
    ]
    if running and "resources" not in running[0]:
        yield causes.forbidden("spec", "Pod running on node without support for resize")
    for field in _LISTS:
        given = spec.get(field) or []
        stored = was.get(field) or []
        if len(given) != len(stored):
            yield causes.forbidden(f"spec.{field}", f"{field} may not be added or removed on resize")
            continue
        for index, (new, before) in enumerate(zip(given, stored, strict=True)):
            yield from _check_resized_container(f"spec.{field}[{index}]", new, before)


def _check_resized_container(path: str, new: Object, old: Object) -> Causes:
    if new["name"] != old["name"]:
        yield causes.forbidden(f"{path}.name", "containers may not be renamed or reordered on resize")
        return
    if path.startswith("spec.init") and old.get("restartPolicy") != "Always":
        if new != old:
            yield causes.forbidden("spec", "resources for non-sidecar init containers are immutable")
        return
    for side in ("requests", "limits"):
        now = new["resources"].get(side, {})
        before = old["resources"].get(side, {})
        if before.keys() - now.keys():
            yield causes.forbidden(f"{path}.resources.{side}", f"resource {side} cannot be removed")
        if without(now, "cpu", "memory") != without(before, "cpu", "memory"):
            yield causes.forbidden("spec", "only cpu and memory resources are mutable")
    if "claims" in old["resources"] or "claims" in new["resources"]:
        yield causes.forbidden("spec", "only cpu and memory resources are mutable")


ALLOWED_CHANGES: dict[str, Callable[[Object, Object], Causes]] = {
    "": _check_update,
    "ephemeralcontainers": _check_ephemeral_containers,
    "resize": _check_resize,
}
"""The check of a changed spec, by the subresource that was written."""
