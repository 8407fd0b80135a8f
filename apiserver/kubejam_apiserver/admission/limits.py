"""LimitRanger, which gives containers their default resources, and holds pods and claims within bounds."""

from collections.abc import Iterator, Mapping

from kubejam_apiserver import status
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.quotas.amounts import pod_amounts
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import Object, dig

_ANNOTATION = "kubernetes.io/limit-ranger"
_CONTAINERS = {"containers": "container", "initContainers": "init container"}
_DEFAULTS = {"request": "defaultRequest", "limit": "default"}
_CLAIM = "PersistentVolumeClaim"

_Stated = Mapping[str, Mapping[str, str]]
"""The `requests` and the `limits` of a container, a pod or a claim."""


class LimitRanger(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        if attributes.resource.name == "pods":
            for items in self._ranges(attributes):
                _set_defaults(attributes.obj, [item for item in items if item["type"] == "Container"])

    async def validate(self, attributes: Attributes) -> None:
        for items in self._ranges(attributes):
            problems = [
                problem
                for item in items
                for stated in _subjects(item["type"], attributes)
                for problem in (*_check_bounds(item, stated), *_check_ratios(item, stated))
            ]
            if problems:
                raise status.forbidden(attributes.resource, attributes.name, status.joined_errors(problems))

    def _ranges(self, write: Attributes) -> list[list[Object]]:
        """Return the items of each LimitRange that applies. Only a resize changes the resources of a pod."""
        updates_pod = write.resource.name == "pods" and write.old is not None
        if write.subresource != ("resize" if updates_pod else "") or dig(
            write.old, "metadata", "deletionTimestamp"
        ):
            return []
        records = self._registry.cached("limitranges", write.namespace)
        with_defaults = self._registry.catalog["limitranges"].decode  # An earlier release stored none.
        return [with_defaults(record.decode())["spec"].get("limits") or [] for record in records]


def _set_defaults(pod: Object, items: list[Object]) -> None:
    changes = []
    for field, noun in _CONTAINERS.items():
        for container in pod["spec"].get(field) or ():
            for side, source in _DEFAULTS.items():
                own = container["resources"].get(f"{side}s", {})
                added = {
                    name: amount
                    for item in items
                    for name, amount in item.get(source, {}).items()
                    if name not in own
                }
                if added:
                    container["resources"][f"{side}s"] = own | added
                    changes.append(f"{', '.join(sorted(added))} {side} for {noun} {container['name']}")
    if changes:
        pod["metadata"].setdefault("annotations", {})[_ANNOTATION] = (
            f"LimitRanger plugin set: {'; '.join(changes)}"
        )


def _subjects(kind: str, write: Attributes) -> list[_Stated]:
    spec = write.obj["spec"]
    if write.resource.name != "pods":
        return [{"requests": spec["resources"].get("requests", {})}] if kind == _CLAIM else []
    if kind == "Pod":
        spec = spec | {"overhead": None}
        return [{"requests": pod_amounts(spec, "requests"), "limits": pod_amounts(spec, "limits")}]
    return [each["resources"] for field in _CONTAINERS for each in spec.get(field, ()) if kind == "Container"]


def _check_bounds(item: Object, stated: _Stated) -> Iterator[str]:
    """A minimum needs a request, and a maximum needs a limit, which a claim does not have."""
    for bound, sign, sides in (
        ("min", -1, ("request", "limit")),
        ("max", 1, ("request",) if item["type"] == _CLAIM else ("limit", "request")),
    ):
        for name, enforced in item.get(bound, {}).items():
            rule = f"{bound}imum {name} usage per {item['type']} is {enforced}"
            for side in sides:
                amount = stated.get(f"{side}s", {}).get(name)
                if amount is None and side == sides[0]:
                    yield f"{rule}.  No {side} is specified"
                    break
                if amount is not None and (parse_quantity(amount) - parse_quantity(enforced)) * sign > 0:
                    yield f"{rule}, but {side} is {amount}"
                    break


def _check_ratios(item: Object, stated: _Stated) -> Iterator[str]:
    for name, enforced in item.get("maxLimitRequestRatio", {}).items() if item["type"] != _CLAIM else ():
        rule = f"{name} max limit to request ratio per {item['type']} is {enforced}"
        request, limit = (
            parse_quantity(stated.get(side, {}).get(name, "0")) for side in ("requests", "limits")
        )
        if not request or not limit:
            side = "limit" if request else "request"
            yield f"{rule}, but no {side} is specified or {side} is 0"
        elif limit / request > parse_quantity(enforced):
            yield f"{rule}, but provided ratio is {float(limit / request):f}"
