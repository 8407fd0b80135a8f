"""An emulated cluster: a store, the apiservers on it, and the controllers.

With one apiserver, the controllers and the `Cluster` methods use its registry. With several, they
get a backend of their own that takes no connections, so that stopping an apiserver leaves them running.
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec

from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.backend import EmulatedBackend
from kubejam_apiserver.balancer import Balancer
from kubejam_apiserver.controllers.manager import ControllerManager
from kubejam_apiserver.front.backend import CapacityLimit, Undo
from kubejam_apiserver.instance import Instance
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.routes.watch import Watch
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.lag import CacheControl, Lag
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput
from kubejam_base.tasks import Tasks
from kubejam_etcdshim.api import EtcdError
from kubejam_etcdshim.embedded import EmbeddedEtcd, Snapshot
from kubejam_wire.server.exchange import Exchange


class EmulatedCluster:
    """The front's `Emulation`. Where a method takes a backend's number, None stands for all of them."""

    def __init__(
        self,
        settings: ServerSettings,
        clock: Clock,
        identity: Identity,
        store: EmbeddedEtcd,
        make_backend: Callable[[CacheControl], EmulatedBackend],
    ) -> None:
        def make_instance(number: int, own_settings: ServerSettings) -> Instance:
            caches = CacheControl(serves_consistent_lists=settings.consistent_list_from_cache)
            return Instance(number, caches, make_backend, ControllerManager(own_settings, clock, identity))

        self.speed = clock.speed
        self.own = make_instance(0, settings)
        self.instances = [self.own]
        if settings.apiservers > 1:
            bare = replace(settings, controllers=("none",))
            self.instances = [make_instance(number, bare) for number in range(settings.apiservers)]
        self.balancer = Balancer(self.instances, self.own, self)
        self._all = list(dict.fromkeys((self.own, *self.instances)))
        self._settings = settings
        self._clock = clock
        self._store = store
        self._tasks = Tasks()
        self._changing = asyncio.Lock()
        self._running = False
        self._port = 0

    async def start(self, port: int) -> None:
        self._running = True
        self._port = port
        async with self._changing:
            for instance in self._all:
                await self._start(instance)

    async def stop(self) -> None:
        self._running = False
        await self._tasks.aclose()
        for instance in reversed(self._all):
            await instance.stop()

    @property
    def catalog(self) -> Catalog:
        return self.own.backend.registry.catalog

    async def revision(self) -> int:
        return await self.own.backend.registry.revision()

    async def compact(self, revision: int | None = None) -> None:
        revision = await self.own.backend.registry.compact(revision)
        for instance in self.instances:
            instance.backend.registry.forget_history(revision)

    def find_watch(self, exchange: Exchange) -> Watch | None:
        return next(filter(None, (each.backend.watches.find(exchange) for each in self.instances)), None)

    def rbac_report(self, service_account: str) -> msgspec.Struct:
        return self.own.backend.rbac_report(service_account)

    def check_backend(self, backend: int | None) -> None:
        if backend is not None and not 0 <= backend < len(self.instances):
            known = ", ".join(str(each.number) for each in self.instances)
            raise BadInput(f"there is no backend {backend}; the apiservers of this cluster are: {known}")

    def lag(self, backend: int | None, since: int, delay: float | None) -> Undo:
        lag = Lag(since, math.inf if delay is None else delay)
        return self._on_each(backend, lambda instance: instance.caches.add_lag(lag))

    def drain(self, backend: int | None) -> Undo:
        return self._on_each(backend, Instance.drain)

    def limit(self, backend: int | None, limit: CapacityLimit) -> Undo:
        return self._on_each(backend, lambda instance: instance.limit(limit, self._clock))

    def shut_down(self, backend: int | None) -> Undo:
        return self._on_each(backend, self._shut_down)

    async def restart(self, backend: int, downtime: float) -> None:
        """Restart one apiserver, and return once it serves again."""
        self.check_backend(backend)
        start_again = self.shut_down(backend)
        try:
            await asyncio.sleep(downtime)
        finally:
            start_again()
        await asyncio.sleep(0)  # The start gets its place in the lock's queue first.
        async with self._changing:
            pass

    def snapshot(self, revision: int | None = None) -> Snapshot:
        """Return the store's contents at a revision, or now."""
        if self._settings.etcd.servers:
            raise BadInput(
                "only the built-in store can be restored; use etcdctl snapshot on an external etcd"
            )
        try:
            return self._store.snapshot(revision)
        except EtcdError:
            store = self._store.store
            held = f"{max(1, store.compact_revision)} to {store.revision}"
            raise BadInput(f"the store has no revision {revision}; it holds {held}") from None

    async def restore(self, snapshot: Snapshot, bump: int, *, close_connections: bool) -> None:
        """Stop every apiserver, put the snapshot in the store, and start them again."""

        async def swap() -> None:
            async with self._changing:
                for instance in reversed(self._all):
                    await instance.stop(close_connections=close_connections)
                self._store.restore(snapshot, bump)
                for instance in self._all:
                    await self._start(instance)

        await asyncio.shield(self._tasks.spawn(swap()))  # It must not end halfway if its caller leaves.

    def check_rewind(self, revision: int) -> None:
        self.snapshot(revision)

    async def rewind(self, revision: int, bump: int) -> None:
        """The fault closes the connections itself, once its rule has been answered."""
        await self.restore(self.snapshot(revision), bump, close_connections=False)

    def _on_each(self, backend: int | None, act: Callable[[Instance], Undo]) -> Undo:
        undos = [act(instance) for instance in self.instances if backend in (None, instance.number)]

        def undo_all() -> None:
            for undo in undos:
                undo()

        return undo_all

    def _shut_down(self, instance: Instance) -> Undo:
        async def change(up: bool) -> None:
            async with self._changing:
                await (self._start(instance) if up else instance.stop())

        def start_again() -> None:
            instance.outages -= 1
            if self._running:
                self._tasks.spawn(change(up=True))

        instance.outages += 1
        self._tasks.spawn(change(up=False))
        return start_again

    async def _start(self, instance: Instance) -> None:
        if not instance.outages and not instance.running:
            await instance.start(self._port)
            if len(self._all) > 1:
                instance.backend.registry.observe(partial(self._open_everywhere, instance))

    def _open_everywhere(self, source: Instance, collection: Collection) -> None:
        """Controllers, RBAC and admission take a resource to be empty while its storage is not open."""
        name = collection.resource.name
        for other in self._all:
            registry = other.backend.registry
            if (
                other is not source
                and other.running
                and name in registry.catalog
                and not registry.if_open(name)
            ):
                self._tasks.spawn(_open(registry, name))


async def _open(registry: Registry, name: str) -> None:
    if name in registry.catalog:  # Its definition may have gone meanwhile.
        await registry.named(name)
