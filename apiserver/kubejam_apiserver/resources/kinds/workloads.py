"""Deployment, ReplicaSet, DaemonSet and StatefulSet."""

import math
import re

from kubejam_apiserver import causes, names, selectors
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.kinds.metadata import check_syntax, validate_label_selector
from kubejam_apiserver.resources.kinds.podspec import validate_template
from kubejam_wire.kube.objects import Object

_PERCENT = re.compile(r"[0-9]{1,9}%")
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_STATEFUL_MUTABLE = (
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
)


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """A number, or a percentage of a total."""
    if isinstance(amount, int):
        return amount
    share = int(amount.removesuffix("%")) * total / 100
    return math.ceil(share) if round_up else math.floor(share)


def check_amount(field: str, amount: int | str, *, at_most_all: bool = True) -> Causes:
    if isinstance(amount, int):
        yield from causes.check_not_negative(field, amount)
    elif not _PERCENT.fullmatch(amount):
        problem = "a valid percent string must be a numeric string followed by an ending '%'"
        yield causes.invalid(field, amount, problem)
    elif at_most_all and int(amount[:-1]) > 100:
        yield causes.invalid(field, amount, "must not be greater than 100%")


def _is_zero(amount: int | str) -> bool:
    return str(amount).strip("0%") == ""


class _Workload(Kind):
    has_generation = True
    selector_is_required = True
    """Without one, the template's labels are blamed either way."""
    at_most_replicas: tuple[str, ...] = ()
    """Counts in the status that cannot exceed `status.replicas`."""

    def validate(self, obj: Object) -> Causes:
        spec = obj["spec"]
        for field in ("replicas", "minReadySeconds", "revisionHistoryLimit"):
            yield from causes.check_not_negative(f"spec.{field}", spec.get(field))
        yield from self._validate_selector(spec)
        template = self.pod_template(spec)
        yield from validate_template("spec.template", template)
        policy = template["spec"]["restartPolicy"]
        yield from causes.check_choice("spec.template.spec.restartPolicy", policy, ("Always",))
        if "activeDeadlineSeconds" in template["spec"]:
            problem = f"activeDeadlineSeconds in {obj['kind']} is not Supported"
            yield causes.forbidden("spec.template.spec.activeDeadlineSeconds", problem)

    def pod_template(self, spec: Object) -> Object:
        template: Object = spec["template"]
        return template

    def validate_update(self, obj: Object, old: Object) -> Causes:
        return causes.check_unchanged("spec.selector", obj["spec"]["selector"], old["spec"]["selector"])

    def validate_status(self, obj: Object, old: Object) -> Causes:
        counts = {name: value for name, value in obj["status"].items() if isinstance(value, int)}
        for name, count in counts.items():
            yield from causes.check_not_negative(f"status.{name}", count)
        if counts.get("collisionCount", 0) < old["status"].get("collisionCount", 0):
            yield causes.invalid(
                "status.collisionCount", counts.get("collisionCount", 0), "cannot be decremented"
            )
        for name in self.at_most_replicas:
            if counts.get(name, 0) > counts.get("replicas", 0):
                problem = "cannot be greater than status.replicas"
                yield causes.invalid(f"status.{name}", counts.get(name, 0), problem)
        if self.at_most_replicas and counts.get("availableReplicas", 0) > counts.get("readyReplicas", 0):
            problem = "cannot be greater than readyReplicas"
            yield causes.invalid("status.availableReplicas", counts.get("availableReplicas", 0), problem)

    def _validate_selector(self, spec: Object) -> Causes:
        selector, labels = spec["selector"], spec["template"]["metadata"].get("labels")
        if selector is None:
            if self.selector_is_required:
                yield causes.required("spec.selector")
        elif not selector:
            yield causes.invalid("spec.selector", selector, "empty selector is invalid")
        elif problems := list(validate_label_selector("spec.selector", selector)):
            yield from problems
            yield causes.invalid("spec.selector", selector, "invalid label selector")
            return
        if selector is None or not selectors.all_hold(selectors.from_label_selector(selector), labels):
            problem = "`selector` does not match template `labels`"
            yield causes.invalid("spec.template.metadata.labels", labels, problem)


class ReplicaSet(_Workload):
    at_most_replicas = ("fullyLabeledReplicas", "readyReplicas", "availableReplicas")


class Deployment(_Workload):
    metadata_fixed_in_status = ("labels",)
    at_most_replicas = ("updatedReplicas", "readyReplicas", "availableReplicas")

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        spec, path = obj["spec"], "spec.strategy.rollingUpdate"
        strategy = spec["strategy"]
        if strategy["type"] == "RollingUpdate":
            surge, unavailable = (strategy["rollingUpdate"][k] for k in ("maxSurge", "maxUnavailable"))
            yield from check_amount(f"{path}.maxUnavailable", unavailable)
            yield from check_amount(f"{path}.maxSurge", surge, at_most_all=False)
            if _is_zero(surge) and _is_zero(unavailable):
                problem = "may not be 0 when `maxSurge` is 0"
                yield causes.invalid(f"{path}.maxUnavailable", unavailable, problem)
        elif strategy["type"] != "Recreate":
            yield causes.unsupported("spec.strategy", strategy, ("Recreate", "RollingUpdate"))
        elif "rollingUpdate" in strategy:
            yield causes.forbidden(path, "may not be specified when strategy `type` is 'Recreate'")
        if (deadline := spec["progressDeadlineSeconds"]) <= spec.get("minReadySeconds", 0):
            problem = "must be greater than minReadySeconds"
            yield causes.invalid("spec.progressDeadlineSeconds", deadline, problem)

    def starts_generation(self, obj: Object, old: Object) -> bool:
        """Annotations count, since the controller copies them to ReplicaSets."""
        annotations = obj["metadata"].get("annotations")
        return super().starts_generation(obj, old) or annotations != old["metadata"].get("annotations")


