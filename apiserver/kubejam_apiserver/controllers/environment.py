"""What controllers share, and what they all do."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kubejam_apiserver.controllers.informer import Informer, S
from kubejam_apiserver.controllers.queue import K, WorkQueue
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.selection import Selection
from kubejam_apiserver.tokens import Tokens
from kubejam_wire.clock import Clock
from kubejam_wire.kube.objects import Object, timestamp
from kubejam_wire.tasks import Tasks

MANAGER = "kube-controller-manager"


class Environment:
    def __init__(
        self,
        registry: Registry,
        clock: Clock,
        settings: ServerSettings,
        root_ca: str,
        tokens: Tokens,
    ) -> None:
        self.registry = registry
        self.clock = clock
        self.settings = settings
        self.root_ca = root_ca
        self.tokens = tokens
        self.tasks = Tasks()
        self._informers: dict[tuple[str, type], Informer[Any]] = {}
        self._queues: list[WorkQueue[Any]] = []

    async def informer(self, name: str, summary: type[S]) -> Informer[S]:
        if (name, summary) not in self._informers:
            informer = self._informers[name, summary] = Informer(
                await self.registry.named(name), summary
            )
            await informer.start()
        return self._informers[name, summary]

    def queue(self, sync: Callable[[K], Awaitable[None]]) -> WorkQueue[K]:
        self._queues.append(WorkQueue(sync, self.clock, self.tasks))
        return self._queues[-1]

    async def settled(self) -> None:
        """Wait until no controller has work in hand."""
        while workers := [queue.worker for queue in self._queues if queue.worker]:
            await asyncio.wait(workers)

    async def aclose(self) -> None:
        await self.tasks.aclose()
        for queue in self._queues:
            queue.stop_timers()

    async def record_event(
        self, about: Object, source: str, kind: str, reason: str, message: str
    ) -> None:
        meta, now = about["metadata"], timestamp()
        involved = {key: about[key] for key in ("apiVersion", "kind")}
        involved |= {key: meta[key] for key in ("namespace", "name", "uid") if key in meta}
        event = {
            "metadata": {"name": f"{meta['name'][:230]}.{time.time_ns():x}"},
            "involvedObject": involved,
            "source": {"component": source},
            "reportingComponent": source,
            "type": kind,
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        with ignoring(403, 404, 409):
            await create(
                await self.registry.named("events"), meta.get("namespace", "default"), event
            )


class Controller(ABC):
    def __init__(self, env: Environment) -> None:
        self.env = env

    @abstractmethod
    async def start(self) -> None:
        """Subscribe to what it needs, and return."""


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    """For a failure that means someone else got there first."""
    try:
        yield
    except StatusError as error:
        if error.code not in codes:
            raise


async def fetch(collection: Collection, key: tuple[str, str]) -> Object | None:
    record = await collection.storage.get(*key)
    return None if record is None else collection.load(record)


async def create(collection: Collection, namespace: str, obj: Object) -> Object:
    record = await collection.create(namespace, collection.decode(obj), Write(MANAGER))
    return collection.load(record)


async def edit(
    collection: Collection,
    key: tuple[str, str],
    change: Callable[[Object], object],
    subresource: str = "",
) -> None:
    """Change an object, unless it is gone."""
    with ignoring(404):
        await collection.edit(*key, change, Write(MANAGER, subresource))


async def delete_all(collection: Collection, namespace: str) -> int:
    """Return how many objects are held back, by finalizers or a grace period."""
    page = await collection.storage.page(
        Selection(collection.resource.rules, namespace), ListOptions()
    )
    left = 0
    for record in page.records:
        with ignoring(404):
            deleted = await collection.delete(
                record.namespace, record.name, Deletion(propagation="Background")
            )
            left += not deleted.gone
        await asyncio.sleep(0)
    return left
