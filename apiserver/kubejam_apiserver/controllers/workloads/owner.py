"""The base class of controllers whose objects own others through a label selector."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Generic

from kubejam_apiserver.controllers import labels
from kubejam_apiserver.controllers.actions import controller_reference, fetch, replace_owners
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.informer import Informer, S
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_wire.kube.objects import Object


class Owner(Controller, Generic[S]):
    """Syncs an owner whenever it changes, or a child that it controls or could adopt does."""

    resource: str
    source: str
    """The component that its Events name."""

    @abstractmethod
    async def reconcile(self, key: Key, obj: Object) -> None:
        """Bring an owner's children closer to its spec, and report its status."""

    def manages(self, obj: Object) -> bool:
        return "deletionTimestamp" not in obj["metadata"]

    def on_owner(self, key: Key, old: Selecting | None, new: Selecting | None) -> None:
        if new is None:
            self._unchecked.pop(key, None)
            self.queue.cancel_timer(key)
            return
        if old is None or old.spec != new.spec:
            children = self.children.controlled_by(new.metadata.uid)
            self._unchecked[key] = {child.metadata.key for child in children}
        self.queue.add(key)

    def on_child(self, key: Key, old: S | None, new: S | None) -> None:
        for child in (old, new):
            if child is not None and (owner := self.owner_of(child)):
                self.queue.add(owner)
        if new is None or (old is not None and old.metadata == new.metadata):
            return
        if owner := self.owner_of(new):
            self._unchecked[owner].add(key)
        elif _adoptable(new):
            for candidate in labels.selecting(self.owners, new.metadata):
                self.queue.add(candidate)

    def on_release(self, owner: Key, child: S) -> None:
        """Called when a child is given up because its labels no longer match."""

    async def follow(self, children: Informer[S]) -> None:
        self.children = children
        self.owners = await self.env.informer(self.resource, Selecting)
        self.queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self.events = self.env.recorder(self.source)
        self._unchecked: dict[Key, set[Key]] = {}
        """For each owner, the children whose labels have yet to be checked against its selector."""
        self.owners.subscribe(self.on_owner)
        children.subscribe(self.on_child)

    def owner_of(self, child: Summary) -> Key | None:
        """Return the key of the object of this controller's kind that controls a child."""
        reference = child.metadata.controller
        if reference is None:
            return None
        key = child.metadata.namespace, reference.name
        owner = self.owners.objects.get(key)
        return key if owner is not None and owner.metadata.uid == reference.uid else None

    async def _sync(self, key: Key) -> None:
        obj = await fetch(self.owners.collection, key)
        summary = self.owners.objects.get(key)
        if obj and summary and summary.metadata.uid == obj["metadata"]["uid"] and self.manages(obj):
            await self._release_and_adopt(summary, obj)
            await self.reconcile(key, obj)

    async def _release_and_adopt(self, owner: Selecting, obj: Object) -> None:
        key = owner.metadata.key
        uid = owner.metadata.uid
        collection = self.children.collection
        unchecked = self._unchecked[key]
        for child_key in list(unchecked):
            child = self.children.objects.get(child_key)
            if child is not None and self.owner_of(child) == key and not owner.selects(child.metadata):
                await replace_owners(collection, child_key, {uid})
                self.on_release(key, child)
            unchecked.discard(child_key)

        for orphan in labels.selected(self.children.index(_adoptable_by_label), owner):
            current = self.children.objects.get(orphan.metadata.key)
            if current is not None and _adoptable(current):
                await replace_owners(collection, orphan.metadata.key, {uid}, controller_reference(obj))


def _adoptable(child: Summary) -> bool:
    return child.metadata.controller is None and child.metadata.deletion_timestamp is None


def _adoptable_by_label(child: Summary) -> list[Hashable]:
    return labels.by_label(child) if _adoptable(child) else []
