"""The names and amounts of compute resources, as containers, nodes, quotas and limit ranges use them."""

from fractions import Fraction
from typing import Literal

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.pod_resources import pod_resources
from kubejam_apiserver.quantity import format_quantity, parse_quantity
from kubejam_apiserver.resources.checks import AMOUNT, QUALIFIED_NAME, Check, first_of, must
from kubejam_wire.kube.objects import Object, containers

HUGE_PAGES = "hugepages-"
CONTAINER_RESOURCES = ("cpu", "memory", "ephemeral-storage")
OBJECT_COUNTS = (
    *("pods", "resourcequotas", "services", "replicationcontrollers", "secrets", "configmaps"),
    *("persistentvolumeclaims", "services.nodeports", "services.loadbalancers"),
)
_QUOTA_RESOURCES = {
    *(side + name for side in ("", "requests.", "limits.") for name in CONTAINER_RESOURCES),
    *OBJECT_COUNTS,
    "requests.storage",
}


def is_native(name: str) -> bool:
    return "/" not in name or "kubernetes.io/" in name


def is_extended(name: str) -> bool:
    return not (is_native(name) or name.startswith("requests.") or names.qualified_name(f"requests.{name}"))


def is_quota_resource(name: str) -> bool:
    return name in _QUOTA_RESOURCES or name.startswith((HUGE_PAGES, f"requests.{HUGE_PAGES}"))


def can_overcommit(name: str) -> bool:
    return is_native(name) and not name.startswith(HUGE_PAGES)


def is_pod_level(name: str) -> bool:
    """Return whether a resource may be requested for a pod as a whole."""
    return name in ("cpu", "memory") or name.startswith(HUGE_PAGES)


RESOURCE_NAME = first_of(
    QUALIFIED_NAME,
    must(
        lambda name: "/" in name or name == "storage" or is_quota_resource(name),
        "must be a standard resource type or fully qualified",
    ),
)


def check_container_resource(path: str, name: str) -> Causes:
    if name in CONTAINER_RESOURCES:
        return
    yield from RESOURCE_NAME(path, name)
    if "/" not in name and not name.startswith(HUGE_PAGES):
        yield causes.invalid(path, name, "must be a standard resource for containers")
    elif not is_native(name) and not is_extended(name):
        yield causes.invalid(path, name, "doesn't follow extended resource name standard")


def check_amount_of(name: str, path: str, amount: str) -> Causes:
    yield from AMOUNT(path, amount)
    if (name in OBJECT_COUNTS or is_extended(name)) and parse_quantity(amount).denominator != 1:
        yield causes.invalid(path, amount, "must be an integer")


def requirements(check_name: Check) -> Check:
    """Return the check of a pair of `limits` and `requests`, given the check of a resource's name."""

    def run(path: str, resources: Object) -> Causes:
        limits = resources.get("limits", {})
        requests = resources.get("requests", {})
        for side, amounts in (("limits", limits), ("requests", requests)):
            for name, amount in amounts.items():
                at = f"{path}.{side}[{name}]"
                yield from check_name(at, name)
                yield from check_amount_of(name, at, amount)
                if name.startswith(HUGE_PAGES) and not _fills_whole_pages(name, amount):
                    yield causes.invalid(at, amount, f"{amount} is not positive integer multiple of {name}")
        for name, amount in requests.items():
            yield from _check_request(path, name, amount, limits.get(name))
        named = limits.keys() | requests.keys()
        if named.isdisjoint(("cpu", "memory")) and any(name.startswith(HUGE_PAGES) for name in named):
            yield causes.forbidden(path, "HugePages require cpu or memory")

    return run


def _check_request(path: str, name: str, amount: str, limit: str | None) -> Causes:
    if limit is None:
        if not can_overcommit(name):
            yield causes.required(f"{path}.limits", "Limit must be set for non overcommitable resources")
    elif limit != amount:
        excess = parse_quantity(amount) - parse_quantity(limit)
        if excess and not can_overcommit(name):
            yield causes.invalid(f"{path}.requests", amount, f"must be equal to {name} limit of {limit}")
        elif excess > 0:
            problem = f"must be less than or equal to {name} limit of {limit}"
            yield causes.invalid(f"{path}.requests", amount, problem)


def _fills_whole_pages(name: str, amount: str) -> bool:
    try:
        size = parse_quantity(name.removeprefix(HUGE_PAGES))
    except ValueError:
        return False
    return size > 0 and size.denominator == 1 and parse_quantity(amount) % size == 0


CONTAINER_REQUIREMENTS = requirements(check_container_resource)


def check_overhead(path: str, overhead: Object) -> Causes:
    yield from CONTAINER_REQUIREMENTS(path, {"limits": overhead})


def container_totals(spec: Object, side: Literal["requests", "limits"]) -> dict[str, str]:
    """Return the most that a pod's containers need at one time, without the pod's own resources."""
    lists = {field: spec.get(field) for field in ("initContainers", "containers")}
    totals = pod_resources(lists, side)
    named = {
        name: amount for each in containers(lists) for name, amount in each["resources"].get(side, {}).items()
    }
    return {name: format_quantity(Fraction(totals[name], 1000), like) for name, like in named.items()}


def qos_class(spec: Object) -> str:
    owners = (
        [spec] if spec.get("resources") else (*spec.get("initContainers", ()), *(spec["containers"] or ()))
    )
    amounts = [
        [owner["resources"].get(side, {}).get(name, "0") for side in ("requests", "limits")]
        for owner in owners
        for name in ("cpu", "memory")
    ]
    if all(request == limit == "0" for request, limit in amounts):
        return "BestEffort"
    exact = all(limit != "0" and parse_quantity(r) == parse_quantity(limit) for r, limit in amounts)
    return "Guaranteed" if exact else "Burstable"
