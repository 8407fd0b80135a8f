"""RuntimeClass and DefaultIngressClass, which complete a new object from the class that it belongs to."""

from kubejam_apiserver import status
from kubejam_apiserver.admission.default_class import find_default_class
from kubejam_apiserver.causes import show
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import Object, dig

_INGRESS_CLASSES = "ingressclasses.networking.k8s.io"
_DEFAULT_INGRESS_CLASS = "ingressclass.kubernetes.io/is-default-class"
_OLD_INGRESS_CLASS = "kubernetes.io/ingress.class"


class RuntimeClassAdmission(Plugin):
    OPERATIONS = ("CREATE",)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        spec = attributes.obj["spec"]
        runtime = self._runtime_class(attributes)
        if overhead := dig(runtime, "overhead", "podFixed"):
            spec.setdefault("overhead", overhead)
            _check_overhead(attributes, runtime)
        for key, value in (dig(runtime, "scheduling", "nodeSelector") or {}).items():
            if (own := spec.setdefault("nodeSelector", {}).setdefault(key, value)) != value:
                why = (
                    f"conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; "
                    f"pod.spec.nodeSelector[{key}] = {own}"
                )
                raise status.forbidden(attributes.resource, attributes.shown_name, why)
        for toleration in dig(runtime, "scheduling", "tolerations") or ():
            if toleration not in spec.setdefault("tolerations", []):
                spec["tolerations"].append(toleration)

    async def validate(self, attributes: Attributes) -> None:
        _check_overhead(attributes, self._runtime_class(attributes))

    def _runtime_class(self, attributes: Attributes) -> Object | None:
        if (name := attributes.obj["spec"].get("runtimeClassName")) is None:
            return None
        if (record := self._registry.peek("runtimeclasses.node.k8s.io", "", name)) is None:
            why = f"pod rejected: RuntimeClass {show(name)} not found"
            raise status.forbidden(attributes.resource, attributes.shown_name, why)
        return record.decode()


def _check_overhead(attributes: Attributes, runtime: Object | None) -> None:
    own, defined = (
        {name: parse_quantity(amount) for name, amount in (overhead or {}).items()}
        for overhead in (attributes.obj["spec"].get("overhead"), dig(runtime, "overhead", "podFixed"))
    )
    if own != defined:
        why = "Pod's Overhead doesn't match RuntimeClass's defined Overhead"
        if not defined:
            why = "Pod Overhead set without corresponding RuntimeClass defined Overhead"
        raise status.forbidden(attributes.resource, attributes.shown_name, f"pod rejected: {why}")


class DefaultIngressClass(Plugin):
    OPERATIONS = ("CREATE",)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        ingress = attributes.obj
        if "ingressClassName" in ingress["spec"] or _OLD_INGRESS_CLASS in ingress["metadata"].get(
            "annotations", ()
        ):
            return
        if name := find_default_class(self._registry, _INGRESS_CLASSES, _DEFAULT_INGRESS_CLASS):
            ingress["spec"]["ingressClassName"] = name
