"""Namespace, Node and Lease."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import CoreKind, Kind
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_apiserver.resources.kinds.scheduling import TAINT_EFFECTS
from kubejam_wire.kube.objects import Object, timestamp

CONTENT_FINALIZER = "kubernetes"


class Namespace(CoreKind):
    fields = {"status.phase": ""}
    subresource_paths = {"finalize": ("spec", "finalizers")}
    name_rule = staticmethod(names.dns_label)

    def default(self, obj: Object) -> None:
        if name := obj["metadata"].get("name"):
            obj["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = name

    def prepare_create(self, obj: Object) -> None:
        self.default(obj)
        finalizers = obj["spec"].setdefault("finalizers", [])
        if CONTENT_FINALIZER not in finalizers:
            finalizers.append(CONTENT_FINALIZER)

    def prepare_update(self, obj: Object, old: Object) -> None:
        obj["spec"] = old["spec"]

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        for name in obj["spec"].get("finalizers", ()):
            if "/" not in name and name != CONTENT_FINALIZER:
                yield causes.invalid("spec.finalizers", name, "is neither standard nor fully qualified")

    def validate_status(self, obj: Object, old: Object) -> Causes:
        phase = obj["status"]["phase"]
        expected = "Terminating" if "deletionTimestamp" in old["metadata"] else "Active"
        if phase != expected:
            yield causes.invalid("status.Phase", phase, f"may only be '{expected}' now")

    def check_delete(self, obj: Object) -> str | None:
        immortal = obj["metadata"]["name"] in ("default", "kube-system", "kube-public")
        return "this namespace may not be deleted" if immortal else None

    def prepare_delete(self, obj: Object) -> None:
        obj["metadata"]["deletionTimestamp"] = timestamp()
        obj["status"]["phase"] = "Terminating"

    def holds_deletion(self, obj: Object) -> bool:
        return super().holds_deletion(obj) or bool(obj["spec"].get("finalizers"))


class Node(CoreKind):
    fields = {"spec.unschedulable": "false"}
    keeps_status_on_create = True

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        if "podCIDR" in spec and spec.get("podCIDRs", [""])[0] != spec["podCIDR"]:
            spec["podCIDRs"] = [spec["podCIDR"]]
        elif "podCIDRs" in spec:
            spec["podCIDR"] = spec["podCIDRs"][0]

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        for index, block in enumerate(obj["spec"].get("podCIDRs", ())):
            yield from check_syntax(f"spec.podCIDRs[{index}]", block, names.cidr)
        yield from self.validate_status(obj, obj)
        seen = set()
        for index, taint in enumerate(obj["spec"].get("taints", ())):
            path = f"metadata.taints[{index}]"  # The real server names this path too.
            yield from check_syntax(f"{path}.key", taint["key"], names.qualified_name)
            yield from check_syntax(f"{path}.value", taint.get("value", ""), names.label_value)
            if not taint["effect"]:
                yield causes.required(f"{path}.effect")
            yield from causes.check_choice(f"{path}.effect", taint["effect"] or None, TAINT_EFFECTS)
            if (taint["key"], taint["effect"]) in seen:
                yield causes.duplicate(path, taint)
            seen.add((taint["key"], taint["effect"]))

    def validate_status(self, obj: Object, old: Object) -> Causes:
        for field in ("capacity", "allocatable"):
            for name, amount in obj["status"].get(field, {}).items():
                if amount.startswith("-"):
                    yield causes.invalid(
                        f"status.{field}.{name}", amount, "must be greater than or equal to 0"
                    )

    def validate_update(self, obj: Object, old: Object) -> Causes:
        for field in old["spec"].keys() & {"podCIDRs", "providerID"}:
            if obj["spec"].get(field) != old["spec"][field]:
                problem = f'node updates may not change {field} except from "" to valid'
                yield causes.forbidden(f"spec.{field}", problem)


class Lease(Kind):
    created_by_update = True
    needs_version_to_update = True

    def validate(self, obj: Object) -> Causes:
        spec = obj["spec"]
        if (duration := spec.get("leaseDurationSeconds", 1)) <= 0:
            yield causes.invalid("spec.leaseDurationSeconds", duration, "must be greater than 0")
        yield from causes.check_not_negative("spec.leaseTransitions", spec.get("leaseTransitions"))
