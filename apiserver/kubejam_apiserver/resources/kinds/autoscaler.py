"""HorizontalPodAutoscaler. Version 1 is a view of version 2 that shows only the CPU target."""

from contextlib import suppress

import msgspec

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    NOT_NEGATIVE,
    PATH_SEGMENT,
    POSITIVE,
    Check,
    at_most,
    each,
    fields,
    must,
    one_of,
    present,
    required,
    unless_empty,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.compute import check_container_resource
from kubejam_apiserver.resources.shapes import Reading, ShapeError, Struct
from kubejam_wire.kube.objects import Object, dig

_KEPT = "kubejam/autoscaling-v2"
"""This annotation carries what version 1 has no field for, so that a write through it loses nothing."""
_TARGET = "targetCPUUtilizationPercentage"
_CURRENT = "currentCPUUtilizationPercentage"
_DEFAULT_TARGET = 80


def _cpu_metric(percent: int) -> Object:
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def _check_api_version(path: str, reference: Object) -> Causes:
    version = reference.get("apiVersion", "")
    if version.count("/") > 1:
        yield causes.invalid(f"{path}.apiVersion", version, f"unexpected GroupVersion string: {version}")


def _check_api_group(path: str, reference: Object) -> Causes:
    version = reference.get("apiVersion", "")
    if not version.rpartition("/")[0] and reference["kind"] != "ReplicationController":
        yield causes.invalid(f"{path}.apiVersion", version, "apiVersion must specify API group")


_REFERENCE = fields(_check_api_version, kind=required(PATH_SEGMENT), name=required(PATH_SEGMENT))
_METRIC_NAME = fields(name=required(PATH_SEGMENT, detail="must specify a metric name"))
_IS_POSITIVE = must(lambda amount: parse_quantity(amount) > 0, "must be positive")
_AT_LEAST_ONE = must(lambda number: number > 0, "must be greater than 0")
_METRIC_TARGET = fields(
    type=(
        required(detail="must specify a metric target type"),
        must(
            ("Utilization", "Value", "AverageValue").__contains__,
            "must be either Utilization, Value, or AverageValue",
        ),
    ),
    value=_IS_POSITIVE,
    averageValue=_IS_POSITIVE,
    averageUtilization=_AT_LEAST_ONE,
)


def _target(either: str, other: str, *, neither: str, both: str = "") -> Check:
    """Return the check of a target that needs one of two fields. Each fault is blamed on one of them."""

    def run(path: str, target: Object) -> Causes:
        yield from _METRIC_TARGET(path, target)
        if either not in target and other not in target:
            yield causes.required(f"{path}.{either}", neither)
        elif both and either in target and other in target:
            yield causes.forbidden(f"{path}.{other}", both)

    return run


_RESOURCE_NAME = required(detail="must specify a resource name")
_RESOURCE_TARGET = _target(
    "averageUtilization",
    "averageValue",
    neither="must set either a target raw value or a target utilization",
    both="may not set both a target raw value and a target utilization",
)
_SOURCES = {
    "object": fields(
        describedObject=_REFERENCE,
        metric=_METRIC_NAME,
        target=_target("averageValue", "value", neither="must set either a target value or averageValue"),
    ),
    "external": fields(
        metric=_METRIC_NAME,
        target=_target(
            "averageValue",
            "value",
            neither="must set either a target value for metric or a per-pod target",
            both="may not set both a target value for metric and a per-pod target",
        ),
    ),
    "pods": fields(
        metric=_METRIC_NAME,
        target=fields(
            _METRIC_TARGET, averageValue=present(detail="must specify a positive target averageValue")
        ),
    ),
    "resource": fields(name=_RESOURCE_NAME, target=_RESOURCE_TARGET),
    "containerResource": fields(
        name=(_RESOURCE_NAME, unless_empty(check_container_resource)),
        container=required(DNS_LABEL, detail="must specify a container"),
        target=_RESOURCE_TARGET,
    ),
}
_SOURCE_OF_TYPE = {name[0].upper() + name[1:]: name for name in sorted(_SOURCES)}


def _check_metric(path: str, metric: Object) -> Causes:
    given = [name for name in _SOURCES if name in metric]
    if not metric["type"]:
        yield causes.required(f"{path}.type", "must specify a metric source type")
    yield from one_of(*_SOURCE_OF_TYPE)(f"{path}.type", metric["type"])
    for name in given[:1]:
        yield from _SOURCES[name](f"{path}.{name}", metric[name])
    expected = _SOURCE_OF_TYPE.get(metric["type"])
    if expected and expected not in given:
        yield causes.required(f"{path}.{expected}", "must populate information for the given metric source")
    for name in given if len(given) > 1 else ():
        if name != expected:
            yield causes.forbidden(f"{path}.{name}", "must populate the given metric source only")


