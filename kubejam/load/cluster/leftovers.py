"""Finds what runs have left in a cluster, by their label alone."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from kubejam.load.cluster import liveness
from kubejam.load.cluster.discovery import discover, removable
from kubejam.load.cluster.permissions import Place
from kubejam.load.objects.resources import LEASES
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.runs import RUN_LABEL, labelled

_NODE_LEASE_RENEWED_WITHIN = 12
_POLL = 0.5


@dataclass(slots=True)
class Leftovers:
    places: list[Place] = field(default_factory=list)
    """The collections that could be listed, with owners before what they own."""
    forbidden: list[str] = field(default_factory=list)
    runs: dict[str, Counter[Place]] = field(default_factory=dict)


async def find_leftovers(client: Client, run: str | None, namespace: str | None) -> Leftovers:
    resources = [r for r in reversed(removable(await discover(client))) if r.namespaced or not namespace]
    found = Leftovers()

    async def look_into(resource: ApiResource) -> None:
        place = Place(resource, namespace)
        try:
            objects = await labelled(client, resource.path(namespace), run)
        except REQUEST_ERRORS as error:
            if not isinstance(error, ApiError) or error.code not in (403, 405):
                raise CannotRun(f"cannot list {resource.name}: {error}") from error
            found.forbidden.append(resource.name)
        else:
            for obj in objects:
                found.runs.setdefault(obj["metadata"]["labels"][RUN_LABEL], Counter())[place] += 1

    await a_few_at_a_time(resources, look_into)
    found.places = [Place(r, namespace) for r in resources if r.name not in found.forbidden]
    return found


async def live_runs(client: Client, found: Leftovers, namespace: str | None) -> set[str]:
    """Return the runs that renew a Lease. It looks only for a change, so no two clocks are compared."""
    if LEASES.name in found.forbidden:
        return set()

    async def leases() -> set[tuple[str, str, str]]:
        try:
            listed = [obj["metadata"] for obj in await labelled(client, LEASES.path(namespace), None)]
        except REQUEST_ERRORS as error:
            raise CannotRun(f"cannot list leases: {error}") from error
        return {(meta["labels"][RUN_LABEL], meta["name"], meta["resourceVersion"]) for meta in listed}

    before = await leases()
    alive = set[str]()
    waited = 0.0
    longest_wait = {run: _NODE_LEASE_RENEWED_WITHIN for run, _, _ in before}
    longest_wait |= {run: liveness.RENEWED_WITHIN for run, name, _ in before if name == f"kubejam-{run}"}
    while any(waited < seconds for run, seconds in longest_wait.items() if run not in alive):
        await asyncio.sleep(_POLL)
        waited += _POLL
        alive |= {run for run, _, _ in await leases() - before}
    return alive
