"""Warns when an object is stored that a real cluster would act on, and kubejam will not."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.settings import ServerSettings
from kubejam_wire.kube.objects import Object, dig

_MOST_NOTED = 100
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_FAIRNESS = "apply API Priority and Fairness unless that is enabled"
_DOES_NOT = {
    "apiservices.apiregistration.k8s.io": "proxy to aggregated API servers",
    "flowschemas.flowcontrol.apiserver.k8s.io": _FAIRNESS,
    "horizontalpodautoscalers.autoscaling": "autoscale",
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io": _FAIRNESS,
}


class Unemulated:
    """Every distinct warning that kubejam itself has given, for a `Cluster` to pass on to its test."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._new: deque[str] = deque()

    def note(self, warnings: Iterable[str]) -> None:
        for text in warnings:
            if text.startswith("kubejam ") and text not in self._seen and len(self._seen) < _MOST_NOTED:
                self._seen.add(text)
                self._new.append(text)

    def take_new(self) -> Iterator[str]:
        """Yield each warning once. Any thread may call this."""
        with suppress(IndexError):
            while True:
                yield self._new.popleft()


class UnemulatedWarnings(Plugin):
    """It runs last, so that it also notes the warnings of other plugins, such as a skipped webhook."""

    def __init__(self, settings: ServerSettings, unemulated: Unemulated) -> None:
        self._settings = settings
        self._unemulated = unemulated

    async def validate(self, attributes: Attributes) -> None:
        if attributes.obj and not attributes.subresource:
            attributes.warnings.extend(f"kubejam does not {what}" for what in self._missing(attributes))
        self._unemulated.note(attributes.warnings)

    def _missing(self, attributes: Attributes) -> list[str]:
        name = attributes.resource.name
        if name == "pods" and attributes.old is None and not self._settings.full_scheduling:
            return _ignored_constraints(attributes.obj["spec"])
        if name not in _DOES_NOT or (_DOES_NOT[name] == _FAIRNESS and self._settings.priority_and_fairness):
            return []
        return [_DOES_NOT[name]]


def _ignored_constraints(spec: Object) -> list[str]:
    """Return the scheduling constraints of a pod that only full scheduling honours."""
    affinity = spec.get("affinity") or {}
    given = [name for name in ("podAffinity", "podAntiAffinity") if dig(affinity, name, _REQUIRED)]
    given += ["topologySpreadConstraints"] if spec.get("topologySpreadConstraints") else []
    return [f"honour {name} unless full scheduling is on" for name in given]
