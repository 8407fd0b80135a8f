"""The reads and writes that controllers make."""

import asyncio
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.selection import Selection
from kubejam_wire.kube.objects import Object

_MANAGER = "kube-controller-manager"


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    """For a failure that means someone else got there first."""
    try:
        yield
    except StatusError as error:
        if error.code not in codes:
            raise


async def fetch(collection: Collection, key: Key) -> Object | None:
    record = await collection.storage.get(*key)
    return None if record is None else collection.load(record)


async def create(collection: Collection, namespace: str, obj: Object) -> Object:
    record = await collection.create(namespace, collection.decode(obj), Write(_MANAGER))
    return collection.load(record)


async def edit(
    collection: Collection, key: Key, change: Callable[[Object], object], subresource: str = ""
) -> None:
    """Change an object, unless it is gone."""
    with ignoring(404):
        await collection.edit(*key, change, Write(_MANAGER, subresource))


async def delete_all(collection: Collection, namespace: str) -> int:
    """Return how many objects are held back, by finalizers or a grace period."""
    page = await collection.storage.page(Selection(collection.resource.rules, namespace), ListOptions())
    left = 0
    for record in page.records:
        with ignoring(404):
            deleted = await collection.delete(
                record.namespace, record.name, Deletion(propagation="Background")
            )
            left += not deleted.gone
        await asyncio.sleep(0)
    return left


async def delete(collection: Collection, summary: Summary, propagation: str = "Background") -> None:
    with ignoring(404, 409):
        deletion = Deletion(propagation=propagation, uid=summary.metadata.uid)
        await collection.delete(*summary.metadata.key, deletion)
    await asyncio.sleep(0)


async def drop_finalizer(collection: Collection, key: Key, finalizer: str) -> None:
    def drop(obj: Object) -> None:
        finalizers = obj["metadata"].get("finalizers", ())
        obj["metadata"]["finalizers"] = [name for name in finalizers if name != finalizer]

    await edit(collection, key, drop)


async def replace_owners(collection: Collection, key: Key, dropped: Container[str], *added: Object) -> None:
    def replace(obj: Object) -> None:
        kept = (owner for owner in obj["metadata"].get("ownerReferences", ()) if owner["uid"] not in dropped)
        obj["metadata"]["ownerReferences"] = [*kept, *added]

    await edit(collection, key, replace)
