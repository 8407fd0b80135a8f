"""What one object adds to the usage of a ResourceQuota, and which quotas count it."""

from collections.abc import Callable

from kubejam_apiserver import selectors
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.quotas.amounts import Amounts, pod_amounts
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, containers, dig, parse_timestamp, pod_is_finished

CLAIMS = "persistentvolumeclaims"

_COUNTED_BY_NAME = (
    "configmaps",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "pods",
    CLAIMS,
)
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_OF_STORAGE_CLASS = ".storageclass.storage.k8s.io/"


def counted_resource(name: str) -> str | None:
    """Return the resource whose objects add to a name in a quota, such as `pods` for `limits.cpu`."""
    if name.startswith("count/"):
        return name.removeprefix("count/")
    if name in _COUNTED_BY_NAME:
        return name
    if name == "requests.storage" or _OF_STORAGE_CLASS in name:
        return CLAIMS
    if name in ("services.loadbalancers", "services.nodeports"):
        return "services"
    if name.removeprefix("limits.") in _COMPUTE or name.startswith(("requests.", "hugepages-")):
        return "pods"
    return None


def counts(resource: str, number: int) -> Amounts:
    """Return the usage of some objects by their number alone."""
    return {f"count/{resource}": str(number)} | (
        {resource: str(number)} if resource in _COUNTED_BY_NAME else {}
    )


def usage_of(resource: str, obj: Object) -> Amounts:
    measure = MEASURED.get(resource)
    return counts(resource, 1) | (measure(obj) if measure else {})


def _pod(pod: Object) -> Amounts:
    deleted = pod["metadata"].get("deletionTimestamp")
    grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
    if pod_is_finished(pod) or (deleted and realtime.time() > parse_timestamp(deleted) + grace):
        return {"pods": "0"}
    usage = {}
    for name, amount in pod_amounts(pod["spec"], "requests").items():
        usage[f"requests.{name}"] = amount
        if name in _COMPUTE or name.startswith("hugepages-"):
            usage[name] = amount
    limits = pod_amounts(pod["spec"], "limits")
    return usage | {f"limits.{name}": amount for name, amount in limits.items() if name in _COMPUTE}


def _service(service: Object) -> Amounts:
    spec = service["spec"]
    ports = spec.get("ports", ()) if spec.get("type") in ("NodePort", "LoadBalancer") else ()
    if spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [port for port in ports if port.get("nodePort")]
    balancers = int(spec.get("type") == "LoadBalancer")
    return {"services.loadbalancers": str(balancers), "services.nodeports": str(len(ports))}


def _claim(claim: Object) -> Amounts:
    sizes = (
        dig(claim, "spec", "resources", "requests", "storage"),
        dig(claim, "status", "allocatedResources", "storage"),
    )
    usage = {CLAIMS: "1", "requests.storage": max(filter(None, sizes), key=parse_quantity, default="0")}
    named = dig(claim, "metadata", "annotations", "volume.beta.kubernetes.io/storage-class")
    if storage_class := named or claim["spec"].get("storageClassName"):
        usage |= {storage_class + _OF_STORAGE_CLASS + name: amount for name, amount in usage.items()}
    return usage


MEASURED: dict[str, Callable[[Object], Amounts]] = {"pods": _pod, "services": _service, CLAIMS: _claim}
"""The resources whose objects use more than their number shows."""


def scopes_of(quota: Object) -> list[Object]:
    spec = quota["spec"]
    plain = [{"scopeName": scope, "operator": "Exists"} for scope in spec.get("scopes", ())]
    return [*plain, *(dig(spec, "scopeSelector", "matchExpressions") or ())]


def in_scope(quota: Object, resource: str, obj: Object) -> bool:
    return all(_matches(scope, resource, obj) for scope in scopes_of(quota))


def _matches(scope: Object, resource: str, obj: Object) -> bool:
    name = scope["scopeName"]
    if field := _CLASS_FIELDS.get((resource, name)):
        chosen = obj["spec"].get(field)
        requirement = selectors.Requirement(name, scope["operator"], tuple(scope.get("values", ())))
        return requirement.holds({name: chosen} if chosen else {})
    has_property = _POD_PROPERTIES.get(name.removeprefix("Not"))
    return (
        resource == "pods"
        and has_property is not None
        and has_property(obj["spec"]) != name.startswith("Not")
    )


def _is_best_effort(spec: Object) -> bool:
    return not any(
        parse_quantity(dig(each, "resources", side, name) or "0")
        for each in (spec, *containers(spec))
        for side in ("requests", "limits")
        for name in ("cpu", "memory")
    )


def _has_affinity_across_namespaces(spec: Object) -> bool:
    lists = (
        terms
        for kind in ("podAffinity", "podAntiAffinity")
        for terms in (dig(spec, "affinity", kind) or {}).values()
    )
    terms = (term.get("podAffinityTerm", term) for each in lists for term in each)
    return any(term.keys() & {"namespaces", "namespaceSelector"} for term in terms)


_CLASS_FIELDS = {
    ("pods", "PriorityClass"): "priorityClassName",
    (CLAIMS, "VolumeAttributesClass"): "volumeAttributesClassName",
}
_POD_PROPERTIES: dict[str, Callable[[Object], bool]] = {
    "Terminating": lambda spec: "activeDeadlineSeconds" in spec,
    "BestEffort": _is_best_effort,
    "CrossNamespacePodAffinity": _has_affinity_across_namespaces,
}
