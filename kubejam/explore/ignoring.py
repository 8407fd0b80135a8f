"""What an exploration does not look at. It is removed from each object as the object is recorded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from kubejam_wire.kube.objects import Object

LOCKS = frozenset({"leases.coordination.k8s.io", "kopfpeerings.kopf.dev", "clusterkopfpeerings.kopf.dev"})
"""The resources through which controllers elect a leader."""
BACKGROUND = LOCKS | {"events", "events.events.k8s.io"}
"""The resources that change for ever in a healthy cluster."""


@dataclass(frozen=True, kw_only=True)
class Ignore:
    """A field of the objects that match, or without a field the whole objects. `*` matches any text."""

    resource: str = "*"
    name: str = "*"
    field: str | None = None

    def __post_init__(self) -> None:
        if (self.resource, self.name, self.field) == ("*", "*", None):
            raise ValueError("give at least one of the keys resource, name and field")

    def matches(self, resource: str, name: str) -> bool:
        spellings = resource, resource.partition(".")[0]
        return fnmatchcase(name, self.name) and any(fnmatchcase(each, self.resource) for each in spellings)


_ALWAYS = (
    Ignore(field="metadata.managedFields"),
    Ignore(field="metadata.resourceVersion"),
    Ignore(field="metadata.annotations.control-plane.alpha.kubernetes.io/leader"),
    Ignore(field="metadata.annotations.*/touch-dummy"),  # kopf writes it to wake itself up.
    Ignore(field="metadata.annotations.deployment.kubernetes.io/revision"),
    Ignore(resource="nodes", field="status"),
    Ignore(resource="nodes", field="metadata.annotations.kubejam/heartbeat"),
    Ignore(resource="pods", field="spec.nodeName"),
    Ignore(resource="pods", field="status.hostIP*"),
    Ignore(resource="services", field="spec.*odePort"),
)


class Ignored:
    def __init__(self, given: Iterable[str | Ignore]) -> None:
        self._rules = [*_ALWAYS, *(Ignore(field=each) if isinstance(each, str) else each for each in given)]

    def remove_from(self, obj: Object, resource: str, name: str) -> Object | None:
        """Return a copy of the object without its ignored fields, or None if it is ignored as a whole."""
        fields = [rule.field for rule in self._rules if rule.matches(resource, name)]
        if resource in BACKGROUND or None in fields:
            return None
        pattern = "|".join(re.escape(field).replace(r"\*", ".*") for field in filter(None, fields))
        kept: Object = _without(obj, "", re.compile(pattern))
        return {"metadata": {}} | kept


def _without(value: Any, prefix: str, ignored: re.Pattern[str]) -> Any:
    """The items of a list have no part of their own in a path. Whatever is left empty goes too."""
    if isinstance(value, list):
        return [_without(item, prefix, ignored) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        key: _without(item, f"{prefix}{key}.", ignored)
        for key, item in value.items()
        if not ignored.fullmatch(prefix + key)
    }
    return {key: item for key, item in kept.items() if item not in ({}, [], None)}