class DaemonSet(_Workload):
    selector_is_required = False

    def default(self, obj: Object) -> None:
        obj["metadata"].setdefault("annotations", {}).setdefault(_TEMPLATE_GENERATION, "0")

    def prepare_create(self, obj: Object) -> None:
        if obj["metadata"]["annotations"][_TEMPLATE_GENERATION] == "0":
            obj["metadata"]["annotations"][_TEMPLATE_GENERATION] = "1"

    def prepare_status(self, obj: Object, old: Object) -> None:
        obj["metadata"]["annotations"][_TEMPLATE_GENERATION] = old["metadata"]["annotations"][
            _TEMPLATE_GENERATION
        ]

    def prepare_update(self, obj: Object, old: Object) -> None:
        was = old["metadata"].get("annotations", {}).get(_TEMPLATE_GENERATION, "")
        changed = obj["spec"]["template"] != old["spec"]["template"]
        number = (int(was) if was.isdecimal() and len(was) < 19 else 0) + changed
        obj["metadata"]["annotations"][_TEMPLATE_GENERATION] = str(number)

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        strategy, path = obj["spec"]["updateStrategy"], "spec.updateStrategy.rollingUpdate"
        if strategy["type"] == "RollingUpdate":
            surge, unavailable = (strategy["rollingUpdate"][k] for k in ("maxSurge", "maxUnavailable"))
            yield from check_amount(f"{path}.maxUnavailable", unavailable)
            yield from check_amount(f"{path}.maxSurge", surge)
            if _is_zero(surge) and _is_zero(unavailable):
                yield causes.required(f"{path}.maxUnavailable", "cannot be 0 when maxSurge is 0")
            elif not _is_zero(surge) and not _is_zero(unavailable):
                problem = "may not be set when maxUnavailable is non-zero"
                yield causes.invalid(f"{path}.maxSurge", surge, problem)
        elif strategy["type"] != "OnDelete":
            yield causes.unsupported("spec.updateStrategy", strategy, ("RollingUpdate", "OnDelete"))


class StatefulSet(_Workload):
    name_rule = staticmethod(names.dns_label)
    at_most_replicas = ("currentReplicas", "updatedReplicas", "readyReplicas", "availableReplicas")

    def default(self, obj: Object) -> None:
        for claim in obj["spec"].get("volumeClaimTemplates", ()):
            claim.update(apiVersion="v1", kind="PersistentVolumeClaim")

    def pod_template(self, spec: Object) -> Object:
        """With the volumes that its claims will become."""
        claimed = [claim["metadata"].get("name", "") for claim in spec.get("volumeClaimTemplates", ())]
        pod_spec = spec["template"]["spec"]
        volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claimed]
        volumes += [volume for volume in pod_spec.get("volumes", ()) if volume["name"] not in claimed]
        return {**spec["template"], "spec": pod_spec | {"volumes": volumes}}

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        spec, strategy = obj["spec"], obj["spec"]["updateStrategy"]
        if (policy := spec["podManagementPolicy"]) not in ("OrderedReady", "Parallel"):
            yield causes.invalid("spec.podManagementPolicy", policy, "must be 'OrderedReady' or 'Parallel'")
        if spec["serviceName"]:
            yield from check_syntax("spec.serviceName", spec["serviceName"], names.dns_label)
        rolling, path = strategy.get("rollingUpdate"), "spec.updateStrategy.rollingUpdate"
        if strategy["type"] not in ("RollingUpdate", "OnDelete"):
            yield causes.invalid("spec.updateStrategy", strategy, "must be 'RollingUpdate' or 'OnDelete'")
        elif rolling is not None and strategy["type"] == "OnDelete":
            yield causes.invalid(path, rolling, "only allowed for updateStrategy 'RollingUpdate'")
        elif rolling is not None:
            yield from causes.check_not_negative(f"{path}.partition", rolling["partition"])
        for index, claim in enumerate(spec.get("volumeClaimTemplates", ())):
            at = f"spec.volumeClaimTemplates[{index}].spec"
            if "accessModes" not in claim["spec"]:
                yield causes.required(f"{at}.accessModes", "at least 1 access mode is required")
            if "storage" not in claim["spec"]["resources"].get("requests", {}):
                yield causes.required(f"{at}.resources[storage]")
        for when, choice in spec["persistentVolumeClaimRetentionPolicy"].items():
            field = f"spec.persistentVolumeClaimRetentionPolicy.{when}"
            yield from causes.check_choice(field, choice, ("Retain", "Delete"))
        yield from causes.check_not_negative("spec.ordinals.start", spec.get("ordinals", {}).get("start"))

    def validate_update(self, obj: Object, old: Object) -> Causes:
        mutable = dict.fromkeys(_STATEFUL_MUTABLE)
        if obj["spec"] | mutable != old["spec"] | mutable:
            allowed = ", ".join(f"'{field}'" for field in _STATEFUL_MUTABLE)
            problem = f"updates to statefulset spec for fields other than {allowed} are forbidden"
            yield causes.forbidden("spec", problem)
