"""ResourceQuota, which refuses a write that would exceed a quota, and adds the others to its usage.

It reads only a quota's status, so a quota takes effect once its controller has filled that in. The
controller also takes off what has been deleted, or was never stored.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from kubejam_apiserver import status
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.quotas.amounts import Amounts, add
from kubejam_apiserver.quotas.usage import MEASURED, counted_resource, in_scope, usage_of
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import Object, dig

_MUST_BE_STATED = {
    f"{prefix}{name}": (side, name)
    for prefix, side in (("", "requests"), ("requests.", "requests"), ("limits.", "limits"))
    for name in ("cpu", "memory")
}


class QuotaAdmission(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def validate(self, attributes: Attributes) -> None:
        if not _can_add_usage(attributes):
            return
        charges = []
        for record in self._registry.cached("resourcequotas", attributes.namespace):
            quota = record.decode()
            if increase := _increase(attributes, quota):
                _charge(attributes, increase, quota)
                charges.append((record.name, increase))
        quotas = await self._registry.named("resourcequotas")
        for name, increase in () if attributes.dry_run else charges:
            # This checks again, and starts over if another write has charged the quota meanwhile.
            charge = partial(_charge, attributes, increase)
            await quotas.edit(attributes.namespace, name, charge, Write("kube-apiserver", "status"))


def _can_add_usage(write: Attributes) -> bool:
    if write.old is None:
        return not write.subresource
    if write.resource.name == "pods" and not write.subresource:  # A deadline moves a pod to another scope.
        return ("activeDeadlineSeconds" in write.obj["spec"]) != (
            "activeDeadlineSeconds" in write.old["spec"]
        )
    return write.resource.name in MEASURED and write.subresource in ("", "resize")


def _increase(write: Attributes, quota: Object) -> Amounts:
    """Return what a write adds to the names that a quota limits."""
    resource = write.resource.name
    names = sorted(name for name in quota["status"].get("hard", ()) if counted_resource(name) == resource)
    if not names or not in_scope(quota, resource, write.obj):
        return {}
    title = quota["metadata"]["name"]
    if resource == "pods" and (unstated := "; ".join(_unstated(write.obj["spec"], names))):
        raise _refusal(write, f"failed quota: {title}: must specify {unstated}")
    if not quota["status"].get("used", {}).keys() >= {*names}:
        raise _refusal(write, f"status unknown for quota: {title}, resources: {','.join(names)}")
    change = usage_of(resource, write.obj)
    if write.old is not None and in_scope(quota, resource, write.old):
        add(change, usage_of(resource, write.old), sign=-1)
    return {name: change[name] for name in names if parse_quantity(change.get(name, "0")) > 0}


def _unstated(spec: Object, names: Iterable[str]) -> Iterator[str]:
    """A container that states no amount could use any, so a quota on CPU or memory requires one."""
    if any(spec.get("resources", {}).values()):
        return
    listed = (*spec["containers"], *spec.get("initContainers", ()))
    for name in names:
        if path := _MUST_BE_STATED.get(name):
            lacking = sorted(each["name"] for each in listed if dig(each, "resources", *path) is None)
            yield from [f"{name} for: {','.join(lacking)}"] if lacking else []


def _charge(write: Attributes, increase: Amounts, quota: Object) -> None:
    hard = quota["status"].get("hard", {})
    used = quota["status"].get("used", {})
    total = add(dict(used), increase)
    if over := [
        name for name in increase if name in hard and parse_quantity(total[name]) > parse_quantity(hard[name])
    ]:
        parts = (
            f"{label}: " + ",".join(f"{name}={amounts.get(name, 0)}" for name in over)
            for label, amounts in (("requested", increase), ("used", used), ("limited", hard))
        )
        raise _refusal(write, f"exceeded quota: {quota['metadata']['name']}, {', '.join(parts)}")
    quota["status"]["used"] = total


def _refusal(write: Attributes, why: str) -> status.StatusError:
    return status.forbidden(write.resource, write.name, why)
