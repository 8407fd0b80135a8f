"""HorizontalPodAutoscaler. Both of its versions are validated in the form of version 2."""

from collections.abc import Collection

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.quantity import parse_quantity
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
from kubejam_apiserver.resources.kinds.autoscaler_v1 import (
    DEFAULT_TARGET,
    SPEC_ANNOTATIONS,
    STATUS_ANNOTATIONS,
    cpu_metric,
    from_version_1,
    to_version_1,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, without
from kubejam_apiserver.resources.kinds.compute import check_container_resource
from kubejam_wire.kube.objects import Object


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
            obj["spec"].setdefault("metrics", [cpu_metric(DEFAULT_TARGET)])
        else:
            obj.update(to_version_1(from_version_1(obj)))

    def prepare_create(self, obj: Object) -> None:
        _copy_annotations(obj, {"metadata": {}}, STATUS_ANNOTATIONS)

    def prepare_update(self, obj: Object, old: Object) -> None:
        _copy_annotations(obj, old, STATUS_ANNOTATIONS)

    def prepare_status(self, obj: Object, old: Object) -> None:
        _copy_annotations(obj, old, SPEC_ANNOTATIONS)


def _copy_annotations(obj: Object, old: Object, keys: Collection[str]) -> None:
    """Restore the annotations in which version 1 carries the part that this write does not change."""
    meta = obj["metadata"]
    stored = old["metadata"].get("annotations", {})
    kept = without(meta.pop("annotations", {}), *keys) | {key: stored[key] for key in keys if key in stored}
    if kept:
        meta["annotations"] = kept


KINDS = {"horizontalpodautoscalers": Autoscaler()}
