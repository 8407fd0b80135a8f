"""Every collection of one server. A resource's storage opens when it is first used."""

import asyncio
from collections.abc import Awaitable, Callable

from kubejam_apiserver.registry.collection import Admit, Collection
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.storage.cache import CachedStorage
from kubejam_apiserver.storage.etcd import EtcdStorage
from kubejam_etcdshim import api as etcd
from kubejam_wire.kube.objects import Object

DEFAULT_PREFIX = "/kubejam"


class Registry:
    def __init__(self, client: etcd.Client, prefix: str = DEFAULT_PREFIX) -> None:
        self.catalog = Catalog()
        self.admission: list[Admit] = []
        """Run in order on every create and update. Each may change the object, or refuse it."""
        self._client = client
        self._prefix = prefix
        self._first_revision = 0
        self._collections: dict[Resource, Collection] = {}
        self._owners: dict[str, Collection] = {}
        self._custom: dict[str, list[Resource]] = {}
        self._history_starts: dict[str, int] = {}
        self._observers: list[Callable[[Collection], Awaitable[None]]] = []
        self._opening = asyncio.Lock()

    async def start(self) -> None:
        self._first_revision = await self.revision()

    def close(self) -> None:
        for collection in self._owners.values():
            collection.storage.close()

    async def revision(self) -> int:
        return (await self._client.range(etcd.Range(self._prefix.encode()))).revision

    async def named(self, name: str) -> Collection:
        return await self.collection(self.catalog[name])

    async def collection(self, resource: Resource) -> Collection:
        if resource not in self._collections:
            async with self._opening:
                if resource not in self._collections:
                    storage = await self._storage(resource.stored_as or resource)
                    self._collections[resource] = Collection(resource, storage, self._admit)
        return self._collections[resource]

    async def install(self, stored: Resource, served: list[Resource]) -> None:
        """Serve a custom resource, in place of its earlier definition. Open watches end."""
        was_open = stored.name in self._owners
        self.uninstall(stored.name)
        self._custom[stored.name] = served
        self._history_starts[stored.name] = await self.revision()
        for resource in served:
            self.catalog.add(resource)
        if was_open:  # It holds objects, which controllers must go on seeing.
            await self._storage(stored)

    def uninstall(self, name: str) -> None:
        self._history_starts.pop(name, None)
        for resource in self._custom.pop(name, ()):
            self.catalog.remove(resource)
            self._collections.pop(resource, None)
        if owner := self._owners.pop(name, None):
            owner.storage.close()

    def if_open(self, name: str) -> Collection | None:
        return self._owners.get(name)

    def opened(self) -> list[Collection]:
        """The collections that can hold objects, since one that was never opened has none."""
        return list(self._owners.values())

    async def observe(self, observer: Callable[[Collection], Awaitable[None]]) -> None:
        """Call it for each storage that is open, and for each that opens later."""
        self._observers.append(observer)
        for collection in self.opened():
            await observer(collection)

    async def _storage(self, resource: Resource) -> EtcdStorage:
        if resource.name not in self._owners:
            kind = CachedStorage if resource.rules.cached else EtcdStorage
            storage = kind(self._client, f"{self._prefix}/{resource.name}/", resource.rules)
            await storage.open(self._history_starts.get(resource.name, self._first_revision))
            self._owners[resource.name] = Collection(resource, storage, self._admit)
            for observer in self._observers:
                await observer(self._owners[resource.name])
        return self._owners[resource.name].storage

    async def _admit(self, resource: Resource, obj: Object, old: Object | None, write: Write) -> None:
        for admit in self.admission:
            await admit(resource, obj, old, write)
