"""A run renews a Lease for as long as it runs, so that `kubejam cleanup` can tell it from a dead one."""

import asyncio
from contextlib import suppress

from kubejam.load.cluster.requests import create
from kubejam.load.objects.resources import LEASES
from kubejam.load.plan import Plan
from kubejam_wire.kube.client import MERGE_PATCH, REQUEST_ERRORS, Client
from kubejam_wire.kube.objects import micro_timestamp

VERBS = "create patch list delete"
RENEWED_WITHIN = 3

_PERIOD = 1.0


async def announce(client: Client, plan: Plan) -> None:
    spec = {
        "holderIdentity": plan.name,
        "leaseDurationSeconds": RENEWED_WITHIN,
        "renewTime": micro_timestamp(),
    }
    await create(client, LEASES.path(plan.namespace), plan.manifest(LEASES, spec=spec))


async def keep_alive(client: Client, plan: Plan) -> None:
    path = f"{LEASES.path(plan.namespace)}/{plan.name}"
    while True:
        await asyncio.sleep(_PERIOD)
        with suppress(*REQUEST_ERRORS):
            await client.patch(path, {"spec": {"renewTime": micro_timestamp()}}, MERGE_PATCH)
