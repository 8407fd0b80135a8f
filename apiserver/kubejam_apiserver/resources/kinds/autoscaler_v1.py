"""Converts a HorizontalPodAutoscaler between version 2, which is stored, and version 1.

Version 1 has fields only for the CPU target. It carries the rest as JSON in annotations, so that a
write through version 1 loses nothing.
"""

from contextlib import suppress
from typing import Any

import msgspec

from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.kinds.base import without
from kubejam_apiserver.resources.shapes import Reading, ShapeError, check_size
from kubejam_wire.kube.objects import Object, dig

_PREFIX = "autoscaling.alpha.kubernetes.io/"
SPEC_ANNOTATIONS = {f"{_PREFIX}metrics": "metrics", f"{_PREFIX}behavior": "behavior"}
STATUS_ANNOTATIONS = {f"{_PREFIX}current-metrics": "currentMetrics", f"{_PREFIX}conditions": "conditions"}
DEFAULT_TARGET = 80

_TARGET = "targetCPUUtilizationPercentage"
_CURRENT = "currentCPUUtilizationPercentage"
# For each source of a metric: its fields in version 1, and their paths in version 2. In a spec, `{}`
# stands for `target`, and in a status for `current`.
_RESOURCE = {
    "name": "name",
    "{}AverageUtilization": "{}.averageUtilization",
    "{}AverageValue": "{}.averageValue",
}
_METRIC_FIELDS = {
    "resource": _RESOURCE,
    "containerResource": _RESOURCE | {"container": "container"},
    "pods": {"metricName": "metric.name", "{}AverageValue": "{}.averageValue", "selector": "metric.selector"},
    "object": {
        "target": "describedObject",
        "metricName": "metric.name",
        "{}Value": "{}.value",
        "selector": "metric.selector",
        "averageValue": "{}.averageValue",
    },
    "external": {
        "metricName": "metric.name",
        "metricSelector": "metric.selector",
        "{}Value": "{}.value",
        "{}AverageValue": "{}.averageValue",
    },
}
_SIDES = {"metrics": "target", "currentMetrics": "current"}


def cpu_metric(percent: int) -> Object:
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def _cpu_percent(metric: Object, side: str) -> int | None:
    is_cpu = metric["type"] == "Resource" and dig(metric, "resource", "name") == "cpu"
    return dig(metric, "resource", side, "averageUtilization") if is_cpu else None


def _metric_to_version_1(metric: Object, side: str) -> Object:
    result = {"type": metric["type"]}
    for source in metric.keys() & _METRIC_FIELDS.keys():
        values = {
            old.format(side): dig(metric[source], *new.format(side).split("."))
            for old, new in _METRIC_FIELDS[source].items()
        }
        if "currentAverageUtilization" in values:
            values["currentAverageValue"] = values["currentAverageValue"] or "0"
        result[source] = {name: value for name, value in values.items() if value is not None}
    return result


def _metric_from_version_1(metric: Object, side: str) -> Object:
    result = {"type": metric.get("type")}
    for source in metric.keys() & _METRIC_FIELDS.keys():
        converted = result[source] = {side: {}, "metric": {}}
        for old, new in _METRIC_FIELDS[source].items():
            outer, _, name = new.format(side).rpartition(".")
            (converted[outer] if outer else converted)[name] = metric[source].get(old.format(side))
        given = {name for name, value in converted[side].items() if value is not None}
        kind = "AverageValue" if "averageValue" in given else "Value"
        converted[side]["type"] = "Utilization" if "averageUtilization" in given else kind
    return result


def _with_initials(value: Any, case: Any) -> Any:
    """Change the case of each key's first letter. The behavior annotation uses Go's field names."""
    if isinstance(value, dict):
        return {case(key[:1]) + key[1:]: _with_initials(item, case) for key, item in value.items()}
    return [_with_initials(item, case) for item in value] if isinstance(value, list) else value


def to_version_1(obj: Object) -> Object:
    spec = dict(obj["spec"])
    status = {"currentReplicas": 0} | obj["status"]
    carried: Object = {"behavior": _with_initials(spec.pop("behavior", None), str.upper)}
    carried["conditions"] = status.pop("conditions", None)
    for owner, field, percent_field in ((spec, "metrics", _TARGET), (status, "currentMetrics", _CURRENT)):
        side = _SIDES[field]
        carried[field] = []
        for metric in owner.pop(field, None) or ():
            if (percent := _cpu_percent(metric, side)) is not None:
                owner.setdefault(percent_field, percent)
            if percent is None or side == "current":
                carried[field].append(_metric_to_version_1(metric, side))
    meta = dict(obj["metadata"])
    for key, field in (SPEC_ANNOTATIONS | STATUS_ANNOTATIONS).items():
        if carried[field]:
            meta["annotations"] = meta.get("annotations", {}) | {
                key: msgspec.json.encode(carried[field]).decode()
            }
    return obj | {"apiVersion": "autoscaling/v1", "metadata": meta, "spec": spec, "status": status}


def _read(value: Object, part: str = "") -> Object:
    shape = builtin.struct(f"io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler{part}")
    result: Object = shape.read(value, None, Reading())
    return result


def _carried(annotations: dict[str, str], keys: dict[str, str], part: str) -> Object:
    """Return the fields that the annotations carry. A malformed annotation is ignored."""
    found = {}
    for key, field in keys.items():
        with suppress(KeyError, msgspec.DecodeError, RecursionError, ShapeError, AttributeError):
            value: Any = msgspec.json.decode(
                annotations[key], type=Object if field == "behavior" else list[Object]
            )
            check_size(value)
            if field in _SIDES:
                value = [_metric_from_version_1(metric, _SIDES[field]) for metric in value]
            elif field == "behavior":
                value = _with_initials(value, str.lower)
            found[field] = _read({field: value}, part)[field]
    return found


def from_version_1(obj: Object) -> Object:
    annotations = obj["metadata"].get("annotations", {})
    spec = obj["spec"] | _carried(annotations, SPEC_ANNOTATIONS, "Spec")
    if _TARGET in spec or not spec.get("metrics"):
        spec["metrics"] = [*spec.get("metrics", ()), cpu_metric(spec.get(_TARGET, DEFAULT_TARGET))]
    status = dict(obj["status"])
    if _CURRENT in status:
        current = {"name": "cpu", "current": {"averageUtilization": status[_CURRENT]}}
        status["currentMetrics"] = [{"type": "Resource", "resource": current}]
    status |= _carried(annotations, STATUS_ANNOTATIONS, "Status")
    meta = obj["metadata"] | {"annotations": without(annotations, *SPEC_ANNOTATIONS, *STATUS_ANNOTATIONS)}
    return _read(obj | {"apiVersion": "autoscaling/v2", "metadata": meta, "spec": spec, "status": status})
