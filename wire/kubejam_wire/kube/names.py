"""Resources as discovery lists them, found by any name that kubectl would take."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Self

from msgspec import Struct

from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object, version_path

_EVERY_VERB = ("create", "delete", "get", "list", "patch", "watch")
_ALMOST_THE_SAME = 0.9


class ApiResource(Struct, frozen=True):
    api_version: str
    plural: str
    kind: str
    namespaced: bool = True
    verbs: tuple[str, ...] = _EVERY_VERB
    short_names: tuple[str, ...] = ()
    singular: str = ""

    @classmethod
    def from_discovery(cls, api_version: str, entry: Object) -> Self:
        """Read one entry of an APIResourceList."""
        return cls(
            api_version,
            entry["name"],
            entry["kind"],
            entry["namespaced"],
            tuple(entry.get("verbs") or ()),
            tuple(entry.get("shortNames") or ()),
            entry.get("singularName") or "",
        )

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def name(self) -> str:
        """The plural with its group, such as `pods` or `jobs.batch`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str | None = None) -> str:
        """Return the path of the collection, in one namespace or in all."""
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{version_path(self.api_version)}{scope}/{self.plural}"

    def nouns(self) -> Iterator[str]:
        return filter(None, (self.plural, self.singular, self.kind.lower(), *self.short_names))

    def answers_to(self, name: str) -> bool:
        """Whether `name` is NOUN, NOUN.GROUP or NOUN.VERSION.GROUP, in upper or lower case."""
        noun, _, rest = name.lower().partition(".")
        version = self.api_version.rpartition("/")[2]
        return noun in self.nouns() and rest.rstrip(".") in (
            "",
            self.group,
            f"{version}.{self.group}".rstrip("."),
        )


def find_resource(resources: Iterable[ApiResource], name: str) -> ApiResource | None:
    """Return the first resource that answers to a name. List the preferred ones first."""
    return next((resource for resource in resources if resource.answers_to(name)), None)


def closest_resource(resources: Iterable[ApiResource], name: str, cutoff: float = 0.6) -> ApiResource | None:
    """Return the resource that a misspelt name most likely means, if any is close enough."""
    by_noun: dict[str, ApiResource] = {}
    for resource in resources:
        for noun in resource.nouns():
            by_noun.setdefault(noun, resource)
    close = get_close_matches(name.lower().partition(".")[0], by_noun, 1, cutoff)
    return by_noun[close[0]] if close else None


def check_resource_filter(resources: Iterable[ApiResource], filters: Mapping[str, Any]) -> None:
    """Check the `resource` patterns of a fault's `match` or of a journal query, such as `!pods/status`."""
    if (given := filters.get("resource")) is not None:
        known = list(resources)
        for pattern in given if isinstance(given, list | tuple) else [given]:
            require_plural(known, str(pattern).lstrip("!").partition("/")[0], has_group="group" in filters)


def require_plural(resources: Iterable[ApiResource], name: str, *, has_group: bool = False) -> None:
    """Refuse a name that no request can carry. Requests name a resource by its plural in lower case.

    An unknown name passes, because its definition may come later, unless it looks like a typing error.
    """
    known = list(resources)
    if any(name in (resource.plural, resource.name) for resource in known):
        return
    found = find_resource(known, name)
    meant = name.lower() if found is None else found.name if "." in name else found.plural
    if meant != name:
        raise BadInput(f'a resource is named by its plural in lower case: "{meant}", not "{name}"')
    if name.isalnum() and not has_group and (close := closest_resource(known, name, _ALMOST_THE_SAME)):
        raise BadInput(
            f'there is no resource "{name}" (did you mean "{close.plural}"?); '
            "for one that is yet to be defined, name its group too"
        )
