"""What a real server's default plugins add to new pods and nodes, for the scheduler to read.

These are Priority, DefaultTolerationSeconds and TaintNodesByCondition.
"""

from kubejam_apiserver import status
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.taints import NOT_READY, UNREACHABLE
from kubejam_wire.kube.objects import Object, condition_is_true

PRIORITY_CLASSES = "priorityclasses.scheduling.k8s.io"
USUAL_PREEMPTION = "PreemptLowerPriority"

_TOLERATED_SECONDS = 300
_DECIDED_ONCE = ("priority", "preemptionPolicy")


class SchedulingAdmission(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")
    RESOURCES = ("pods", "nodes", PRIORITY_CLASSES)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        resource = attributes.resource
        obj = attributes.obj
        old = attributes.old
        if resource.name == "pods" and not attributes.subresource:
            _tolerate_outages(obj["spec"])
            if old is None:
                self._set_priority(attributes)
            else:
                for field in old["spec"].keys() & _DECIDED_ONCE:
                    obj["spec"].setdefault(field, old["spec"][field])
        elif resource.name == "nodes" and old is None and not _is_emulated_and_ready(obj):
            taint = {"key": NOT_READY, "effect": "NoSchedule"}
            if taint not in obj["spec"].setdefault("taints", []):
                obj["spec"]["taints"].append(taint)

    async def validate(self, attributes: Attributes) -> None:
        if attributes.resource.name != PRIORITY_CLASSES or not attributes.obj.get("globalDefault"):
            return
        default = self._default_class()
        if default and (attributes.old is None or default["metadata"]["name"] != attributes.name):
            why = f"PriorityClass {default['metadata']['name']} is already marked as default."
            raise status.forbidden(attributes.resource, attributes.name, f"{why} Only one default can exist")

    def _default_class(self) -> Object | None:
        records = self._registry.cached(PRIORITY_CLASSES)
        marked = [record.decode() for record in records if b'"globalDefault":true' in record.value]
        return min(marked, key=lambda each: each["value"], default=None)

    def _set_priority(self, attributes: Attributes) -> None:
        spec = attributes.obj["spec"]
        if name := spec.get("priorityClassName"):
            if (record := self._registry.peek(PRIORITY_CLASSES, "", name)) is None:
                why = f"no PriorityClass with name {name} was found"
                raise status.forbidden(attributes.resource, attributes.shown_name, why)
            chosen = record.decode()
        elif chosen := self._default_class() or {}:
            spec["priorityClassName"] = chosen["metadata"]["name"]
        for field, value, what in (
            ("priority", chosen.get("value", 0), "integer value of priority"),
            (
                "preemptionPolicy",
                chosen.get("preemptionPolicy", USUAL_PREEMPTION),
                "string value of PreemptionPolicy",
            ),
        ):
            if spec.setdefault(field, value) != value:
                why = (
                    f"the {what} ({spec[field]}) must not be provided in pod spec; "
                    f"priority admission controller computed {value} from the given PriorityClass name"
                )
                raise status.forbidden(attributes.resource, attributes.shown_name, why)


def _is_emulated_and_ready(node: Object) -> bool:
    """An emulated node can take pods at once, even where no controller would remove the taint."""
    runtime = node["status"]["nodeInfo"]["containerRuntimeVersion"]
    return condition_is_true(node, "Ready") and runtime.startswith("kubejam://")


def _tolerate_outages(spec: Object) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in (NOT_READY, UNREACHABLE):
        if not any(
            given.get("key", key) == key and given.get("effect", "NoExecute") == "NoExecute"
            for given in tolerations
        ):
            seconds = {"tolerationSeconds": _TOLERATED_SECONDS}
            tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute", **seconds})
