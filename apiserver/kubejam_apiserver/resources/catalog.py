"""Every resource that the server has, by group version."""

from collections.abc import Iterator
from functools import cache, partial

from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.kinds.table import rules_for
from kubejam_apiserver.resources.resource import Resource


@cache
def _builtin_resources() -> tuple[Resource, ...]:
    resources = []
    for api_version, entries in builtin.discovery().items():
        group, _, version = api_version.rpartition("/")
        by_name = {entry["name"]: entry for entry in entries}
        for plural, entry in by_name.items():
            if "/" not in plural:
                prefix = f"{plural}/"
                subresources = {
                    name.removeprefix(prefix): sub
                    for name, sub in by_name.items()
                    if name.startswith(prefix)
                }
                shape = partial(builtin.struct, entry["schema"])
                rules = rules_for(group, plural)
                resources.append(Resource(group, version, entry, rules, shape, subresources))
    return tuple(resources)


class Catalog:
    def __init__(self) -> None:
        self.versions: dict[str, dict[str, Resource]] = {}
        """Resources by `apiVersion` and plural, in the order that discovery gives them."""
        self._by_name: dict[str, Resource] = {}
        for resource in _builtin_resources():
            self.add(resource)

    def __iter__(self) -> Iterator[Resource]:
        """Each resource once, at its preferred version."""
        return iter(list(self._by_name.values()))

    def __getitem__(self, name: str) -> Resource:
        return self._by_name[name]

    def add(self, resource: Resource) -> None:
        self.versions.setdefault(resource.api_version, {})[resource.plural] = resource
        self._by_name.setdefault(resource.name, resource)

    def by_kind(self, api_version: str, kind: str) -> Resource | None:
        return next(
            (r for r in self.versions.get(api_version, {}).values() if r.kind == kind), None
        )

    def find(self, api_version: str, plural: str) -> Resource | None:
        return self.versions.get(api_version, {}).get(plural)
