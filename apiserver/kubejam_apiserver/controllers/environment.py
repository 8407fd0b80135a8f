"""What controllers share, and what they all do."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from kubejam_apiserver.auth.tokens import Tokens
from kubejam_apiserver.controllers.actions import create, ignoring
from kubejam_apiserver.controllers.informer import Informer, S
from kubejam_apiserver.controllers.queue import K, WorkQueue
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.objects import Object, timestamp


class Environment:
    def __init__(
        self, registry: Registry, clock: Clock, settings: ServerSettings, root_ca: str, tokens: Tokens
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
            self._informers[name, summary] = Informer(await self.registry.named(name), summary)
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

    async def record_event(self, about: Object, source: str, kind: str, reason: str, message: str) -> None:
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
            await create(await self.registry.named("events"), meta.get("namespace", "default"), event)


class Controller(ABC):
    def __init__(self, env: Environment) -> None:
        self.env = env

    @abstractmethod
    async def start(self) -> None:
        """Subscribe to what it needs, and return."""
