"""Job."""

from kubejam_apiserver import causes, selectors
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.kinds.metadata import validate_label_selector
from kubejam_apiserver.resources.kinds.podspec import validate_template
from kubejam_wire.kube.objects import Object, condition_is_true

_UID_LABEL = "batch.kubernetes.io/controller-uid"
_COUNTS = ("parallelism", "completions", "activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")
_OUTCOMES = {
    "Complete": ("SuccessCriteriaMet", {"startTime", "completionTime"}),
    "Failed": ("FailureTarget", {"startTime"}),
}


class Job(Kind):
    fields = {"status.successful": "0"}
    has_generation = True
    orphans_by_default = True

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        if "parallelism" not in spec:
            spec.setdefault("completions", 1)
        spec.setdefault("parallelism", 1)
        spec.setdefault("backoffLimit", 2**31 - 1 if "backoffLimitPerIndex" in spec else 6)
        spec.setdefault("completionMode", "NonIndexed")
        spec.setdefault("suspend", False)
        spec.setdefault("manualSelector", False)
        replaced_when = "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed"
        spec.setdefault("podReplacementPolicy", replaced_when)
        if labels := spec["template"]["metadata"].get("labels"):
            obj["metadata"].setdefault("labels", dict(labels))

    def prepare_create(self, obj: Object) -> None:
        meta, spec = obj["metadata"], obj["spec"]
        if not spec["manualSelector"]:
            own, uid = _own_labels(meta), meta["uid"]
            template = spec["template"]["metadata"]
            if meta.get("labels") == template.get("labels"):
                meta["labels"] = own | meta.get("labels", {})
            template["labels"] = own | template.get("labels", {})
            selector = spec.setdefault("selector", {})
            selector["matchLabels"] = {_UID_LABEL: uid} | selector.get("matchLabels", {})

    def validate(self, obj: Object) -> Causes:
        spec = obj["spec"]
        yield from validate_job_spec("spec", spec)
        labels = spec["template"]["metadata"].get("labels")
        if not spec["manualSelector"] and "selector" in spec:
            yield from _validate_generated(obj)
        if "selector" not in spec:
            yield causes.required("spec.selector")
        else:
            yield from validate_label_selector("spec.selector", spec["selector"])
        wanted = selectors.from_label_selector(spec.get("selector", {}))
        if "selector" not in spec or not selectors.all_hold(wanted, labels):
            problem = "`selector` does not match template `labels`"
            yield causes.invalid("spec.template.metadata.labels", labels, problem)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        spec, was = obj["spec"], old["spec"]
        fixed = ["selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy"]
        if spec["completionMode"] != "Indexed":
            fixed.append("completions")
        for field in fixed:
            yield from causes.check_unchanged(f"spec.{field}", spec.get(field), was.get(field))
        template, old_template = spec["template"], was["template"]
        if was["suspend"] and "startTime" not in old["status"]:  # Placement may still be adjusted.
            template, old_template = _without_placement(template), _without_placement(old_template)
        yield from causes.check_unchanged("spec.template", template, old_template)

    def validate_status(self, obj: Object, old: Object) -> Causes:
        status = obj["status"]
        for field in ("active", "succeeded", "failed", "ready", "terminating"):
            yield from causes.check_not_negative(f"status.{field}", status.get(field))
        for field in ("failed", "succeeded") if obj["spec"]["completionMode"] != "Indexed" else ("failed",):
            if status.get(field, 0) < old["status"].get(field, 0):
                yield causes.invalid(f"status.{field}", status.get(field, 0), "cannot decrease")
        for outcome, (forerunner, times) in _OUTCOMES.items():
            if condition_is_true(obj, outcome):
                for field in times - status.keys():
                    yield causes.required(f"status.{field}", f"is required for a Job that is {outcome}")
                if not condition_is_true(obj, forerunner):
                    yield causes.invalid("status.conditions", outcome, f"cannot be set without {forerunner}")

    def field_values(self, obj: Object) -> dict[str, str]:
        return {"status.successful": str(obj["status"].get("succeeded", 0))}


def _own_labels(meta: Object) -> dict[str, str]:
    name, uid = meta.get("name", ""), meta["uid"]
    return {"batch.kubernetes.io/job-name": name, "job-name": name, _UID_LABEL: uid, "controller-uid": uid}


def _validate_generated(obj: Object) -> Causes:
    own, labels = (_own_labels(obj["metadata"]), obj["spec"]["template"]["metadata"].get("labels", {}))
    for key, value in own.items():
        field = f"spec.template.metadata.labels[{key}]"
        if key not in labels:
            yield causes.required(field, f"must be '{value}'")
        elif labels[key] != value:
            yield causes.invalid(field, labels, f"must be '{value}'")
    selector = obj["spec"].get("selector", {})
    if not selectors.all_hold(selectors.from_label_selector(selector), own):
        yield causes.invalid("spec.selector", selector, "`selector` not auto-generated")


def validate_job_spec(path: str, spec: Object) -> Causes:
    for field in _COUNTS:
        yield from causes.check_not_negative(f"{path}.{field}", spec.get(field))
    mode = spec.get("completionMode")
    yield from causes.check_choice(f"{path}.completionMode", mode, ("NonIndexed", "Indexed"))
    if mode == "Indexed" and "completions" not in spec:
        yield causes.required(f"{path}.completions", "when completion mode is Indexed")
    if mode != "Indexed" and "backoffLimitPerIndex" in spec:
        yield causes.invalid(
            f"{path}.backoffLimitPerIndex", spec["backoffLimitPerIndex"], "requires indexed completion mode"
        )
    yield from validate_template(f"{path}.template", spec["template"])
    policy, field = spec["template"]["spec"]["restartPolicy"], f"{path}.template.spec.restartPolicy"
    if policy == "Always":
        yield causes.required(field, 'valid values: "OnFailure", "Never"')
    else:
        yield from causes.check_choice(field, policy, ("OnFailure", "Never"))


def _without_placement(template: Object) -> Object:
    placement = ("affinity", "nodeSelector", "tolerations", "schedulingGates")
    return {field: value for field, value in template["spec"].items() if field not in placement}
