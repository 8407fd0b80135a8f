"""The collections of one server, one for each resource.

Each version of a resource has a storage of its own, which opens when it is first used. A resource that
already holds objects is opened at once, so controllers may assume that an unopened one is empty.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from kubejam_apiserver import status
from kubejam_apiserver.registry.admission import AdmissionChain
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.storage import layout
from kubejam_apiserver.storage.cache import CachedStorage
from kubejam_apiserver.storage.clients import Clients
from kubejam_apiserver.storage.etcd import EtcdStorage, as_status
from kubejam_apiserver.storage.lag import CacheControl
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.webhooks.client import WebhookClient
from kubejam_base.tasks import Tasks
from kubejam_etcdshim import api as etcd
from kubejam_wire.kube.objects import Object


class _Custom(NamedTuple):
    stored: Resource
    served: Sequence[Resource]
    api_versions: Sequence[str]
    since: int


class Registry:
    def __init__(self, clients: Clients, prefix: str, caches: CacheControl, webhooks: WebhookClient) -> None:
        self.catalog = Catalog()
        self.caches = caches
        self.admission = AdmissionChain()
        self.webhooks = webhooks
        self._clients = clients
        self._prefix = prefix
        self._tasks = Tasks()
        self.first_revision = 0
        self._collections: dict[Resource, Collection] = {}
        self._owners: dict[str, Collection] = {}
        self._storages: dict[str, dict[str, EtcdStorage]] = {}
        """The storages, by the name of the stored resource and then by `apiVersion`."""
        self._custom: dict[str, _Custom] = {}
        self._observers: list[Callable[[Collection], None]] = []
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def start(self) -> None:
        fresh = await layout.claim(self._clients.own, self._prefix)
        self.first_revision = await self.revision()
        if not fresh:
            await self.open_populated()

    async def open_populated(self) -> None:
        """Open the storage of each resource that holds objects."""
        for resource in self.catalog:
            if resource.stored_as is None and (await self._peek(resource.name)).total:
                await self.collection(resource)

    async def aclose(self) -> None:
        for name in list(self._storages):
            self._close(name)
        await self._tasks.aclose()
        await self.webhooks.aclose()

    async def revision(self) -> int:
        return (await self._peek("format")).revision

    async def compact(self, revision: int | None) -> int:
        """Expire what is before a revision, or else every resourceVersion so far. Return the revision."""
        client = self._clients.own
        try:
            revision = revision or (await client.txn((), [layout.marker(self._prefix)])).revision
            with suppress(etcd.Compacted):
                await client.compact(revision)
        except etcd.FutureRevision:
            raise status.bad_request(f"cannot compact at {revision}, which is in the future") from None
        except etcd.EtcdError as error:
            raise as_status(error) from None
        self.forget_history(revision)
        return revision

    def forget_history(self, revision: int) -> None:
        for storages in self._storages.values():
            for storage in storages.values():
                storage.forget_history(revision)

    async def named(self, name: str) -> Collection:
        return await self.collection(self.catalog[name])

    async def collection(self, resource: Resource) -> Collection:
        while resource not in self._collections:
            stored = resource.stored_as or resource
            if self._is_defined(stored):
                async with self._opening[stored.name]:
                    await self._open(resource)
            elif successor := self.catalog.find(resource.api_version, resource.plural):
                resource = successor
            else:
                raise status.no_such_route()
        return self._collections[resource]

    async def install(self, stored: Resource, served: list[Resource], api_versions: list[str]) -> None:
        """Serve a custom resource. This replaces its earlier definition, and ends the open watches."""
        found = await self._peek(stored.name)
        was_open = stored.name in self._owners
        self.uninstall(stored.name)
        self._custom[stored.name] = _Custom(stored, served, api_versions, found.revision)
        for resource in served:
            self.catalog.add(resource)
        # An object may have been created while the first read was under way.
        if found.total or (was_open and (await self._peek(stored.name)).total):
            await self.collection(stored)

    def uninstall(self, name: str) -> None:
        if custom := self._custom.pop(name, None):
            for resource in custom.served:
                self.catalog.remove(resource)
            for resource in (custom.stored, *custom.served):
                self._collections.pop(resource, None)
            self._opening.pop(name, None)
            self._close(name)

    async def convert(self, obj: Object, source: Resource, target: Resource) -> Object:
        """Convert an object between two resources that serve the same stored objects."""
        if (versions := source.versions) is None:
            return target.decode(target.from_stored(source.to_stored(source.decode(obj))))
        if versions.webhook is None:
            return versions.relabel(obj, target.api_version)
        from kubejam_apiserver.webhooks.conversion import convert

        return (await convert(self.webhooks, source, [obj], target.api_version))[0]

    def if_open(self, name: str) -> Collection | None:
        return self._owners.get(name)

    def peek(self, resource: str, namespace: str, name: str) -> Record | None:
        """Return an object as the watch cache has it now, without opening its storage or asking etcd."""
        cache = self._cache(resource)
        return None if cache is None else cache.peek(namespace, name)

    def cached(self, resource: str, namespace: str = "") -> list[Record]:
        """Return the objects that the watch cache has now, by name. The empty namespace is all of them."""
        cache = self._cache(resource)
        return [] if cache is None else cache.cached(namespace)

    def opened(self) -> list[Collection]:
        """Return the collections that may hold objects, each at the version that is stored."""
        return list(self._owners.values())

    def observe(self, observer: Callable[[Collection], None]) -> None:
        """Call the observer with each collection that is open now, and with each that opens later."""
        self._observers.append(observer)
        for collection in self.opened():
            observer(collection)

    def _cache(self, resource: str) -> CachedStorage | None:
        owner = self._owners.get(resource)
        return owner.storage if owner is not None and isinstance(owner.storage, CachedStorage) else None

    def _is_defined(self, stored: Resource) -> bool:
        custom = self._custom.get(stored.name)
        return stored.custom is None or (custom is not None and custom.stored is stored)

    async def _peek(self, name: str) -> etcd.RangeResult:
        try:
            return await self._clients.own.range(layout.everything_in(f"{self._prefix}/{name}", limit=1))
        except etcd.EtcdError as error:
            raise as_status(error) from None

    async def _open(self, resource: Resource) -> None:
        stored = resource.stored_as or resource
        name = stored.name
        custom = self._custom.get(name)
        # As upstream, a custom resource opens all its versions at once, even those not served.
        wanted = custom.api_versions if custom else (stored.api_version, resource.api_version)
        fresh = {v: self._new_storage(stored) for v in {*wanted} - self._storages.get(name, {}).keys()}
        try:
            for storage in fresh.values():
                await storage.open(custom.since if custom else self.first_revision)
            if not self._is_defined(stored):
                return
            storages = self._storages[name] = self._storages.get(name, {}) | fresh
            fresh = {}
        finally:
            for storage in fresh.values():
                self._discard(storage)
        for each in {stored, resource} - self._collections.keys():
            storage = storages[each.api_version]
            if each.converted_by_webhook:
                from kubejam_apiserver.registry.converted import ConvertedStorage

                storage = ConvertedStorage(storage, each, self.webhooks, self._tasks)
            self._collections[each] = Collection(each, storage, self.admission)
        if name not in self._owners:
            self._owners[name] = self._collections[stored]
            for observer in self._observers:
                observer(self._owners[name])

    def _new_storage(self, stored: Resource) -> EtcdStorage:
        client = self._clients.take(custom=stored.custom is not None)
        prefix = f"{self._prefix}/{stored.name}/"
        if stored.rules.cached:
            return CachedStorage(client, prefix, stored.rules, self._tasks, self.caches)
        return EtcdStorage(client, prefix, stored.rules)

    def _close(self, name: str) -> None:
        self._owners.pop(name, None)
        for storage in self._storages.pop(name, {}).values():
            self._discard(storage)

    def _discard(self, storage: EtcdStorage) -> None:
        storage.close()
        self._clients.give_back(storage.client)
