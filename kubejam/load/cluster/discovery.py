"""Asks a server which resources it has."""

import asyncio
from collections.abc import Iterable

from kubejam.load.objects.resources import EVENTS
from kubejam_base.errors import CannotRun
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import version_path


async def discover(client: Client) -> list[ApiResource]:
    """List the core group first, and each group's preferred version before its others."""
    try:
        groups = (await client.get("/apis")).get("groups") or ()
        versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
        found = await asyncio.gather(*(_served(client, version) for version in versions))
    except REQUEST_ERRORS as error:
        raise CannotRun(f"cannot discover the server's resources: {error}") from error
    return [resource for resources in found for resource in resources]


async def _served(client: Client, version: str) -> list[ApiResource]:
    try:
        listing = await client.get(version_path(version))
    except ApiError:
        if version == "v1":
            raise
        return []  # An aggregated server that is down.
    entries = (entry for entry in listing.get("resources") or () if "/" not in entry["name"])
    return [ApiResource.from_discovery(version, entry) for entry in entries]


def removable(resources: Iterable[ApiResource]) -> list[ApiResource]:
    """Return one version of each resource that can be listed and deleted."""
    first: dict[str, ApiResource] = {}
    for resource in resources:
        if {"list", "delete"} <= set(resource.verbs):
            first.setdefault(resource.name, resource)
    if EVENTS.name in first:
        first.pop("events.events.k8s.io", None)  # The same objects.
    return list(first.values())
