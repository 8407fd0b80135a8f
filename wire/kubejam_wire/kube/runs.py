"""Being a guest on a real cluster: knowing that it is one, and leaving it as it was found."""

import secrets
from collections.abc import Iterable, Sequence
from itertools import chain
from urllib.parse import quote

from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import together
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client, Params
from kubejam_wire.kube.objects import CLOCK_PATH, Object

RUN_LABEL = "kubejam/run"

_DELETING_AT_ONCE = 16
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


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
            objects = await labelled(client, path, run)
            await delete_objects(client, path, objects)
            deleted.update(obj["metadata"]["uid"] for obj in objects)
            problems.pop(path, None)
        except REQUEST_ERRORS as error:
            problems[path] = f"{path.rpartition('/')[2]} ({error})"
    if problems:
        raise CannotRun(
            f"could not clean up {', '.join(problems.values())}; delete what has the label {RUN_LABEL}={run}"
        )
    return len(deleted)


async def labelled(client: Client, collection: str, run: str | None) -> list[Object]:
    """The objects of one run, or of any."""
    return await metadata_of(
        client, collection, {"labelSelector": RUN_LABEL if run is None else f"{RUN_LABEL}={run}"}
    )


async def metadata_of(client: Client, collection: str, params: Params) -> list[Object]:
    """Without the objects' contents, which may be large or secret."""
    try:
        listing = await client.accepting(_METADATA_ONLY).list(collection, {**params, "limit": "500"})
    except ApiError as error:
        if error.code != 404:  # Its definition has gone.
            raise
        return []
    objects: list[Object] = listing["items"]
    return objects


async def delete_objects(client: Client, collection: str, objects: Iterable[Object]) -> None:
    """One that the server refuses to delete does not spare the others."""
    pending, refusals = iter(objects), list[ApiError]()

    async def delete_some() -> None:
        for obj in pending:
            try:
                await _delete(client, collection, obj["metadata"])
            except ApiError as error:
                if error.code not in (404, 409):  # Gone already, or the name is now someone else's.
                    refusals.append(error)

    await together(delete_some() for _ in range(_DELETING_AT_ONCE))
    if refusals:
        raise refusals[0]


def name_with_finalizers(kind: str, obj: Object) -> str:
    meta = obj["metadata"]
    name = f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else meta["name"]
    return f"{kind} {name}" + "".join(
        f", held by the finalizer {each}" for each in meta.get("finalizers") or ()
    )


async def _delete(client: Client, collection: str, meta: Object) -> None:
    if meta.get("namespace") and "/namespaces/" not in collection:
        group, _, plural = collection.rpartition("/")
        collection = f"{group}/namespaces/{meta['namespace']}/{plural}"
    options: Object = {"preconditions": {"uid": meta["uid"]}, "propagationPolicy": "Background"}
    # An emulated node is no longer there to confirm that its pod has ended. A Job's pod is real.
    if collection.endswith("/pods") and not meta.get("ownerReferences"):
        options["gracePeriodSeconds"] = 0
    elif "deletionTimestamp" in meta:
        return
    await client.delete(f"{collection}/{quote(meta['name'], safe='')}", options)
