"""Job."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names, selectors
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import fields, present
from kubejam_apiserver.resources.kinds.base import below, without
from kubejam_apiserver.resources.kinds.jobspec import JOB_SPEC
from kubejam_apiserver.resources.kinds.jobstatus import check_status
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR
from kubejam_apiserver.resources.kinds.podspec.disabled import PodSpecKind
from kubejam_apiserver.resources.kinds.podspec.warnings import name_warnings, pod_warnings
from kubejam_apiserver.resources.kinds.workloads import check_selects_template
from kubejam_wire.kube.objects import Object

_UID_LABEL = "batch.kubernetes.io/controller-uid"


class Job(PodSpecKind):
    checks = staticmethod(fields(spec=(JOB_SPEC, fields(selector=present(LABEL_SELECTOR)))))
    fields = {"status.successful": "0"}
    has_generation = True
    orphans_by_default = True
    immutable = below(
        "spec",
        (
            "selector",
            "completionMode",
            "podFailurePolicy",
            "backoffLimitPerIndex",
            "managedBy",
            "successPolicy",
        ),
    )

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
            # The two share one map, as on the real server, so that `prepare_create` can tell it was copied.
            obj["metadata"].setdefault("labels", labels)

    def prepare_create(self, obj: Object) -> None:
        meta = obj["metadata"]
        spec = obj["spec"]
        if not spec["manualSelector"]:
            own = _own_labels(meta)
            uid = meta["uid"]
            template = spec["template"]["metadata"]
            # A Job without labels takes its template's, but the real server validates them only there.
            if meta.get("labels") is template.get("labels") and not names.label_value(own["job-name"]):
                meta["labels"] = own | meta.get("labels", {})
            template["labels"] = own | template.get("labels", {})
            selector = spec.setdefault("selector", {})
            selector["matchLabels"] = {_UID_LABEL: uid} | selector.get("matchLabels", {})

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        spec = obj["spec"]
        name = obj["metadata"].get("name", "")
        if not spec["manualSelector"] and "selector" in spec:
            yield from _validate_generated(obj)
        if not any(LABEL_SELECTOR("", spec.get("selector", {}))):
            yield from check_selects_template(spec.get("selector"), spec["template"])
        if spec["completionMode"] == "Indexed" and spec.get("completions", 0) > 0:
            hostname = f"{name}-{spec['completions'] - 1}"
            if names.dns_label(hostname):
                problem = f"will not able to create pod with invalid DNS label: {hostname}"
                yield causes.invalid("metadata.name", name, problem)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        spec = obj["spec"]
        was = old["spec"]
        completions = spec.get("completions")
        if spec["completionMode"] != "Indexed":
            yield from causes.check_unchanged("spec.completions", completions, was.get("completions"))
        elif completions not in (None, was.get("completions"), spec["parallelism"]):
            problem = "can only be modified in tandem with spec.parallelism"
            yield causes.invalid("spec.completions", completions, problem)
        never_started = was["suspend"] and "startTime" not in old["status"]
        if not never_started or _without_placement(spec["template"]) != _without_placement(was["template"]):
            yield from causes.check_unchanged("spec.template", spec["template"], was["template"])
        yield from super().validate_update(obj, old)

    def validate_status(self, obj: Object, old: Object) -> Causes:
        return check_status(obj, old)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if old is None:
            yield from name_warnings(obj, "Pod names and hostnames")
        if old is None or self.starts_generation(obj, old):
            yield from pod_warnings("spec.template.", obj["spec"]["template"])

    def field_values(self, obj: Object) -> dict[str, str]:
        return {"status.successful": str(obj["status"].get("succeeded", 0))}


def _own_labels(meta: Object) -> dict[str, str]:
    name = meta.get("name", "")
    uid = meta["uid"]
    return {"batch.kubernetes.io/job-name": name, "job-name": name, _UID_LABEL: uid, "controller-uid": uid}


def _validate_generated(obj: Object) -> Causes:
    own = _own_labels(obj["metadata"])
    labels = obj["spec"]["template"]["metadata"].get("labels", {})
    for key, value in own.items():
        field = f"spec.template.metadata.labels[{key}]"
        if key not in labels:
            yield causes.required(field, f"must be '{value}'")
        elif labels[key] != value:
            yield causes.invalid(field, labels, f"must be '{value}'")
    selector = obj["spec"].get("selector", {})
    well_formed = not any(LABEL_SELECTOR("", selector))
    if well_formed and not selectors.all_hold(selectors.from_label_selector(selector), own):
        yield causes.invalid("spec.selector", selector, "`selector` not auto-generated")


def _without_placement(template: Object) -> Object:
    """Return the part of a template that is fixed even while its Job has never started."""
    spec = without(template["spec"], "nodeSelector", "tolerations", "schedulingGates")
    return {
        "metadata": without(template["metadata"], "labels", "annotations"),
        "spec": spec | {"affinity": without(spec.get("affinity", {}), "nodeAffinity")},
    }


KINDS = {"jobs": Job()}
