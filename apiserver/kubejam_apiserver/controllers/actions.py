"""The reads and writes that controllers make."""

import asyncio
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kubejam_apiserver.controllers.summaries import BasePod, Key, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.selection import Selection
from kubejam_apiserver.users import APISERVER
from kubejam_wire.kube.objects import Object

acting_user = ContextVar("acting_user", default=APISERVER)
"""The user that admission sees. A work queue's syncs run as the controller that made the queue."""

SCHEDULER_USER = "system:kube-scheduler"


def _write(subresource: str = "") -> Write:
    user = acting_user.get()
    manager = "kube-scheduler" if user.name == SCHEDULER_USER else "kube-controller-manager"
    return Write(manager, subresource, user=user)


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    """Suppress the API errors that have one of these status codes."""
    try:
        yield
    except StatusError as error:
        if error.code not in codes:
            raise


def key_of(obj: Object) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def reference_to(obj: Object) -> Object:
    """Return an ObjectReference to an object."""
    meta = obj["metadata"]
    identity = {
        field: meta[field] for field in ("namespace", "name", "uid", "resourceVersion") if field in meta
    }
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **identity}


def controller_reference(owner: Object) -> Object:
    """Return the owner reference that marks an object as controlled by this one."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def annotate(obj: Object, annotations: dict[str, str]) -> bool:
    """Set annotations on an object in memory, and say whether that changed any."""
    present = obj["metadata"].setdefault("annotations", {})
    changed = not annotations.items() <= present.items()
    present.update(annotations)
    return changed


async def fetch(collection: Collection, key: Key) -> Object | None:
    """Return the whole object as it is stored now, or None if there is none."""
    record = await collection.storage.get(*key)
    return None if record is None else collection.load(record)


async def create(collection: Collection, namespace: str, obj: Object) -> Object:
    record = await collection.create(namespace, collection.decode(obj), _write())
    return collection.load(record)


async def edit(
    collection: Collection, key: Key, change: Callable[[Object], object], subresource: str = ""
) -> int:
    """Change an object in place, and return its revision, or 0 if it is gone."""
    with ignoring(404):
        return (await collection.edit(*key, change, _write(subresource))).revision
    return 0


async def update_status(collection: Collection, obj: Object, status: Object) -> None:
    """Store a new status for an object that was fetched, unless it has that status already."""

    def replace(current: Object) -> None:
        if current["metadata"]["uid"] == obj["metadata"]["uid"]:
            current["status"] = status

    if _without_zeros(status) != _without_zeros(obj.get("status", {})):
        await edit(collection, key_of(obj), replace, "status")


def _without_zeros(status: Object) -> Object:
    """Drop the empty values, most of which the API does not store."""
    return {field: value for field, value in status.items() if value}


async def delete(
    collection: Collection, summary: Summary, propagation: str = "Background", grace_period: int | None = None
) -> None:
    """Delete an object, unless it is gone or another has taken its name."""
    with ignoring(404, 409):
        deletion = Deletion(grace_period, propagation, summary.metadata.uid, user=acting_user.get())
        await collection.delete(*summary.metadata.key, deletion)
    await asyncio.sleep(0)


async def disrupt(
    pods: Collection, pod: BasePod, reason: str, message: str, *, is_lost: bool = False
) -> None:
    """Delete a pod, and first say why in its DisruptionTarget condition.

    A pod that is lost with its node is marked as failed, and gets no grace period.
    """

    def mark(current: Object) -> None:
        if current["metadata"]["uid"] == pod.metadata.uid:
            set_condition(current["status"], "DisruptionTarget", "True", reason=reason, message=message)
            current["status"] |= {"phase": "Failed"} if is_lost else {}

    if not pod.finished:
        await edit(pods, pod.metadata.key, mark, "status")
    await delete(pods, pod, grace_period=0 if is_lost else None)


async def delete_all(collection: Collection, namespace: str) -> int:
    """Delete every object, and return how many are held back by finalizers or a grace period."""
    page = await collection.storage.page(Selection(collection.resource.rules, namespace), ListOptions())
    left = 0
    for record in page.records:
        with ignoring(404):
            deletion = Deletion(propagation="Background", user=acting_user.get())
            deleted = await collection.delete(record.namespace, record.name, deletion)
            left += not deleted.gone
        await asyncio.sleep(0)
    return left


async def add_finalizer(collection: Collection, key: Key, finalizer: str) -> None:
    def add(obj: Object) -> None:
        meta = obj["metadata"]
        if finalizer not in meta.get("finalizers", ()) and "deletionTimestamp" not in meta:
            meta.setdefault("finalizers", []).append(finalizer)

    await edit(collection, key, add)


async def drop_finalizer(collection: Collection, key: Key, finalizer: str) -> int:
    def drop(obj: Object) -> None:
        finalizers = obj["metadata"].get("finalizers", ())
        obj["metadata"]["finalizers"] = [name for name in finalizers if name != finalizer]

    return await edit(collection, key, drop)


async def replace_owners(collection: Collection, key: Key, dropped: Container[str], *added: Object) -> None:
    """Remove the owner references that have these UIDs, and append others."""

    def replace(obj: Object) -> None:
        kept = (owner for owner in obj["metadata"].get("ownerReferences", ()) if owner["uid"] not in dropped)
        obj["metadata"]["ownerReferences"] = [*kept, *added]

    await edit(collection, key, replace)
