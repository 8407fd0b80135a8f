"""Puts webhooks and policies into the admission chain while objects that configure them exist.

Until then their places hold a plugin that takes part in no phase, so they cost a write nothing,
and their code is not imported.
"""

from collections.abc import Callable, Iterator
from functools import partial

from kubejam_apiserver.registry.admission import AccessReview, Plugin
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

_GROUP = "admissionregistration.k8s.io"
HOLD_EXPRESSIONS = [
    f"{plural}.{_GROUP}"
    for plural in (
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
        "validatingadmissionpolicies",
    )
]


class _Slot:
    """One place in the chain. Whenever a configuring object changes, `make` builds a new plugin for it."""

    def __init__(self, registry: Registry, plurals: tuple[str, ...], make: Callable[..., Plugin]) -> None:
        self.plugin = Plugin()
        self._registry = registry
        self._make = make
        self._records: dict[str, dict[str, Record]] = {f"{plural}.{_GROUP}": {} for plural in plurals}
        registry.observe(self._follow)

    def _follow(self, collection: Collection) -> None:
        if (records := self._records.get(collection.resource.name)) is not None:
            collection.storage.follow(partial(self._update, records))

    def _update(self, records: dict[str, Record], event_type: str, record: Record) -> None:
        if event_type == "DELETED":
            del records[record.name]
        else:
            records[record.name] = record
        previous = self.plugin
        self.plugin = (
            self._make(*map(self._objects, self._records)) if all(self._records.values()) else Plugin()
        )
        self._registry.admission.replace(previous, self.plugin)

    def _objects(self, resource: str) -> Iterator[Object]:
        """Decode them when the plugin first reads, with defaults that an earlier release did not store."""
        for _, record in sorted(self._records[resource].items()):
            yield self._registry.catalog[resource].decode(record.decode())


def dynamic_plugins(registry: Registry, review_access: AccessReview) -> list[Plugin]:
    """Return the places of mutating webhooks, validating policies and validating webhooks, in that order."""

    def mutating(configurations: Iterator[Object]) -> Plugin:
        from kubejam_apiserver.admission.dynamic.mutating import MutatingWebhooks

        return MutatingWebhooks(registry, review_access, configurations)

    def policies(definitions: Iterator[Object], bindings: Iterator[Object]) -> Plugin:
        from kubejam_apiserver.admission.dynamic.policies import ValidatingPolicies

        return ValidatingPolicies(registry, review_access, definitions, bindings)

    def validating(configurations: Iterator[Object]) -> Plugin:
        from kubejam_apiserver.admission.dynamic.webhooks import ValidatingWebhooks

        return ValidatingWebhooks(registry, review_access, configurations)

    return [
        _Slot(registry, ("mutatingwebhookconfigurations",), mutating).plugin,
        _Slot(
            registry, ("validatingadmissionpolicies", "validatingadmissionpolicybindings"), policies
        ).plugin,
        _Slot(registry, ("validatingwebhookconfigurations",), validating).plugin,
    ]
