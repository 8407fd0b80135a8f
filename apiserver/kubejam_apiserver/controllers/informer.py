"""A resource's objects in summary, kept current by a watch inside the process."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.storage.feed import Feed
from kubejam_apiserver.storage.record import Record

S = TypeVar("S", bound=Summary)


class Informer(Generic[S]):
    """Handlers get an object's old and new summary. They run inside a write, so they only queue."""

    def __init__(self, collection: Collection, summary: type[S]) -> None:
        self.collection = collection
        self.objects: dict[Key, S] = {}
        self._decode = msgspec.json.Decoder(summary).decode
        self._handlers: list[Callable[[Key, S | None, S | None], None]] = []
        self._by_controller: dict[str, dict[Key, S]] = {}

    async def start(self) -> None:
        await Feed(self._on_event).start(self.collection.storage)

    def subscribe(self, handler: Callable[[Key, S | None, S | None], None]) -> None:
        self._handlers.append(handler)
        for key, summary in list(self.objects.items()):
            handler(key, None, summary)

    def controlled_by(self, uid: str) -> list[S]:
        return list(self._by_controller.get(uid, {}).values())

    def _on_event(self, event_type: str, record: Record) -> None:
        key = record.namespace, record.name
        old, new = self.objects.get(key), None
        if old is not None and (owner := old.metadata.controller):
            del self._by_controller[owner.uid][key]
            if not self._by_controller[owner.uid]:
                del self._by_controller[owner.uid]
        if event_type == "DELETED":
            del self.objects[key]
        else:
            new = self.objects[key] = self._decode(record.value)
            if owner := new.metadata.controller:
                self._by_controller.setdefault(owner.uid, {})[key] = new
        for handler in self._handlers:
            handler(key, old, new)
