"""The Cache strategy sends a GET when an entry is empty, stale or failed. It holds no watch."""

import asyncio
from collections.abc import Callable

import msgspec

from kubejam_kubelet.objects.manager import Manager, ReadError, Version, fetch, not_registered
from kubejam_kubelet.objects.references import Difference, Reference
from kubejam_wire.kube.client import Client


class _Entry(msgspec.Struct):
    lock: asyncio.Lock = msgspec.field(default_factory=asyncio.Lock)
    fetched: float | None = None
    version: Version | None = None


class CacheManager(Manager):
    def __init__(self, client: Client, ttl: Callable[[], float], *, invalidate_all: bool) -> None:
        """With `invalidate_all`, registering a pod again empties all its entries, not only new ones."""
        super().__init__()
        self._client = client
        self._ttl = ttl
        self._invalidate_all = invalidate_all
        self._entries: dict[Reference, _Entry] = {}

    async def read(self, reference: Reference) -> Version | None:
        if (entry := self._entries.get(reference)) is None:
            raise not_registered(reference)
        async with entry.lock:
            clock = self._client.clock
            known = entry.version
            if known and entry.fetched is not None and clock.now() < entry.fetched + self._ttl():
                return known
            try:
                version = await fetch(self._client, reference, known and {"resourceVersion": "0"})
            except ReadError:
                if entry.fetched is None:
                    raise
                return known
            if not (version and known and version.resource_version < known.resource_version):
                entry.version = version
                entry.fetched = clock.now()
            return entry.version

    def _apply(self, difference: Difference, held: frozenset[Reference]) -> None:
        for reference in held if self._invalidate_all else difference.added:
            self._entries[reference] = _Entry()
        for reference in difference.last_released:
            del self._entries[reference]
