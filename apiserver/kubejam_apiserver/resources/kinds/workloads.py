"""The kinds that keep a number of pods running, and the ControllerRevisions that record their history."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names, selectors
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.budgets import check_amount, is_zero
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    NOT_NEGATIVE,
    by_value,
    each,
    fields,
    invalid,
    must,
    one_of,
    present,
    unless_empty,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, without
from kubejam_apiserver.resources.kinds.claims import CLAIM_SPEC, claim_warnings
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR
from kubejam_apiserver.resources.kinds.podspec.disabled import PodSpecKind
from kubejam_apiserver.resources.kinds.podspec.spec import check_template
from kubejam_apiserver.resources.kinds.podspec.warnings import name_warnings, pod_warnings
from kubejam_wire.kube.objects import Object

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_STATEFUL_MUTABLE = (
    *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit"),
    *("persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
)
_COUNTS = fields(replicas=NOT_NEGATIVE, minReadySeconds=NOT_NEGATIVE)


class _Workload(PodSpecKind):
    has_generation = True
    immutable: tuple[str, ...] = ("spec.selector",)
    disabled: tuple[str, ...] = ("status.terminatingReplicas",)
    at_most_replicas: tuple[str, ...] = ()
    """The counts in the status that cannot exceed `status.replicas`."""
    name_is_in_pod_names = False

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        yield from _COUNTS("spec", obj["spec"])
        yield from self.validate_selector(obj)

    def validate_selector(self, obj: Object) -> Causes:
        """Check the selector, and then the template unless the selector is malformed."""
        selector = obj["spec"]["selector"]
        if selector is None:
            yield causes.required("spec.selector")
        elif not selector:
            yield causes.invalid(
                "spec.selector", selector, f"empty selector is invalid for {obj['kind'].lower()}"
            )
        elif problems := list(LABEL_SELECTOR("spec.selector", selector)):
            yield from problems
            yield causes.invalid("spec.selector", selector, "invalid label selector")
            return
        yield from check_selects_template(selector, obj["spec"]["template"])
        yield from self.validate_template(obj)

    def validate_template(self, obj: Object) -> Causes:
        template = self.pod_template(obj["spec"])
        yield from check_template("spec.template", template)
        yield from one_of("Always")("spec.template.spec.restartPolicy", template["spec"]["restartPolicy"])
        if "activeDeadlineSeconds" in template["spec"]:
            problem = (
                f"activeDeadlineSeconds in {obj['kind'].replace('Deployment', 'ReplicaSet')} is not Supported"
            )
            yield causes.forbidden("spec.template.spec.activeDeadlineSeconds", problem)

    def pod_template(self, spec: Object) -> Object:
        template: Object = spec["template"]
        return template

    def validate_status(self, obj: Object, old: Object) -> Causes:
        counts = {name: value for name, value in obj["status"].items() if isinstance(value, int)}
        for name, count in counts.items():
            yield from NOT_NEGATIVE(f"status.{name}", count)
        if (
            "collisionCount" in old["status"]
            and counts.get("collisionCount", -1) < old["status"]["collisionCount"]
        ):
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

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if old is None and self.name_is_in_pod_names:
            yield from name_warnings(obj, "Pod names and hostnames")
        if old is None or self.starts_generation(obj, old):
            yield from pod_warnings("spec.template.", obj["spec"]["template"])


def check_selects_template(selector: Object | None, template: Object) -> Causes:
    labels = template["metadata"].get("labels")
    if selector is None or not selectors.all_hold(selectors.from_label_selector(selector), labels):
        yield causes.invalid(
            "spec.template.metadata.labels", labels, "`selector` does not match template `labels`"
        )


class ReplicaSet(_Workload):
    at_most_replicas = ("fullyLabeledReplicas", "readyReplicas", "availableReplicas")
    name_is_in_pod_names = True


class ReplicationController(ReplicaSet):
    orphans_by_default = True
    immutable = ()
    fields = {"status.replicas": "0"}

    def validate_selector(self, obj: Object) -> Causes:
        spec = obj["spec"]
        if "selector" not in spec:
            yield causes.required("spec.selector")
        if "template" not in spec:
            yield causes.required("spec.template")
            return
        yield from check_selects_template({"matchLabels": spec.get("selector")}, spec["template"])
        yield from self.validate_template(obj)


def _check_deployment_strategy(path: str, strategy: Object) -> Causes:
    at = f"{path}.rollingUpdate"
    if strategy["type"] == "RollingUpdate":
        surge, unavailable = (strategy["rollingUpdate"][k] for k in ("maxSurge", "maxUnavailable"))
        yield from check_amount(f"{at}.maxUnavailable", unavailable)
        yield from check_amount(f"{at}.maxSurge", surge, at_most_all=False)
        if is_zero(surge) and is_zero(unavailable):
            yield causes.invalid(f"{at}.maxUnavailable", unavailable, "may not be 0 when `maxSurge` is 0")
    elif strategy["type"] != "Recreate":
        yield causes.unsupported(path, strategy, ("Recreate", "RollingUpdate"))
    elif "rollingUpdate" in strategy:
        yield causes.forbidden(at, "may not be specified when strategy `type` is 'Recreate'")


def _check_progress_deadline(path: str, spec: Object) -> Causes:
    at = f"{path}.progressDeadlineSeconds"
    deadline = spec["progressDeadlineSeconds"]
    yield from NOT_NEGATIVE(at, deadline)
    if deadline <= spec.get("minReadySeconds", 0):
        yield causes.invalid(at, deadline, "must be greater than minReadySeconds")


class Deployment(_Workload):
    checks = staticmethod(
        fields(
            spec=fields(
                _check_progress_deadline,
                strategy=_check_deployment_strategy,
                revisionHistoryLimit=NOT_NEGATIVE,
            )
        )
    )
    metadata_fixed_in_status = ("labels",)
    at_most_replicas = ("updatedReplicas", "readyReplicas", "availableReplicas")
    name_is_in_pod_names = True

    def starts_generation(self, obj: Object, old: Object) -> bool:
        """A change of annotations counts too, because the controller copies them to ReplicaSets."""
        annotations = obj["metadata"].get("annotations")
        return super().starts_generation(obj, old) or annotations != old["metadata"].get("annotations")


def _check_daemon_strategy(path: str, strategy: Object) -> Causes:
    at = f"{path}.rollingUpdate"
    if strategy["type"] == "RollingUpdate":
        surge, unavailable = (strategy["rollingUpdate"][k] for k in ("maxSurge", "maxUnavailable"))
        yield from check_amount(f"{at}.maxUnavailable", unavailable)
        yield from check_amount(f"{at}.maxSurge", surge)
        if is_zero(surge) and is_zero(unavailable):
            yield causes.required(f"{at}.maxUnavailable", "cannot be 0 when maxSurge is 0")
        elif not is_zero(surge) and not is_zero(unavailable):
            yield causes.invalid(f"{at}.maxSurge", surge, "may not be set when maxUnavailable is non-zero")
    elif strategy["type"] != "OnDelete":
        yield causes.unsupported(path, strategy, ("RollingUpdate", "OnDelete"))


class DaemonSet(_Workload):
    checks = staticmethod(
        fields(
            spec=fields(
                selector=LABEL_SELECTOR,
                updateStrategy=_check_daemon_strategy,
                revisionHistoryLimit=NOT_NEGATIVE,
            )
        )
    )

    def default(self, obj: Object) -> None:
        obj["metadata"].setdefault("annotations", {}).setdefault(_TEMPLATE_GENERATION, "0")

    def prepare_create(self, obj: Object) -> None:
        if obj["metadata"]["annotations"][_TEMPLATE_GENERATION] == "0":
            obj["metadata"]["annotations"][_TEMPLATE_GENERATION] = "1"

    def prepare_status(self, obj: Object, old: Object) -> None:
        obj["metadata"]["annotations"][_TEMPLATE_GENERATION] = str(_template_generation(old))

    def prepare_update(self, obj: Object, old: Object) -> None:
        changed = obj["spec"]["template"] != old["spec"]["template"]
        obj["metadata"]["annotations"][_TEMPLATE_GENERATION] = str(_template_generation(old) + changed)

    def validate_selector(self, obj: Object) -> Causes:
        selector = obj["spec"]["selector"]
        if selector == {}:
            yield causes.invalid("spec.selector", selector, "empty selector is invalid for daemonset")
        elif not any(LABEL_SELECTOR("", selector or {})):
            yield from check_selects_template(selector, obj["spec"]["template"])
        yield from self.validate_template(obj)


def _template_generation(daemon_set: Object) -> int:
    text = daemon_set["metadata"].get("annotations", {}).get(_TEMPLATE_GENERATION, "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0


_RETENTION = one_of("Retain", "Delete")
_STATEFUL_SPEC = fields(
    podManagementPolicy=must(
        ("OrderedReady", "Parallel").__contains__, "must be 'OrderedReady' or 'Parallel'"
    ),
    updateStrategy=by_value(
        "type",
        {
            "RollingUpdate": fields(rollingUpdate=fields(partition=NOT_NEGATIVE)),
            "OnDelete": fields(rollingUpdate=invalid("only allowed for updateStrategy 'RollingUpdate'")),
        },
        invalid("must be 'RollingUpdate' or 'OnDelete'"),
    ),
    persistentVolumeClaimRetentionPolicy=fields(whenDeleted=_RETENTION, whenScaled=_RETENTION),
    ordinals=fields(start=NOT_NEGATIVE),
)
_FIXED_STATEFUL_SPEC = fields(
    serviceName=unless_empty(DNS_LABEL), volumeClaimTemplates=each(fields(spec=CLAIM_SPEC))
)


class StatefulSet(_Workload):
    name_rule = staticmethod(names.dns_label)
    checks = staticmethod(fields(spec=_STATEFUL_SPEC))
    disabled = ("spec.updateStrategy.rollingUpdate.maxUnavailable",)
    at_most_replicas = ("currentReplicas", "updatedReplicas", "readyReplicas", "availableReplicas")

    def default(self, obj: Object) -> None:
        for claim in obj["spec"].get("volumeClaimTemplates", ()):
            claim.update(apiVersion="v1", kind="PersistentVolumeClaim")

    def pod_template(self, spec: Object) -> Object:
        """Return the template with the volumes that its claims will become."""
        claimed = dict.fromkeys(
            claim["metadata"].get("name", "") for claim in spec.get("volumeClaimTemplates", ())
        )
        pod_spec = spec["template"]["spec"]
        volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claimed]
        volumes += [volume for volume in pod_spec.get("volumes", ()) if volume["name"] not in claimed]
        return {**spec["template"], "spec": pod_spec | {"volumes": volumes}}

    def validate_create(self, obj: Object) -> Causes:
        yield from _FIXED_STATEFUL_SPEC("spec", obj["spec"])

    def validate_update(self, obj: Object, old: Object) -> Causes:
        if without(obj["spec"], *_STATEFUL_MUTABLE) != without(old["spec"], *_STATEFUL_MUTABLE):
            *first, last = (f"'{field}'" for field in _STATEFUL_MUTABLE)
            problem = (
                f"updates to statefulset spec for fields other than {', '.join(first)} and {last} are "
                "forbidden"
            )
            yield causes.forbidden("spec", problem)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        yield from super().warnings(obj, old)
        for index, claim in enumerate(obj["spec"].get("volumeClaimTemplates", ())):
            yield from claim_warnings(f"spec.volumeClaimTemplates[{index}]", claim["spec"])
        if obj["spec"]["revisionHistoryLimit"] < 0:
            advice = "a negative value retains all historical revisions; a value >= 0 is recommended"
            yield f"spec.revisionHistoryLimit: {advice}"


KINDS = {
    "controllerrevisions": BuiltinKind(
        checks=fields(data=present(), revision=NOT_NEGATIVE), immutable=("data",)
    ),
    "daemonsets": DaemonSet(),
    "deployments": Deployment(),
    "replicasets": ReplicaSet(),
    "replicationcontrollers": ReplicationController(),
    "statefulsets": StatefulSet(),
}
