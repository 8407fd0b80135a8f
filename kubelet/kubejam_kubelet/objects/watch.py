"""The Watch strategy runs one reflector, and so one HTTP/2 stream, for each object that a pod uses."""

import asyncio
import re

from msgspec.structs import replace

from kubejam_kubelet.objects.manager import Manager, ReadError, Version, not_registered
from kubejam_kubelet.objects.references import Difference, Reference
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.reflector import Reflector, ReflectorContext

_SYNC_WAIT = 1.0
_SWEEP_PERIOD = 60.0
_MAX_IDLE = 300.0  # Five periods of pod sync.


class _Entry:
    __slots__ = ("immutable", "last_read", "reflector", "synced", "version", "waiters")

    def __init__(self, context: ReflectorContext, reference: Reference) -> None:
        name = re.sub(r"([\\,=])", r"\\\1", reference.name)
        self.reflector = Reflector(context, reference.collection_path, f"metadata.name={name}", self)
        self.version: Version | None = None
        self.synced = False
        self.immutable = False
        self.last_read: float | None = None
        self.waiters: asyncio.Event | None = None

    def replace(self, items: list[Object]) -> None:
        self.version = Version.of(items[0]) if items else None
        self.synced = True
        if self.waiters is not None:
            self.waiters.set()
            self.waiters = None

    def apply(self, event_type: str, obj: Object) -> None:
        self.version = None if event_type == "DELETED" else Version.of(obj)


class WatchManager(Manager):
    def __init__(self, context: ReflectorContext, release: Release) -> None:
        super().__init__()
        settings = replace(context.settings, min_watch_timeout=release.object_watch_timeout)
        self._context = replace(context, settings=settings)
        self._clock = context.client.clock
        self._release = release
        self._entries: dict[Reference, _Entry] = {}
        if release.stops_idle_watches:
            context.tasks.spawn(self._stop_idle_watches())

    async def read(self, reference: Reference) -> Version | None:
        """Wait for the first list, but not for the watch. The result may therefore be stale."""
        if (entry := self._entries.get(reference)) is None:
            raise not_registered(reference)
        entry.last_read = self._clock.now()
        if not entry.immutable:
            entry.reflector.start()
        if not entry.synced:
            await self._wait_for_list(entry, reference)
        if self._release.stops_immutable_watches and entry.version and entry.version.immutable:
            entry.immutable = True
            entry.reflector.stop()
        return entry.version

    def _apply(self, difference: Difference, held: frozenset[Reference]) -> None:
        for reference in difference.first_held:
            entry = self._entries[reference] = _Entry(self._context, reference)
            entry.reflector.start()
        for reference in difference.last_released:
            self._entries.pop(reference).reflector.stop()

    async def _wait_for_list(self, entry: _Entry, reference: Reference) -> None:
        entry.waiters = entry.waiters or asyncio.Event()
        try:
            async with asyncio.timeout(self._clock.real(_SYNC_WAIT)):
                await entry.waiters.wait()
        except TimeoutError:
            what = self._release.sync_timeout_message.format(kind=reference.kind)
            raise ReadError(f"{what}: timed out waiting for the condition") from None

    async def _stop_idle_watches(self) -> None:
        while True:
            await self._clock.sleep(_SWEEP_PERIOD)
            now = self._clock.now()
            for entry in self._entries.values():
                idle = entry.last_read is None or now - entry.last_read > _MAX_IDLE
                if idle and entry.synced and not entry.immutable:
                    entry.reflector.stop()
                    entry.synced = False
