"""The base class of controllers, and what a group of running controllers shares."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.controllers.clock import ControllerClock
from kubejam_apiserver.controllers.events import EventRecorder
from kubejam_apiserver.controllers.informer import Informer, S
from kubejam_apiserver.controllers.queue import K, WorkQueue
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.etcd import Follower
from kubejam_apiserver.storage.record import Record
from kubejam_base.tasks import Tasks

CONCURRENT_SYNCS = 5
"""The workers of a queue whose keys are independent, so that one slow webhook does not hold up all."""


class Environment:
    """Owns the informers, queues and tasks of controllers that start and stop together."""

    def __init__(
        self,
        registry: Registry,
        authorizer: Authorizer,
        clock: ControllerClock,
        settings: ServerSettings,
        identity: Identity,
    ) -> None:
        self.registry = registry
        self.authorizer = authorizer
        self.clock = clock
        self.settings = settings
        self.identity = identity
        self.tasks = Tasks()
        self.found_at_start = {collection.resource.name for collection in registry.opened()}
        """The resources that may hold objects from before these controllers started."""
        self._informers: dict[tuple[str, type], Informer[Any]] = {}
        self._queues: list[WorkQueue[Any]] = []
        self._closed = False

    async def informer(self, resource: str, summary: type[S]) -> Informer[S]:
        """Return the informer that all controllers share for this resource and type of summary."""
        collection = await self.registry.named(resource)
        if (resource, summary) not in self._informers:
            informer = self._informers[resource, summary] = Informer(collection, summary)
            self.follow(collection, informer.on_event)
            informer.subscribe(self._forget_deleted)
        return self._informers[resource, summary]

    def follow(self, collection: Collection, follower: Follower) -> None:
        """Call a function with every stored record, and then with every change until the controllers stop."""

        def forward(event_type: str, record: Record) -> None:
            if not self._closed:
                follower(event_type, record)

        collection.storage.follow(forward)

    def queue(self, sync: Callable[[K], Awaitable[None]], workers: int = 1) -> WorkQueue[K]:
        self._queues.append(WorkQueue(sync, self.clock, self.tasks, workers))
        return self._queues[-1]

    def recorder(self, source: str) -> EventRecorder:
        return EventRecorder(self.registry, self.clock, source)

    def follow_clock(self) -> None:
        for queue in self._queues:
            queue.follow_clock()

    def busy_workers(self) -> list[asyncio.Task[None]]:
        return [worker for queue in self._queues for worker in queue.workers if not worker.done()]

    async def aclose(self) -> None:
        self._closed = True
        for queue in self._queues:
            queue.close()
        await self.tasks.aclose()

    def _forget_deleted(self, key: Key, old: Summary | None, new: Summary | None) -> None:
        if old is not None and new is None:
            self.clock.forget(old.metadata.uid)


class Controller(ABC):
    """A controller keeps no state that it cannot rebuild from the stored objects."""

    def __init__(self, env: Environment) -> None:
        self.env = env

    @abstractmethod
    async def start(self) -> None:
        """Subscribe to the changes that concern the controller, and return.

        Open every informer before subscribing to any. If opening one fails, this is called again.
        """
