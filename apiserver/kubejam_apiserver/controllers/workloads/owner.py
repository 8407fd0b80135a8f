"""What the controllers of ReplicaSets, DaemonSets and StatefulSets do alike."""

import zlib
from abc import abstractmethod
from collections.abc import Iterable
from typing import Generic

import msgspec

from kubejam_apiserver import names, selectors
from kubejam_apiserver.controllers.actions import edit, fetch, replace_owners
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.informer import Informer, S
from kubejam_apiserver.controllers.summaries import Key, Pod, Summary
from kubejam_apiserver.controllers.workloads.pods import controller_reference
from kubejam_wire.kube.objects import Object


def template_hash(template: Object, collisions: int = 0) -> str:
    digest = zlib.crc32(msgspec.json.encode([template, collisions], order="sorted"))
    return "".join(names.SUFFIX_ALPHABET[ord(digit) % 27] for digit in str(digest))


class Owner(Controller, Generic[S]):
    """Syncs an object whenever it changes, or one that it controls or could adopt."""

    resource: str
    children: Informer[S]

    @abstractmethod
    async def reconcile(self, key: Key, obj: Object, owned: list[S]) -> Object:
        """Act, and return the status to report."""

    async def follow(self, children: Informer[S]) -> None:
        self.queue = self.env.queue(self._sync)
        self.children = children
        self.owners = await self.env.informer(self.resource, Summary)
        self.owners.subscribe(lambda key, old, new: self.queue.add(key))
        children.subscribe(self._on_child)

    def _on_child(self, key: Key, old: S | None, new: S | None) -> None:
        for child in filter(None, (old, new)):
            owner = child.metadata.controller
            if owner is not None and owner.kind == self.owners.collection.resource.kind:
                self.queue.add((key[0], owner.name))
        if (
            new is not None
            and new.metadata.controller is None
            and (old is None or old.metadata != new.metadata)
        ):
            for candidate in self.owners.in_namespace(key[0]) if new.metadata.labels else ():
                self.queue.add(candidate)

    async def _sync(self, key: Key) -> None:
        obj = await fetch(self.owners.collection, key)
        if obj is None or "deletionTimestamp" in obj["metadata"]:
            return
        await self._claim(obj)
        status = await self.reconcile(key, obj, self.children.controlled_by(obj["metadata"]["uid"]))
        status["observedGeneration"] = obj["metadata"]["generation"]
        if _stated(status) != _stated(obj["status"]):
            await edit(self.owners.collection, key, lambda current: current.update(status=status), "status")

    async def _claim(self, obj: Object) -> None:
        """Adopt what matches the selector and has no controller. Release what no longer matches."""
        meta, wanted = obj["metadata"], selectors.from_label_selector(obj["spec"]["selector"])
        collection = self.children.collection
        for child in self.children.controlled_by(meta["uid"]):
            if not selectors.all_hold(wanted, child.metadata.labels):
                await replace_owners(collection, child.metadata.key, {meta["uid"]})
        for child in [
            c for c in self.children.in_namespace(meta["namespace"]).values() if not c.metadata.controller
        ]:
            if not child.metadata.deletion_timestamp and selectors.all_hold(wanted, child.metadata.labels):
                await replace_owners(collection, child.metadata.key, {meta["uid"]}, controller_reference(obj))


class PodOwner(Owner[Pod]):
    async def start(self) -> None:
        self._ready_since: dict[str, float] = {}
        await self.follow(await self.env.informer("pods", Pod))
        self.children.subscribe(self._time_readiness)

    def available(self, key: Key, obj: Object, pods: Iterable[Pod]) -> list[Pod]:
        """Those that have been ready for `minReadySeconds`. The rest bring a sync when due."""
        found, minimum = [], obj["spec"].get("minReadySeconds", 0)
        for pod in pods:
            if pod.ready and pod.active:
                since = self._ready_since.setdefault(pod.metadata.uid, self.env.clock.now())
                if (left := since + minimum - self.env.clock.now()) > 0:
                    self.queue.add_after(key, left)
                else:
                    found.append(pod)
        return found

    def _time_readiness(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or not new.ready):
            self._ready_since.pop(old.metadata.uid, None)


def _stated(status: Object) -> Object:
    """The API leaves out most zeros."""
    return {key: value for key, value in status.items() if value}
