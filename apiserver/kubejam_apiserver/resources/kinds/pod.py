"""Pod."""

from copy import deepcopy

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.kinds.base import CoreKind
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_apiserver.resources.kinds.podspec import validate_pod_spec
from kubejam_wire.kube.objects import Object, containers, pod_is_finished

_MUTABLE = (
    "pod updates may not change fields other than `spec.containers[*].image`,"
    "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only "
    "additions to existing tolerations)"
)


class Pod(CoreKind):
    fields = {
        "spec.nodeName": "",
        "spec.restartPolicy": "",
        "spec.schedulerName": "",
        "spec.serviceAccountName": "",
        "spec.hostNetwork": "false",
        "status.phase": "",
        "status.podIP": "",
        "status.nominatedNodeName": "",
    }
    indexed_field = "spec.nodeName"
    has_generation = True
    returns_deleted = True
    subresource_paths = {"ephemeralcontainers": ("spec", "ephemeralContainers")}
    metadata_fixed_in_status = ("ownerReferences", "deletionTimestamp")

    def default(self, obj: Object) -> None:
        spec, status = obj["spec"], obj["status"]
        spec.setdefault("enableServiceLinks", True)
        if spec["terminationGracePeriodSeconds"] < 0:
            spec["terminationGracePeriodSeconds"] = 1
        for container in containers(spec):
            resources = container["resources"]
            if "limits" in resources:
                resources["requests"] = resources["limits"] | resources.get("requests", {})
            for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
                port.setdefault("hostPort", port["containerPort"])
        if "podIP" in status and status.get("podIPs", [{}])[0].get("ip") != status["podIP"]:
            status["podIPs"] = [{"ip": status["podIP"]}]
        elif "podIPs" in status:
            status["podIP"] = status["podIPs"][0]["ip"]

    def prepare_create(self, obj: Object) -> None:
        obj["status"] = {"phase": "Pending", "qosClass": _qos_class(obj["spec"])}
        if obj["spec"].get("schedulingGates"):
            message = "Scheduling is blocked due to non-empty scheduling gates"
            set_condition(obj["status"], "PodScheduled", "False", reason="SchedulingGated", message=message)

    def prepare_status(self, obj: Object, old: Object) -> None:
        obj["status"].setdefault("qosClass", old["status"]["qosClass"])

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        yield from validate_pod_spec("spec", obj["spec"])
        for index, container in enumerate(obj["spec"]["containers"] or ()):
            if (image := container.get("image", "")) != image.strip():
                problem = "must not have leading or trailing whitespace"
                yield causes.invalid(f"spec.containers[{index}].image", image, problem)

    def validate_status(self, obj: Object, old: Object) -> Causes:
        status = obj["status"]
        yield from causes.check_unchanged("status.qosClass", status["qosClass"], old["status"]["qosClass"])
        for index, address in enumerate(status.get("podIPs", ())):
            yield from check_syntax(f"status.podIPs[{index}]", address["ip"], names.ip_address)

    def validate_create(self, obj: Object) -> Causes:
        spec = obj["spec"]
        if "ephemeralContainers" in spec:
            yield causes.forbidden("spec.ephemeralContainers", "cannot be set on create")
        if "nodeName" in spec and "schedulingGates" in spec:
            problem = "cannot be set until all schedulingGates have been cleared"
            yield causes.forbidden("spec.nodeName", problem)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        spec, was = obj["spec"], old["spec"]
        if spec == was:
            return
        for field in ("containers", "initContainers"):
            if len(spec.get(field) or ()) != len(was.get(field) or ()):
                yield causes.forbidden(f"spec.{field}", "pod updates may not add or remove containers")
                return
        deadline = spec.get("activeDeadlineSeconds")
        if "activeDeadlineSeconds" in was and (deadline or 2**31) > was["activeDeadlineSeconds"]:
            problem = "must be less than or equal to previous value"
            yield causes.invalid("spec.activeDeadlineSeconds", deadline, problem)
        kept = [t | {"tolerationSeconds": 0} for t in spec.get("tolerations", ())]
        if any(t | {"tolerationSeconds": 0} not in kept for t in was.get("tolerations", ())):
            problem = "existing toleration can not be modified except its tolerationSeconds"
            yield causes.forbidden("spec.tolerations", problem)
        for index, gate in enumerate(spec.get("schedulingGates", ())):
            if gate not in was.get("schedulingGates", ()):
                yield causes.forbidden(f"spec.schedulingGates[{index}].name", "only deletion is allowed")
        gated = "schedulingGates" in was
        if _fixed_part(spec, gated=gated) != _fixed_part(was, gated=gated):
            yield causes.forbidden("spec", _MUTABLE)

    def grace_period(self, obj: Object, requested: int | None) -> int:
        if not obj["spec"].get("nodeName") or pod_is_finished(obj):
            return 0
        return int(obj["spec"]["terminationGracePeriodSeconds"]) if requested is None else requested


def _fixed_part(spec: Object, *, gated: bool) -> Object:
    fixed = deepcopy(spec)
    for field in ("activeDeadlineSeconds", "tolerations", "schedulingGates"):
        fixed.pop(field, None)
    for field in ("nodeSelector", "affinity") if gated else ():
        fixed.pop(field, None)
    for container in containers(fixed):
        container.pop("image", None)
    return fixed


def _qos_class(spec: Object) -> str:
    amounts = [
        [container["resources"].get(side, {}).get(name, "0") for side in ("requests", "limits")]
        for container in containers(spec)
        for name in ("cpu", "memory")
    ]
    if all(request == limit == "0" for request, limit in amounts):
        return "BestEffort"
    exact = all(limit != "0" and parse_quantity(r) == parse_quantity(limit) for r, limit in amounts)
    return "Guaranteed" if exact else "Burstable"
