"""The columns of the kinds that make pods or scale them."""

from itertools import chain, repeat

from kubejam_apiserver.resources.columns.column import (
    AGE,
    NAME,
    NONE,
    Cell,
    Column,
    at,
    count,
    duration,
    first_few,
    joined,
    labels_text,
    since,
    wide,
)
from kubejam_apiserver.selectors import format_label_selector
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, condition_is_true, dig, parse_timestamp


def _template_columns(*spec_path: str) -> tuple[Column, Column, Column]:
    def each(field: str) -> Cell:
        path = (*spec_path, "template", "spec", "containers")
        return lambda obj: joined((c.get(field, "") for c in dig(obj, *path) or ()), "")

    def selector(obj: Object) -> str:
        return format_label_selector(dig(obj, *spec_path, "selector") or {}) or NONE

    return (wide("Containers", each("name")), wide("Images", each("image")), wide("Selector", selector))


def _job_status(job: Object) -> str:
    for kind in ("Complete", "Failed", "Terminating", "Suspended", "FailureTarget", "SuccessCriteriaMet"):
        if condition_is_true(job, kind) or (kind == "Terminating" and "deletionTimestamp" in job["metadata"]):
            return kind
    return "Running"


def _completions(job: Object) -> str:
    spec = job["spec"]
    succeeded = job["status"].get("succeeded", 0)
    queue = f" of {spec['parallelism']}" if "completions" not in spec and spec["parallelism"] > 1 else ""
    return f"{succeeded}/{spec.get('completions', 1)}{queue}"


def _job_duration(job: Object) -> str:
    start = job["status"].get("startTime")
    end = job["status"].get("completionTime")
    return (
        duration((parse_timestamp(end) if end else realtime.time()) - parse_timestamp(start)) if start else ""
    )


def _revision_owner(revision: Object) -> str:
    for owner in revision["metadata"].get("ownerReferences", ()):
        if owner.get("controller"):
            group = owner["apiVersion"].rpartition("/")[0]
            return f"{owner['kind'].lower()}{'.' if group else ''}{group}/{owner['name']}"
    return NONE


def _metric_target(metric: Object, current: Object | None) -> str:
    """Return one metric of an autoscaler as its current value over its target."""
    source = metric["type"][:1].lower() + metric["type"][1:]
    target = dig(metric, source, "target") or {}
    field = next((name for name in ("averageValue", "averageUtilization") if name in target), "value")
    unit = "%" if field == "averageUtilization" else ""
    value = dig(current, source, "current", field)
    text = f"{'<unknown>' if value is None else f'{value}{unit}'}/{target.get(field)}{unit}"
    if name := dig(metric, source, "name"):
        return f"{name}: {text}"
    return f"{text} (avg)" if field == "averageValue" and source != "pods" else text


def _metric_targets(scaler: Object) -> str:
    currents = chain(scaler["status"].get("currentMetrics") or (), repeat(None))
    return first_few(
        list(map(_metric_target, scaler["spec"].get("metrics", ()), currents)), NONE, most=2, separator=", "
    )


_TEMPLATE = _template_columns("spec")
_READY = Column("Ready", lambda obj: f"{obj['status'].get('readyReplicas', 0)}/{obj['spec']['replicas']}")
_REPLICAS = (
    count("Desired", "spec.replicas"),
    count("Current", "status.replicas"),
    count("Ready", "status.readyReplicas"),
)

WORKLOADS: dict[str, tuple[Column, ...]] = {
    "deployments.apps": (
        NAME,
        _READY,
        Column("Up-to-date", at("status.updatedReplicas", 0)),
        Column("Available", at("status.availableReplicas", 0)),
        AGE,
        *_TEMPLATE,
    ),
    "replicasets.apps": (NAME, *_REPLICAS, AGE, *_TEMPLATE),
    "replicationcontrollers": (
        NAME,
        *_REPLICAS,
        AGE,
        *_TEMPLATE[:2],
        wide("Selector", lambda obj: labels_text(obj["spec"].get("selector"))),
    ),
    "daemonsets.apps": (
        NAME,
        count("Desired", "status.desiredNumberScheduled"),
        count("Current", "status.currentNumberScheduled"),
        count("Ready", "status.numberReady"),
        count("Up-to-date", "status.updatedNumberScheduled"),
        count("Available", "status.numberAvailable"),
        Column("Node Selector", lambda obj: labels_text(obj["spec"]["template"]["spec"].get("nodeSelector"))),
        AGE,
        *_TEMPLATE,
    ),
    "statefulsets.apps": (NAME, _READY, AGE, *_TEMPLATE[:2]),
    "controllerrevisions.apps": (
        NAME,
        Column("Controller", _revision_owner),
        Column("Revision", at("revision")),
        AGE,
    ),
    "podtemplates": (
        NAME,
        *(column._replace(priority=0) for column in _template_columns()[:2]),
        Column("Pod Labels", lambda obj: labels_text(obj["template"]["metadata"].get("labels"))),
    ),
    "horizontalpodautoscalers.autoscaling": (
        NAME,
        Column("Reference", lambda obj: "{kind}/{name}".format_map(obj["spec"]["scaleTargetRef"])),
        Column("Targets", _metric_targets),
        Column("MinPods", lambda obj: str(obj["spec"]["minReplicas"])),
        Column("MaxPods", at("spec.maxReplicas")),
        Column("Replicas", at("status.currentReplicas", 0)),
        AGE,
    ),
    "jobs.batch": (
        NAME,
        Column("Status", _job_status),
        Column("Completions", _completions),
        Column("Duration", _job_duration),
        AGE,
        *_TEMPLATE,
    ),
    "cronjobs.batch": (
        NAME,
        Column("Schedule", at("spec.schedule")),
        Column("Timezone", at("spec.timeZone", NONE)),
        Column("Suspend", lambda obj: str(obj["spec"]["suspend"]), "boolean"),
        Column("Active", lambda obj: len(obj["status"].get("active", ())), "integer"),
        Column("Last Schedule", lambda obj: since(obj["status"].get("lastScheduleTime"), NONE)),
        AGE,
        *_template_columns("spec", "jobTemplate", "spec"),
    ),
}
