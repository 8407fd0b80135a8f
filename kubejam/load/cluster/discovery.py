"""The server's resources, found by any name that kubectl would take."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches

from msgspec import Struct

from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object, version_path

_EVERY_VERB = ("create", "delete", "get", "list", "patch", "watch")


class Resource(Struct, frozen=True):
    api_version: str
    plural: str
    kind: str
    namespaced: bool = True
    verbs: tuple[str, ...] = _EVERY_VERB
    short_names: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str | None = None) -> str:
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{version_path(self.api_version)}{scope}/{self.plural}"

    def answers_to(self, name: str) -> bool:
        noun, _, rest = name.lower().partition(".")
        version = self.api_version.rpartition("/")[2]
        qualifiers = ("", self.group, f"{version}.{self.group}".rstrip("."))
        return noun in (self.plural, self.kind.lower(), *self.short_names) and rest in qualifiers


NAMESPACES = Resource("v1", "namespaces", "Namespace", namespaced=False)
NODES = Resource("v1", "nodes", "Node", namespaced=False)
PODS = Resource("v1", "pods", "Pod")
CONFIGMAPS = Resource("v1", "configmaps", "ConfigMap")
SECRETS = Resource("v1", "secrets", "Secret")
EVENTS = Resource("v1", "events", "Event")
ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease")
JOBS = Resource("batch/v1", "jobs", "Job")
DEFINITIONS = Resource(
    "apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", False
)


async def discover(client: Client) -> list[Resource]:
    """The core group first, and each group's preferred version before its others."""
    try:
        groups = (await client.get("/apis")).get("groups") or ()
        versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
        found = await asyncio.gather(*(_served(client, version) for version in versions))
    except REQUEST_ERRORS as error:
        raise CannotRun(f"cannot discover the server's resources: {error}") from error
    return [resource for resources in found for resource in resources]


async def _served(client: Client, version: str) -> list[Resource]:
    try:
        listing = await client.get(version_path(version))
    except ApiError:
        if version == "v1":
            raise
        return []  # An aggregated server that is down.
    return [
        Resource(
            version,
            r["name"],
            r["kind"],
            r["namespaced"],
            tuple(r["verbs"] or ()),
            tuple(r.get("shortNames") or ()),
        )
        for r in listing.get("resources") or ()
        if "/" not in r["name"]
    ]


def removable(resources: Iterable[Resource]) -> list[Resource]:
    """One version of each resource that can be listed and deleted."""
    first: dict[str, Resource] = {}
    for resource in resources:
        if {"list", "delete"} <= set(resource.verbs):
            first.setdefault(resource.name, resource)
    if EVENTS.name in first:
        first.pop("events.events.k8s.io", None)  # The same objects.
    return list(first.values())


def defined_by(definition: Object) -> list[Resource]:
    with suppress(AttributeError, KeyError, TypeError):
        spec, names = definition["spec"], definition["spec"]["names"]
        if definition["kind"] == DEFINITIONS.kind and definition["metadata"]["name"]:
            served = [
                Resource(
                    f"{spec['group']}/{version['name']}",
                    str(names["plural"]),
                    str(names["kind"]),
                    spec["scope"] == "Namespaced",
                    short_names=tuple(map(str, names.get("shortNames") or ())),
                )
                for version in spec["versions"]
                if version["served"]
            ]
            if served:
                return served
    raise BadInput(
        "definitions: each must be a CustomResourceDefinition with a name, a group, a scope, names "
        "and a served version"
    )


def find(resources: list[Resource], name: str) -> Resource:
    if resource := next((resource for resource in resources if resource.answers_to(name)), None):
        return resource
    close = get_close_matches(name.partition(".")[0], {resource.plural for resource in resources}, n=1)
    known = [resource.name for resource in resources if resource.plural in close]
    hint = f"did you mean {known[0]}?" if known else "a custom one can be given under `definitions`"
    raise BadInput(f'the server has no resource "{name}"; {hint}')
