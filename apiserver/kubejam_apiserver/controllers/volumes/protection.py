"""Removes the protection finalizer from a deleted claim, volume or class once nothing uses it."""

from abc import abstractmethod
from typing import Generic

from kubejam_apiserver.admission.storage import ATTRIBUTE_CLASSES, CLAIMS, PROTECTION_FINALIZERS, VOLUMES
from kubejam_apiserver.controllers.actions import add_finalizer, drop_finalizer
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.informer import Informer, S
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.controllers.volumes.summaries import Claim, Consumer, Storage, Volume, by_claim


class _Protection(Controller, Generic[S]):
    """It also adds the finalizer to an object that lacks it, such as one from an earlier release."""

    @abstractmethod
    def is_in_use(self, summary: S) -> bool: ...

    def protect(self, informer: Informer[S]) -> None:
        self._informer = informer
        self._finalizer = PROTECTION_FINALIZERS[informer.collection.resource.name]
        self.queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        informer.subscribe(lambda key, old, new: self.queue.add(key))

    async def _sync(self, key: Key) -> None:
        if (summary := self._informer.objects.get(key)) is None:
            return
        is_protected = self._finalizer in summary.metadata.finalizers
        if summary.metadata.deletion_timestamp is None:
            if not is_protected:
                await add_finalizer(self._informer.collection, key, self._finalizer)
        elif is_protected and not self.is_in_use(summary):
            await drop_finalizer(self._informer.collection, key, self._finalizer)


class VolumeProtection(_Protection[Volume]):
    async def start(self) -> None:
        self.protect(await self.env.informer(VOLUMES, Volume))

    def is_in_use(self, summary: Volume) -> bool:
        return summary.status.phase == "Bound"


class ClaimProtection(_Protection[Claim]):
    async def start(self) -> None:
        pods = await self.env.informer("pods", Consumer)
        self._users = pods.index(by_claim)
        self.protect(await self.env.informer(CLAIMS, Claim))
        pods.subscribe(self._on_pod)

    def is_in_use(self, summary: Claim) -> bool:
        return bool(self._users[summary.metadata.key])

    def _on_pod(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        for name in old.claims if old and not new else ():
            self.queue.add((key[0], name))


class AttributesClassProtection(_Protection[Summary]):
    async def start(self) -> None:
        claims = await self.env.informer(CLAIMS, Claim)
        volumes = await self.env.informer(VOLUMES, Volume)
        self._users = claims.index(_by_attributes_class), volumes.index(_by_attributes_class)
        self.protect(await self.env.informer(ATTRIBUTE_CLASSES, Summary))
        claims.subscribe(self._on_user)
        volumes.subscribe(self._on_user)

    def is_in_use(self, summary: Summary) -> bool:
        return any(users[summary.metadata.name] for users in self._users)

    def _on_user(self, key: Key, old: Storage | None, new: Storage | None) -> None:
        for name in _by_attributes_class(old) if old else ():
            self.queue.add(("", name))


def _by_attributes_class(user: Storage) -> list[str]:
    return [name] if (name := user.spec.volume_attributes_class_name) else []
