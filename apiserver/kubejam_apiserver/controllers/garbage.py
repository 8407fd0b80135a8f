"""Deletes objects whose owners are gone, and carries out the three modes of deletion.

- Background: the owner goes at once, and its dependents follow.
- Foreground: the owner waits, under a finalizer, until the dependents that block it have gone.
- Orphan: the owner waits until no dependent names it any more.

Only objects that have owners or are being deleted are remembered.
"""

from collections import Counter
from functools import partial

import msgspec

from kubejam_apiserver.controllers.actions import delete, drop_finalizer, edit, replace_owners
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.summaries import Meta, Owner, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.resources.kinds.metadata import FOREGROUND, ORPHAN
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

_summarize = msgspec.json.Decoder(Summary).decode
_UNKNOWN_KIND_RETRY = 30.0


class _Vertex(msgspec.Struct, frozen=True):
    collection: Collection
    meta: Meta


def _waits_under(meta: Meta, finalizer: str) -> bool:
    return meta.deletion_timestamp is not None and finalizer in meta.finalizers


class GarbageCollector(Controller):
    async def start(self) -> None:
        self._vertices: dict[str, _Vertex] = {}
        self._dependents: dict[str, set[str]] = {}
        self._blockers = Counter[str]()
        """For each owner, how many dependents hold up its deletion in the foreground."""
        self._queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self.env.registry.observe(self._follow)

    def _follow(self, collection: Collection) -> None:
        if collection.resource.rules.cached:
            self.env.follow(collection, partial(self._on_event, collection))

    def _on_event(self, collection: Collection, event_type: str, record: Record) -> None:
        meta = _summarize(record.value).metadata
        uid = meta.uid
        old = self._vertices.get(uid)
        gone = event_type == "DELETED"
        if old is not None:
            if old == _Vertex(collection, meta) and not gone:
                return
            self._forget(old.meta)
        if gone or _waits_under(meta, FOREGROUND):
            for dependent in self._dependents.get(uid, ()):
                self._queue.add(dependent)
        if not gone and (meta.owner_references or meta.deletion_timestamp):
            self._vertices[uid] = _Vertex(collection, meta)
            for owner in meta.owner_references:
                self._dependents.setdefault(owner.uid, set()).add(uid)
            self._blockers.update(_blocked_owners(meta))
            self._queue.add(uid)

    def _forget(self, meta: Meta) -> None:
        del self._vertices[meta.uid]
        for uid in _blocked_owners(meta):
            self._blockers[uid] -= 1
            if not self._blockers[uid]:
                del self._blockers[uid]
        for uid in {owner.uid for owner in meta.owner_references}:
            self._dependents[uid].remove(meta.uid)
            if not self._dependents[uid]:
                del self._dependents[uid]
            if uid in self._vertices and self._vertices[uid].meta.deletion_timestamp:
                self._queue.add(uid)

    def _dependents_of(self, uid: str) -> list[_Vertex]:
        return [self._vertices[dependent] for dependent in self._dependents.get(uid, ())]

    async def _sync(self, uid: str) -> None:
        if (vertex := self._vertices.get(uid)) is None:
            return
        if _waits_under(vertex.meta, ORPHAN):
            for dependent in self._dependents_of(uid):
                await replace_owners(dependent.collection, dependent.meta.key, {uid})
            await drop_finalizer(vertex.collection, vertex.meta.key, ORPHAN)
        elif _waits_under(vertex.meta, FOREGROUND):
            if uid not in self._blockers:
                await drop_finalizer(vertex.collection, vertex.meta.key, FOREGROUND)
        elif vertex.meta.deletion_timestamp is None:
            await self._collect_if_unowned(vertex)

    async def _collect_if_unowned(self, vertex: _Vertex) -> None:
        """Delete an object if all its owners are gone or wait for it. Otherwise forget those that are."""
        meta = vertex.meta
        absent = set()
        waiting = set()
        for reference in meta.owner_references:
            try:
                owner = await self._find(reference, meta.namespace)
            except LookupError:  # The owner may exist, so the dependent stays.
                self._queue.add_after(meta.uid, _UNKNOWN_KIND_RETRY)
                return
            if owner is None:
                absent.add(reference.uid)
            elif _waits_under(owner, FOREGROUND):
                waiting.add(reference.uid)
        if {reference.uid for reference in meta.owner_references} - absent - waiting:
            if absent or waiting:
                await replace_owners(vertex.collection, vertex.meta.key, absent | waiting)
            return
        dependents = self._dependents_of(meta.uid)
        policy = "Foreground" if waiting and dependents else "Background"
        if not waiting or not dependents:
            held = {ORPHAN: "Orphan", FOREGROUND: "Foreground"}
            policy = next((held[name] for name in meta.finalizers if name in held), policy)
        elif any(_waits_under(dependent.meta, FOREGROUND) for dependent in dependents):
            await edit(vertex.collection, meta.key, _unblock_owners)  # A cycle would wait forever.
        await delete(vertex.collection, Summary(meta), policy)

    async def _find(self, reference: Owner, namespace: str) -> Meta | None:
        """Return an owner's metadata, or None if it is gone. Raise LookupError if that cannot be known."""
        registry = self.env.registry
        resource = registry.catalog.by_kind(reference.api_version, reference.kind)
        if resource is None or (resource.namespaced and not namespace):
            raise LookupError(reference.kind)
        storage = (await registry.collection(resource)).storage
        record = await storage.get(namespace if resource.namespaced else "", reference.name)
        meta = None if record is None else _summarize(record.value).metadata
        return meta if meta is not None and meta.uid == reference.uid else None


def _blocked_owners(meta: Meta) -> set[str]:
    return {owner.uid for owner in meta.owner_references if owner.block_owner_deletion}


def _unblock_owners(obj: Object) -> None:
    for owner in obj["metadata"].get("ownerReferences", ()):
        owner["blockOwnerDeletion"] = False
