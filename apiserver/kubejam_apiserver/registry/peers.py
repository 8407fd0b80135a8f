"""Opens a resource's storage as soon as another server on the same etcd prefix writes to it.

Controllers, RBAC and admission take a resource to be empty while its storage is not open. Only one
of the servers runs the controllers, and it must see what clients send to the others.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage import layout
from kubejam_etcdshim import api as etcd

_RETRY_PAUSE = 1.0


class PeerWrites:
    def __init__(self, registry: Registry, client: etcd.Client, prefix: str) -> None:
        self._registry = registry
        self._client = client
        self._keys = layout.everything_in(prefix)
        self._unopened: set[str] = set()
        self._is_watching = False
        self._changed = asyncio.Event()

    async def follow(self) -> None:
        """Run until cancelled. If etcd ends the watch, look through every resource and watch again."""
        since = self._registry.first_revision
        while True:
            with suppress(StatusError):
                if not since:
                    since = await self._registry.revision()
                    await self._registry.open_populated()
                await self._watch(since)
            since = 0
            await asyncio.sleep(_RETRY_PAUSE)

    def on_events(self, events: Sequence[etcd.Event], revision: int) -> None:
        for event in events:
            name = event.kv.key.removeprefix(self._keys.key).partition(b"/")[0].decode(errors="replace")
            if name in self._registry.catalog and not self._registry.if_open(name):
                self._unopened.add(name)
                self._changed.set()

    def on_cancel(self, error: etcd.EtcdError) -> None:
        self._is_watching = False
        self._changed.set()

    async def _watch(self, since: int) -> None:
        self._is_watching = True
        watch = self._client.watch(self._keys.key, self._keys.end, since + 1, self)
        try:
            while self._is_watching:
                await self._changed.wait()
                self._changed.clear()
                while self._unopened:
                    if (name := self._unopened.pop()) in self._registry.catalog:
                        await self._registry.named(name)
        finally:
            watch.cancel()
