"""The requests of a run's set-up. When one of them fails, the run ends."""

from collections.abc import Iterable

from kubejam.load.objects.factory import Factory
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object

REQUEST_TIMEOUT = 30.0


async def create_all(client: Client, factory: Factory, names: Iterable[str]) -> None:
    await a_few_at_a_time(names, lambda name: create(client, factory.path, factory.make(name)))


async def create(client: Client, path: str, obj: Object) -> Object:
    try:
        return await client.post(path, obj)
    except REQUEST_ERRORS as error:
        problem = f"cannot create a {obj['kind']}: {error}"
        if isinstance(error, ApiError) and error.code in (400, 422):
            raise BadInput(f"{problem}; the profile must give one that the server takes") from error
        if "failed quota" in problem:
            raise CannotRun(f"{problem}; give the profile `pod_resources`") from error
        raise CannotRun(problem) from error


async def current_version(client: Client, path: str) -> str:
    """Return the resourceVersion from which a watch sees only what happens from now on."""
    try:
        listing = await client.get(path, {"limit": "1"})
    except REQUEST_ERRORS as error:
        raise CannotRun(f"cannot list {path.rpartition('/')[2]}: {error}") from error
    return str(listing["metadata"]["resourceVersion"])
