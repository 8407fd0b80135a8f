"""Warns when an object is stored that a real cluster would act on, and kubejam will not."""

from kubejam_apiserver.registry.admission import Attributes, Plugin

_FAIRNESS = "apply API Priority and Fairness"
_DOES_NOT = {
    "apiservices.apiregistration.k8s.io": "proxy to aggregated API servers",
    "flowschemas.flowcontrol.apiserver.k8s.io": _FAIRNESS,
    "horizontalpodautoscalers.autoscaling": "autoscale",
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io": _FAIRNESS,
}


class UnemulatedWarnings(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")

    async def validate(self, attributes: Attributes) -> None:
        if attributes.subresource:
            return
        resource = attributes.resource
        missing = [_DOES_NOT[resource.name]] if resource.name in _DOES_NOT else []
        attributes.warnings.extend(f"kubejam does not {what}" for what in missing)
