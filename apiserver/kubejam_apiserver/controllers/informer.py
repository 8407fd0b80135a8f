"""A resource's objects in summary, kept current by a watch inside the process."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import msgspec

from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.storage.record import Record

S = TypeVar("S", bound=Summary)


class Informer(Generic[S]):
    """Handlers get an object's old and new summary. They run inside a write, so they only queue."""

    def __init__(self, collection: Collection, summary: type[S]) -> None:
        self.collection = collection
        self.objects: dict[Key, S] = {}
        self._decode = msgspec.json.Decoder(summary).decode
        self._handlers: list[Callable[[Key, S | None, S | None], object]] = []
        self._index: dict[tuple[str, str], dict[Key, S]] = {}
        collection.storage.follow(self._on_event)

    def subscribe(self, handler: Callable[[Key, S | None, S | None], object]) -> None:
        self._handlers.append(handler)
        for key, summary in list(self.objects.items()):
            handler(key, None, summary)

    def in_namespace(self, namespace: str) -> Mapping[Key, S]:
        return self._index.get(("namespace", namespace), {})

    def controlled_by(self, uid: str) -> list[S]:
        return list(self._index.get(("controller", uid), {}).values())

    def uncontrolled_in(self, namespace: str) -> list[S]:
        return list(self._index.get(("uncontrolled", namespace), {}).values())

    def _on_event(self, event_type: str, record: Record) -> None:
        key = record.namespace, record.name
        old, new = self.objects.get(key), None
        for entry in _index_entries(old):
            del self._index[entry][key]
            if not self._index[entry]:
                del self._index[entry]
        if event_type == "DELETED":
            del self.objects[key]
        else:
            new = self.objects[key] = self._decode(record.value)
            for entry in _index_entries(new):
                self._index.setdefault(entry, {})[key] = new
        for handler in self._handlers:
            handler(key, old, new)


def _index_entries(summary: Summary | None) -> tuple[tuple[str, str], ...]:
    if summary is None:
        return ()
    namespace, owner = summary.metadata.namespace, summary.metadata.controller
    return ("namespace", namespace), ("controller", owner.uid) if owner else ("uncontrolled", namespace)
