"""Keeps summaries of a resource's objects current, through a watch inside the process."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar, cast

import msgspec

from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.storage.cache import CachedStorage
from kubejam_apiserver.storage.record import Record

S = TypeVar("S", bound=Summary)

Terms = Callable[[S], Iterable[Hashable]]
"""Returns the terms under which an index files an object."""


class Index(Generic[S]):
    """Finds the objects that are filed under a term, without a scan."""

    def __init__(self, terms: Terms[S]) -> None:
        self._terms = terms
        self._filed: dict[Hashable, dict[Key, S]] = {}

    def __getitem__(self, term: Hashable) -> Mapping[Key, S]:
        """Return a live view. Copy it before you wait or write."""
        return self._filed.get(term, {})

    def groups(self) -> Iterable[Mapping[Key, S]]:
        """Return the objects under each term."""
        return self._filed.values()

    def update(self, key: Key, old: S | None, new: S | None) -> None:
        stale = set(self._terms(old)) if old else set()
        if new is not None:
            for term in self._terms(new):
                stale.discard(term)
                self._filed.setdefault(term, {})[key] = new
        for term in stale:
            del self._filed[term][key]
            if not self._filed[term]:
                del self._filed[term]


class Informer(Generic[S]):
    def __init__(self, collection: Collection, summary: type[S]) -> None:
        self.collection = collection
        self.objects: dict[Key, S] = {}
        self._decode = msgspec.json.Decoder(summary).decode
        self._handlers: list[Callable[[Key, S | None, S | None], object]] = []
        self._indexes: dict[Terms[S], Index[S]] = {}

    def subscribe(self, handler: Callable[[Key, S | None, S | None], object]) -> None:
        """Call a handler with every object now, and then with the old and new summary of each change.

        It runs inside the write that made the change, so it must neither wait nor write.
        """
        self._handlers.append(handler)
        for key, summary in list(self.objects.items()):
            handler(key, None, summary)

    def index(self, terms: Terms[S]) -> Index[S]:
        """Return the index for a function. It is built on first use, and then kept current."""
        if terms not in self._indexes:
            index = self._indexes[terms] = Index(terms)
            for key, summary in self.objects.items():
                index.update(key, None, summary)
        return self._indexes[terms]

    def in_namespace(self, namespace: str) -> Mapping[Key, S]:
        return self.index(_by_namespace)[namespace]

    def controlled_by(self, uid: str) -> list[S]:
        return list(self.index(_by_controller)[uid].values())

    def has_seen(self, revision: int) -> bool:
        """Say whether a write has arrived here. Only a stalled etcd watch makes that take long."""
        return cast(CachedStorage, self.collection.storage).revision >= revision

    def on_event(self, event_type: str, record: Record) -> None:
        key = record.namespace, record.name
        old = self.objects.get(key)
        new = None
        if event_type == "DELETED":
            del self.objects[key]
        else:
            new = self.objects[key] = self._decode(record.value)
        for index in self._indexes.values():
            index.update(key, old, new)
        for handler in self._handlers:
            handler(key, old, new)


def _by_namespace(summary: Summary) -> tuple[str]:
    return (summary.metadata.namespace,)


def _by_controller(summary: Summary) -> tuple[str, ...]:
    owner = summary.metadata.controller
    return (owner.uid,) if owner else ()
