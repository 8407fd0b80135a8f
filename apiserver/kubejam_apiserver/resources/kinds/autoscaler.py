"""HorizontalPodAutoscaler. Version 1 is a view of version 2 that shows only the CPU target."""

from contextlib import suppress

import msgspec

from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.shapes import Reading, ShapeError, Struct
from kubejam_wire.kube.objects import Object, dig

_KEPT = "kubejam/autoscaling-v2"
"""Carries what version 1 has no field for, so that a write through it loses nothing."""
_TARGET = "targetCPUUtilizationPercentage"
_DEFAULT_TARGET = 80


def _cpu_metric(percent: int) -> Object:
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


class Autoscaler(Kind):
    def default(self, obj: Object) -> None:
        obj["spec"].setdefault("minReplicas", 1)
        if obj["apiVersion"] == "autoscaling/v2":
            obj["spec"].setdefault("metrics", [_cpu_metric(_DEFAULT_TARGET)])


def to_version_1(obj: Object) -> Object:
    spec, status = dict(obj["spec"]), obj["status"]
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
    parts = {"metadata": meta, "spec": spec, "status": {"currentReplicas": 0} | shown}
    return obj | {"apiVersion": "autoscaling/v1"} | parts


def from_version_1(obj: Object) -> Object:
    meta, spec, kept = dict(obj["metadata"]), dict(obj["spec"]), Object()
    annotations = meta["annotations"] = dict(meta.get("annotations", {}))
    with suppress(msgspec.DecodeError, RecursionError, ShapeError):
        given = msgspec.json.decode(annotations.pop(_KEPT, "{}"))
        kept = _version_2("Spec").read(given, None, Reading())
    metrics = kept.get("metrics", [])
    if _TARGET in spec or not metrics:
        metrics.append(_cpu_metric(spec.pop(_TARGET, _DEFAULT_TARGET)))
    spec |= {"metrics": metrics, "behavior": kept.get("behavior")}
    converted = obj | {"apiVersion": "autoscaling/v2", "metadata": meta, "spec": spec}
    result: Object = _version_2("").read(converted, None, Reading())
    return result


def _version_2(part: str) -> Struct:
    return builtin.struct(f"io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler{part}")