def _check_replica_range(path: str, spec: Object) -> Causes:
    if spec["maxReplicas"] < spec["minReplicas"]:
        yield causes.invalid(
            f"{path}.maxReplicas", spec["maxReplicas"], "must be greater than or equal to `minReplicas`"
        )
    if spec["minReplicas"] == 0 and not any(m["type"] in ("Object", "External") for m in spec["metrics"]):
        problem = "must specify at least one Object or External metric to support scaling to zero replicas"
        yield causes.forbidden(f"{path}.metrics", problem)


_SCALING_RULES = fields(
    stabilizationWindowSeconds=(
        must(lambda seconds: seconds >= 0, "must be greater than or equal to zero"),
        at_most(3600),
    ),
    selectPolicy=one_of("Disabled", "Max", "Min"),
    policies=each(
        fields(type=one_of("Percent", "Pods"), value=POSITIVE, periodSeconds=(POSITIVE, at_most(1800)))
    ),
)
_SPEC = fields(
    _check_replica_range,
    minReplicas=must(lambda count: count >= 1, "must be greater than or equal to 1"),
    maxReplicas=_AT_LEAST_ONE,
    scaleTargetRef=(_REFERENCE, _check_api_group),
    metrics=each(_check_metric),
    behavior=fields(scaleUp=_SCALING_RULES, scaleDown=_SCALING_RULES),
)


class Autoscaler(BuiltinKind):
    status_checks = staticmethod(fields(currentReplicas=NOT_NEGATIVE, desiredReplicas=NOT_NEGATIVE))
    disabled = ("spec.behavior.scaleUp.tolerance", "spec.behavior.scaleDown.tolerance")

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        yield from _SPEC(
            "spec", (from_version_1(obj) if obj["apiVersion"] == "autoscaling/v1" else obj)["spec"]
        )

    def default(self, obj: Object) -> None:
        obj["spec"].setdefault("minReplicas", 1)
        if obj["apiVersion"] == "autoscaling/v2":
            obj["spec"].setdefault("metrics", [_cpu_metric(_DEFAULT_TARGET)])


def to_version_1(obj: Object) -> Object:
    spec = dict(obj["spec"])
    status = obj["status"]
    kept: Object = {"behavior": spec.pop("behavior", None), "metrics": []}
    for metric in spec.pop("metrics", ()):
        percent = dig(metric, "resource", "target", "averageUtilization")
        if metric == _cpu_metric(percent) and _TARGET not in spec:
            spec[_TARGET] = percent
        else:
            kept["metrics"].append(metric)
    meta = dict(obj["metadata"])
    if any(kept.values()):
        meta["annotations"] = meta.get("annotations", {}) | {_KEPT: msgspec.json.encode(kept).decode()}
    shown = {key: value for key, value in status.items() if key not in ("conditions", "currentMetrics")}
    for metric in status.get("currentMetrics") or ():
        percent = dig(metric, "resource", "current", "averageUtilization")
        if percent is not None and metric["resource"]["name"] == "cpu":
            shown[_CURRENT] = percent
    parts = {"metadata": meta, "spec": spec, "status": {"currentReplicas": 0} | shown}
    return obj | {"apiVersion": "autoscaling/v1"} | parts


def from_version_1(obj: Object) -> Object:
    meta = dict(obj["metadata"])
    spec = dict(obj["spec"])
    status = dict(obj["status"])
    kept: Object = {}
    annotations = meta["annotations"] = dict(meta.get("annotations", {}))
    with suppress(msgspec.DecodeError, RecursionError, ShapeError):
        given = msgspec.json.decode(annotations.pop(_KEPT, "{}"))
        kept = _version_2("Spec").read(given, None, Reading())
    metrics = kept.get("metrics", [])
    if _TARGET in spec or not metrics:
        metrics.append(_cpu_metric(spec.pop(_TARGET, _DEFAULT_TARGET)))
    spec |= {"metrics": metrics, "behavior": kept.get("behavior")}
    if _CURRENT in status:
        current = {"name": "cpu", "current": {"averageUtilization": status.pop(_CURRENT)}}
        status["currentMetrics"] = [{"type": "Resource", "resource": current}]
    converted = obj | {"apiVersion": "autoscaling/v2", "metadata": meta, "spec": spec, "status": status}
    result: Object = _version_2("").read(converted, None, Reading())
    return result


def _version_2(part: str) -> Struct:
    return builtin.struct(f"io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler{part}")


KINDS = {"horizontalpodautoscalers": Autoscaler()}
