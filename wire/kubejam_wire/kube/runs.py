"""Tells a real cluster from an emulated one, and deletes what a run has created in it."""

import secrets
from collections.abc import Iterable, Sequence
from itertools import chain
from urllib.parse import quote

import msgspec

from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client, Params
from kubejam_wire.kube.objects import CLOCK_PATH, Object

RUN_LABEL = "kubejam/run"

_NODES = "/api/v1/nodes"
_PODS = "/api/v1/pods"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


def new_run_id() -> str:
    return secrets.token_hex(4)


class ServerInfo(msgspec.Struct, frozen=True):
    """What a server says about itself at /kubejam/v1/clock. The defaults describe any other server."""

    is_kubejam: bool = False
    """It has the control routes. So has a kubejam proxy in front of a real cluster."""
    emulated: bool = False
    """It states that its cluster is emulated. Only then may a command change it without asking."""
    speed: float = 1


async def describe_server(client: Client) -> ServerInfo:
    try:
        answer = await client.get(CLOCK_PATH)
        return ServerInfo(True, answer.get("emulated") is True, Clock(float(answer["speed"])).speed)
    except (KeyError, TypeError, ValueError, BadInput):
        return ServerInfo()
    except REQUEST_ERRORS as error:
        if not isinstance(error, ApiError):
            raise CannotRun(str(error)) from error
        if error.code == 401:
            raise CannotRun("the server refused the kubeconfig's credentials") from error
        return ServerInfo()


async def delete_run(client: Client, run: str, collections: Sequence[str]) -> int:
    """Delete what carries the run's label in collections such as `/api/v1/nodes`, and return the count.

    A collection that fails does not keep the others from being cleaned.
    """
    deleted: set[str] = set()
    nodes: set[str] = set()
    problems: dict[str, str] = {}
    # A create that was in flight when the run stopped can land after the first list.
    for path in chain(collections, collections):
        try:
            objects = await labelled(client, path, run)
            await delete_objects(client, path, objects)
            deleted.update(obj["metadata"]["uid"] for obj in objects)
            if path == _NODES:
                nodes.update(obj["metadata"]["name"] for obj in objects)
                deleted.update(pod["metadata"]["uid"] for pod in await delete_pods_on(client, run, nodes))
            problems.pop(path, None)
        except REQUEST_ERRORS as error:
            problems[path] = f"{path.rpartition('/')[2]} ({error})"
    if problems:
        raise CannotRun(
            f"could not clean up {', '.join(problems.values())}; delete what has the label {RUN_LABEL}={run}"
        )
    return len(deleted)


async def delete_pods_on(client: Client, run: str, nodes: Iterable[str]) -> list[Object]:
    """Delete the pods that are bound to a run's deleted Nodes, whoever owns them, and return them.

    A DaemonSet that tolerates every taint gets a pod on each Node. Nothing ran there, and no kubelet
    is left to confirm a deletion, so the pods get no grace period.
    """
    found: list[Object] = []

    async def delete_from(node: str) -> None:
        # The watch cache has an index by node. A list from etcd would scan every pod of the cluster.
        params = {"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"}
        listed = await metadata_of(client, _PODS, params)
        pods = [pod for pod in listed if pod["metadata"].get("deletionGracePeriodSeconds") != 0]
        await delete_objects(client, _PODS, pods, at_once=True)
        found.extend(pods)

    # A Node that carries the run's label but not its name may be a real one.
    await a_few_at_a_time((node for node in nodes if f"-{run}-" in node), delete_from)
    return found


async def labelled(client: Client, collection: str, run: str | None) -> list[Object]:
    """List the metadata of the objects of one run, or of every run if `run` is None."""
    return await metadata_of(
        client, collection, {"labelSelector": RUN_LABEL if run is None else f"{RUN_LABEL}={run}"}
    )


async def metadata_of(client: Client, collection: str, params: Params) -> list[Object]:
    """List objects without their contents, which may be large or secret."""
    try:
        listing = await client.accepting(_METADATA_ONLY).list(collection, {**params, "limit": "500"})
    except ApiError as error:
        if error.code != 404:  # Its definition has gone.
            raise
        return []
    objects: list[Object] = listing["items"]
    return objects


async def delete_objects(
    client: Client, collection: str, objects: Iterable[Object], *, at_once: bool = False
) -> None:
    """Try to delete every object, and then raise the first refusal if there was one."""
    refusals: list[ApiError] = []

    async def delete_one(obj: Object) -> None:
        try:
            await _delete(client, collection, obj["metadata"], at_once)
        except ApiError as error:
            if error.code not in (404, 409):  # It has gone already, or the name is now someone else's.
                refusals.append(error)

    await a_few_at_a_time(objects, delete_one)
    if refusals:
        raise refusals[0]


def name_with_finalizers(kind: str, obj: Object) -> str:
    meta = obj["metadata"]
    name = f"{meta['namespace']}/{meta['name']}" if meta.get("namespace") else meta["name"]
    return f"{kind} {name}" + "".join(
        f", held by the finalizer {each}" for each in meta.get("finalizers") or ()
    )


async def _delete(client: Client, collection: str, meta: Object, at_once: bool) -> None:
    if meta.get("namespace") and "/namespaces/" not in collection:
        group, _, plural = collection.rpartition("/")
        collection = f"{group}/namespaces/{meta['namespace']}/{plural}"
    options: Object = {"preconditions": {"uid": meta["uid"]}, "propagationPolicy": "Background"}
    # An emulated node is no longer there to confirm that its pod has ended. A Job's pod is real.
    if at_once or (collection.endswith("/pods") and not meta.get("ownerReferences")):
        options["gracePeriodSeconds"] = 0
    elif "deletionTimestamp" in meta:
        return
    await client.delete(f"{collection}/{quote(meta['name'], safe='')}", options)
