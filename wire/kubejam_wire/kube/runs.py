"""Being a guest on a real cluster: knowing that it is one, and leaving it as it was found."""

import asyncio
import secrets
from collections.abc import Sequence
from itertools import chain

from kubejam_wire.clock import Clock
from kubejam_wire.errors import BadInput, CannotRun
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import CLOCK_PATH, Object

RUN_LABEL = "kubejam/run"

_DELETING_AT_ONCE = 16


def new_run_id() -> str:
    return secrets.token_hex(4)


async def kubejam_clock(client: Client) -> Clock | None:
    """The server's clock if it is kubejam, and None if it is anything else."""
    try:
        return Clock(float((await client.get(CLOCK_PATH))["speed"]))
    except (KeyError, TypeError, ValueError, BadInput):
        return None
    except REQUEST_ERRORS as error:
        if not isinstance(error, ApiError):
            raise CannotRun(str(error)) from error
        if error.code == 401:
            raise CannotRun("the server refused the kubeconfig's credentials") from error
        return None


async def delete_run(client: Client, run: str, collections: Sequence[str]) -> int:
    """Delete what carries the run's label in collections such as `/api/v1/nodes`. Returns how many.

    A collection that fails does not keep the others from being cleaned.
    """
    deleted, problems = set[str](), dict[str, str]()
    # A create that was in flight when the run stopped can land after the first list.
    for path in chain(collections, collections):
        try:
            listing = await client.list(path, {"labelSelector": f"{RUN_LABEL}={run}", "limit": "500"})
            objects = listing["items"]
            for start in range(0, len(objects), _DELETING_AT_ONCE):
                batch = objects[start : start + _DELETING_AT_ONCE]
                await asyncio.gather(*(_delete(client, path, obj) for obj in batch))
                deleted.update(obj["metadata"]["uid"] for obj in batch)
            problems.pop(path, None)
        except REQUEST_ERRORS as error:
            problems[path] = f"{path.rpartition('/')[2]} ({error})"
    if problems:
        raise CannotRun(
            f"could not clean up {', '.join(problems.values())}; delete what has the label {RUN_LABEL}={run}"
        )
    return len(deleted)


async def _delete(client: Client, collection: str, obj: Object) -> None:
    meta = obj["metadata"]
    if "namespace" in meta and "/namespaces/" not in collection:
        group, _, plural = collection.rpartition("/")
        collection = f"{group}/namespaces/{meta['namespace']}/{plural}"
    try:
        await client.delete(f"{collection}/{meta['name']}", {"preconditions": {"uid": meta["uid"]}})
    except ApiError as error:
        if error.code not in (404, 409):  # Gone already, or the name is now someone else's.
            raise
