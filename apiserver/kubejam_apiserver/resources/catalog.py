"""Lists every resource that the server has, by group version."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.modules import VIEWS, rules_for
from kubejam_apiserver.resources.resource import Resource
from kubejam_wire.kube.objects import Object


@cache
def _builtin_resources() -> tuple[Resource, ...]:
    resources = {
        (api_version, entry["name"]): _builtin_resource(api_version, entry, entries)
        for api_version, entries in builtin.discovery().items()
        for entry in entries
        if "/" not in entry["name"]
    }
    for key, (stored_version, conversion) in VIEWS.items():
        stored = resources[stored_version, key[1]]
        resources[key] = replace(resources[key], stored_as=stored, conversion=conversion)
    return tuple(resources.values())


def _builtin_resource(api_version: str, entry: Object, siblings: list[Object]) -> Resource:
    group, _, version = api_version.rpartition("/")
    prefix = entry["name"] + "/"
    below = {e["name"].removeprefix(prefix): e for e in siblings if e["name"].startswith(prefix)}
    shape = partial(builtin.struct, entry["schema"])
    return Resource(group, version, entry, partial(rules_for, group, entry["name"]), shape, below)


class Catalog:
    def __init__(self) -> None:
        self.versions: dict[str, dict[str, Resource]] = {}
        """Resources by `apiVersion` and plural, in the order that discovery gives them."""
        self._by_name: dict[str, Resource] = {}
        for resource in _builtin_resources():
            self.add(resource)

    def __iter__(self) -> Iterator[Resource]:
        """Yield each resource once, at its first version."""
        return iter(list(self._by_name.values()))

    def __getitem__(self, name: str) -> Resource:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def add(self, resource: Resource) -> None:
        self.versions.setdefault(resource.api_version, {})[resource.plural] = resource
        self._by_name.setdefault(resource.name, resource)

    def remove(self, resource: Resource) -> None:
        del self.versions[resource.api_version][resource.plural]
        if not self.versions[resource.api_version]:
            del self.versions[resource.api_version]
        self._by_name.pop(resource.name, None)

    def by_kind(self, api_version: str, kind: str) -> Resource | None:
        return next((r for r in self.versions.get(api_version, {}).values() if r.kind == kind), None)

    def find(self, api_version: str, plural: str) -> Resource | None:
        return self.versions.get(api_version, {}).get(plural)
