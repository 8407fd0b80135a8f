"""The kinds that describe the cluster itself: Namespace, Node, Lease, PriorityClass and RuntimeClass."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import CIDR, cidr_warnings, one_of_each_family, parse_cidr
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    LABEL_VALUE,
    NOT_NEGATIVE,
    POSITIVE,
    QUALIFIED_NAME,
    all_of,
    each,
    fields,
    must,
    reported_as,
    required,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, without
from kubejam_apiserver.resources.kinds.compute import check_amount_of, check_overhead
from kubejam_apiserver.resources.kinds.metadata import (
    LABELS,
    check_finalizer_domain,
    validate_finalizer_domains,
)
from kubejam_apiserver.resources.kinds.scheduling import PREEMPTION_POLICY, TAINT_EFFECT, TOLERATIONS
from kubejam_wire.kube.objects import Object, timestamp

CONTENT_FINALIZER = "kubernetes"
SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

_HIGHEST_USER_PRIORITY = 1_000_000_000
_FINALIZER = all_of(QUALIFIED_NAME, check_finalizer_domain)


class Namespace(BuiltinKind):
    checks = staticmethod(fields(spec=fields(finalizers=each(_FINALIZER, indexed=False))))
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

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        if subresource == "finalize":
            yield from validate_finalizer_domains(obj["metadata"])
            yield from each(_FINALIZER)("spec.finalizers", obj["spec"].get("finalizers", []))
        else:
            yield from super().validate_change(obj, old, subresource)

    def validate_status(self, obj: Object, old: Object) -> Causes:
        phase = obj["status"]["phase"]
        expected = "Terminating" if "deletionTimestamp" in old["metadata"] else "Active"
        if phase != expected:
            state = "empty" if expected == "Active" else "not empty"
            yield causes.invalid(
                "status.Phase", phase, f"may only be '{expected}' if `deletionTimestamp` is {state}"
            )

    def check_delete(self, obj: Object) -> str | None:
        immortal = obj["metadata"]["name"] in ("default", "kube-system", "kube-public")
        return "this namespace may not be deleted" if immortal else None

    def prepare_delete(self, obj: Object) -> None:
        obj["metadata"]["deletionTimestamp"] = timestamp()
        obj["status"]["phase"] = "Terminating"

    def holds_deletion(self, obj: Object) -> bool:
        return super().holds_deletion(obj) or bool(obj["spec"].get("finalizers"))


def _check_taints(path: str, taints: list[Object]) -> Causes:
    seen = set()
    for index, taint in enumerate(taints):
        at = f"metadata.taints[{index}]"  # The real server names this path, not the one in the spec.
        yield from fields(key=QUALIFIED_NAME, value=LABEL_VALUE, effect=required(TAINT_EFFECT))(at, taint)
        if (taint["key"], taint["effect"]) in seen:
            yield causes.duplicate(at, taint, "taints must be unique by key and effect pair")
        seen.add((taint["key"], taint["effect"]))


class Node(BuiltinKind):
    checks = staticmethod(
        fields(
            spec=fields(taints=_check_taints, podCIDRs=(each(CIDR), one_of_each_family("CIDR", parse_cidr)))
        )
    )
    fields = {"spec.unschedulable": "false"}
    keeps_status_on_create = True
    disabled = ("spec.configSource",)

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        if "podCIDR" in spec and spec.get("podCIDRs", [""])[0] != spec["podCIDR"]:
            spec["podCIDRs"] = [spec["podCIDR"]]
        elif "podCIDRs" in spec:
            spec["podCIDR"] = spec["podCIDRs"][0]

    def prepare_create(self, obj: Object) -> None:
        obj["status"].pop("config", None)

    def prepare_status(self, obj: Object, old: Object) -> None:
        self.prepare_create(obj)

    def validate_create(self, obj: Object) -> Causes:
        yield from _check_node_resources(obj["status"])
        yield from fields(capacity=POSITIVE)(
            "metadata.nodeSwapStatus", obj["status"]["nodeInfo"].get("swap", {})
        )

    def validate_status(self, obj: Object, old: Object) -> Causes:
        yield from _check_node_resources(obj["status"])
        seen = set()
        for index, address in enumerate(obj["status"].get("addresses", ())):
            if (address["type"], address["address"]) in seen:
                yield causes.duplicate(f"status.addresses[{index}]", address)
            seen.add((address["type"], address["address"]))

    def validate_update(self, obj: Object, old: Object) -> Causes:
        spec = obj["spec"]
        was = old["spec"]
        for field in was.keys() & {"podCIDRs", "providerID"}:
            if spec.get(field) != was[field]:
                problem = f'node updates may not change {field.removesuffix("s")} except from "" to valid'
                yield causes.forbidden(f"spec.{field}", problem)
        if spec.get("externalID") != was.get("externalID"):
            yield causes.forbidden("spec.externalID", "may not be updated")

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if "externalID" in obj["spec"]:
            yield "spec.externalID: this field is deprecated, and is unused by Kubernetes"
        for index, block in enumerate(obj["spec"].get("podCIDRs", ())):
            yield from cidr_warnings(f"spec.podCIDRs[{index}]", block)


def _check_node_resources(status: Object) -> Causes:
    for field in ("capacity", "allocatable"):
        for name, amount in status.get(field, {}).items():
            yield from check_amount_of(name, f"status.{field}.{name}", amount)


class PriorityClass(BuiltinKind):
    has_generation = True
    immutable = ("preemptionPolicy",)

    def validate_create(self, obj: Object) -> Causes:
        name = obj["metadata"].get("name", "")
        yield from PREEMPTION_POLICY("preemptionPolicy", obj["preemptionPolicy"])
        if not name.startswith("system-"):
            if obj["value"] > _HIGHEST_USER_PRIORITY:
                problem = f"maximum allowed value of a user defined priority is {_HIGHEST_USER_PRIORITY}"
                yield causes.forbidden("value", problem)
        elif obj["value"] != SYSTEM_PRIORITIES.get(name) or obj.get("globalDefault"):
            problem = "priority class names with 'system-' prefix are reserved for system use only."
            yield causes.forbidden(
                "metadata.name", f"{problem} error: {name} is not a known system priority class"
            )

    def validate_update(self, obj: Object, old: Object) -> Causes:
        if obj["value"] != old["value"]:
            yield causes.forbidden("value", "may not be changed in an update.")
        yield from super().validate_update(obj, old)

    def starts_generation(self, obj: Object, old: Object) -> bool:
        return False

    def check_delete(self, obj: Object) -> str | None:
        is_system = obj["metadata"]["name"] in SYSTEM_PRIORITIES
        return "this is a system priority class and cannot be deleted" if is_system else None


def _check_repeated_tolerations(path: str, tolerations: list[Object]) -> Causes:
    seen = set()
    for index, toleration in enumerate(tolerations):
        if (identity := frozenset(without(toleration, "tolerationSeconds").items())) in seen:
            yield causes.duplicate(f"{path}[{index}]", toleration)
        seen.add(identity)


_RUNTIME_CLASS = fields(
    handler=DNS_LABEL,
    overhead=lambda path, overhead: check_overhead(path, overhead.get("podFixed", {})),
    scheduling=fields(
        nodeSelector=LABELS,
        tolerations=(reported_as("tolerations.tolerations", TOLERATIONS), _check_repeated_tolerations),
    ),
)


class RuntimeClass(BuiltinKind):
    created_by_update = True
    needs_version_to_update = True
    finalizers_need_domain = False
    checks = staticmethod(_RUNTIME_CLASS)
    immutable = ("handler",)


_LEASE_SPEC = fields(
    leaseDurationSeconds=must(lambda seconds: seconds > 0, "must be greater than 0"),
    leaseTransitions=NOT_NEGATIVE,
)

KINDS = {
    "leases": BuiltinKind(
        created_by_update=True,
        needs_version_to_update=True,
        finalizers_need_domain=False,
        checks=fields(spec=_LEASE_SPEC),
        disabled=("spec.strategy", "spec.preferredHolder"),
    ),
    "namespaces": Namespace(),
    "nodes": Node(),
    "priorityclasses": PriorityClass(),
    "runtimeclasses": RuntimeClass(),
}
