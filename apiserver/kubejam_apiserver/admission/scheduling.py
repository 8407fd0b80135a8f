"""What a real server's default plugins add to new pods and nodes, for the scheduler to read."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.taints import NOT_READY, UNREACHABLE
from kubejam_wire.kube.objects import Object, condition_is_true

_TOLERATED_SECONDS = 300
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_DECIDED_ONCE = ("priority", "preemptionPolicy")


class SchedulingAdmission(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")
    RESOURCES = ("pods", "nodes")

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        resource = attributes.resource
        obj = attributes.obj
        old = attributes.old
        if resource.name == "pods" and not attributes.subresource:
            _tolerate_outages(obj["spec"])
            if old is None:
                await self._set_priority(attributes)
            else:
                for field in old["spec"].keys() & _DECIDED_ONCE:
                    obj["spec"].setdefault(field, old["spec"][field])
        elif resource.name == "nodes" and old is None and not condition_is_true(obj, "Ready"):
            taint = {"key": NOT_READY, "effect": "NoSchedule"}
            if taint not in obj["spec"].setdefault("taints", []):
                obj["spec"]["taints"].append(taint)

    async def _set_priority(self, attributes: Attributes) -> None:
        spec = attributes.obj["spec"]
        name = spec.get("priorityClassName", "")
        chosen: Object = {"value": _SYSTEM_PRIORITIES.get(name, 0)}
        if name and name not in _SYSTEM_PRIORITIES:
            classes = await self._registry.named("priorityclasses.scheduling.k8s.io")
            if (record := await classes.storage.get("", name)) is None:
                why = f"no PriorityClass with name {name} was found"
                raise status.forbidden(attributes.resource, attributes.shown_name, why)
            chosen = record.decode()
        spec["priority"] = chosen["value"]
        spec["preemptionPolicy"] = chosen.get("preemptionPolicy", "PreemptLowerPriority")


def _tolerate_outages(spec: Object) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in (NOT_READY, UNREACHABLE):
        if not any(
            given.get("key", key) == key and given.get("effect", "NoExecute") == "NoExecute"
            for given in tolerations
        ):
            seconds = {"tolerationSeconds": _TOLERATED_SECONDS}
            tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute", **seconds})
