"""What a run creates once, for all its shards."""

import asyncio
from collections.abc import Awaitable, Callable

from kubejam.load.cluster.requests import create, create_all
from kubejam.load.objects.resources import ACCOUNTS, DEFINITIONS, NAMESPACES
from kubejam.load.plan import Plan
from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object, condition_is_true
from kubejam_wire.kube.runs import RUN_LABEL

_ESTABLISHED_WITHIN = 30.0
_POLL = 0.1


async def check_namespace(client: Client, name: str) -> None:
    try:
        namespace = await client.get(f"{NAMESPACES.path()}/{name}")
    except REQUEST_ERRORS as error:
        if not isinstance(error, ApiError):
            raise CannotRun(str(error)) from error
        if error.code == 404:
            raise BadInput(
                f'there is no namespace "{name}"; create it, or let the run make its own'
            ) from None
    else:
        if "deletionTimestamp" in namespace["metadata"]:
            raise CannotRun(f'the namespace "{name}" is being deleted')


async def set_up(client: Client, plan: Plan, announce: Callable[[], Awaitable[None]]) -> None:
    """Create the namespace and the shared objects. `announce` is called as soon as there is a namespace."""
    if plan.profile.namespace is None:
        await create(client, NAMESPACES.path(), plan.manifest(NAMESPACES))
    await announce()
    for definition in plan.definitions:
        await _define(client, plan, definition)
    if plan.has_pods:  # Without a controller manager there is no default one.
        await create(client, ACCOUNTS.path(plan.namespace), plan.manifest(ACCOUNTS))
    for resource in plan.created_first():
        await create_all(client, plan.factory(resource), plan.shared_names(resource))


async def _define(client: Client, plan: Plan, definition: Object) -> None:
    metadata = definition["metadata"]
    labels = (metadata.get("labels") or {}) | {RUN_LABEL: plan.run}
    await create(client, DEFINITIONS.path(), definition | {"metadata": metadata | {"labels": labels}})
    try:
        async with asyncio.timeout(_ESTABLISHED_WITHIN):
            while not condition_is_true(
                await client.get(f"{DEFINITIONS.path()}/{metadata['name']}"), "Established"
            ):
                await asyncio.sleep(_POLL)
    except (*REQUEST_ERRORS, TimeoutError) as error:
        raise CannotRun(
            f"the definition {metadata['name']} was not established. {error}".strip(". ")
        ) from error
