"""The watch cache: one etcd watch per resource, shared by every API watch and list.

- It holds the objects as of `revision`, and the changes since `_history_start`. A watch from
  before that gets a 410.
- Watchers and objects are filed by index key, so a change costs only the watchers that it could
  concern, and a narrow list only its own objects.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from itertools import takewhile

from kubejam_apiserver import status
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.storage.etcd import EtcdStorage, continuation_after, relative_key
from kubejam_apiserver.storage.paging import ListOptions, Page
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import IndexKey, Selection, index_keys
from kubejam_apiserver.storage.watching import Change, Sink, Subscription, as_added
from kubejam_etcdshim import api as etcd

HISTORY = 10_000
_CATCH_UP_TIMEOUT = 3.0


class CachedStorage(EtcdStorage):
    def __init__(self, client: etcd.Client, prefix: str, rules: Kind) -> None:
        super().__init__(client, prefix, rules)
        self.revision = 0
        self._objects: dict[str, Record] = {}
        self._keys_by_index: dict[IndexKey, set[str]] = {}
        self._watchers: dict[IndexKey, dict[_Watcher, None]] = {}
        self._history: deque[Change] = deque()
        self._history_start = 0
        self._etcd_watch: etcd.Watch | None = None
        self._advanced = asyncio.Event()

    def __repr__(self) -> str:
        watchers = sum(map(len, self._watchers.values()))
        return f"<WatchCache {len(self._objects)} objects, {watchers} watchers, at {self.revision}>"

    async def open(self, since: int) -> None:
        everything = Selection(self.rules)
        try:
            page = await super().page(everything, ListOptions(since, exact=True))
        except status.StatusError:
            page = await super().page(everything, ListOptions())
        for record in page.records:
            self._file(None, record)
        self.revision = self._history_start = page.revision
        start, end = self._range(everything)
        self._etcd_watch = await self._client.watch(start, end, page.revision + 1, self)

    def close(self) -> None:
        if self._etcd_watch is not None:
            self._etcd_watch.cancel()
        self._end_watches(None)

    async def page(self, selection: Selection, options: ListOptions) -> Page:
        limit = 0 if options.version == 0 else options.limit
        if options.exact or options.continuation or (limit and not selection.narrow):
            return await super().page(selection, options)
        await self._catch_up(options.version)
        records = self._select(selection)
        if 0 < limit < len(records):
            last = continuation_after(records[limit - 1], self.revision)
            return Page(records[:limit], self.revision, last)
        return Page(records, self.revision)

    async def watch(
        self, selection: Selection, sink: Sink, *, version: int | None, initial: bool
    ) -> Subscription:
        if initial or not version:
            await self._catch_up(version)
            version = self.revision
        watcher = _Watcher(self, selection, sink, version)
        if version < self._history_start:
            sink.ended(status.expired(f"too old resource version: {version} ({self._history_start})"))
            return watcher
        self._watchers.setdefault(selection.index, {})[watcher] = None
        if initial:
            sink.backlog(as_added(self._select(selection)))
            sink.caught_up(version)
        elif missed := self._changes_after(version, selection):
            sink.backlog(filter(None, (change.seen_by(selection) for change in missed)))
        return watcher

    def forget(self, watcher: "_Watcher") -> None:
        filed = self._watchers.get(watcher.selection.index)
        if filed is not None:
            filed.pop(watcher, None)
            if not filed:
                del self._watchers[watcher.selection.index]

    def request_progress(self) -> None:
        if self._etcd_watch is not None:
            self._etcd_watch.request_progress()

    # For the etcd watch.

    def on_events(self, events: Sequence[etcd.Event], revision: int) -> None:
        for event in events:
            record = self.record(event.kv)
            previous = self._objects.get(relative_key(record.namespace, record.name))
            self._apply(previous, None if event.deleted else record, record.revision)
        self.revision = max(self.revision, revision)
        self._advanced.set()

    def on_cancel(self, error: etcd.EtcdError) -> None:
        self._end_watches(status.expired(f"the watch cache has lost its etcd watch: {error}"))

    def _apply(self, previous: Record | None, current: Record | None, revision: int) -> None:
        indexes = self._file(previous, current)
        change = Change(revision, previous, current)
        self.revision = revision
        self._history.append(change)
        if len(self._history) > HISTORY:
            self._history_start = self._history.popleft().revision
        for index in indexes:
            for watcher in tuple(self._watchers.get(index, ())):
                if revision > watcher.since and (seen := change.seen_by(watcher.selection)):
                    watcher.sink.event(*seen)

    def _file(self, previous: Record | None, current: Record | None) -> set[IndexKey]:
        """Replace an object, and return the index keys that it had or has."""
        before = set(index_keys(previous, self.rules)) if previous else set()
        after = set(index_keys(current, self.rules)) if current else set()
        record = current or previous
        assert record is not None
        key = relative_key(record.namespace, record.name)
        if current is None:
            del self._objects[key]
        else:
            self._objects[key] = current
        for index in filter(_lists_objects, after - before):
            self._keys_by_index.setdefault(index, set()).add(key)
        for index in filter(_lists_objects, before - after):
            self._keys_by_index[index].remove(key)
            if not self._keys_by_index[index]:
                del self._keys_by_index[index]
        return before | after

    def _select(self, selection: Selection) -> list[Record]:
        if named := self._named(selection):
            records = [named]
        elif _lists_objects(selection.index):
            records = [self._objects[k] for k in sorted(self._keys_by_index.get(selection.index, ()))]
        elif selection.name and selection.namespace:
            records = []
        else:
            records = [self._objects[key] for key in sorted(self._objects)]
        return records if selection.takes_whole_range else [*filter(selection.matches, records)]

    def _named(self, selection: Selection) -> Record | None:
        return self._objects.get(relative_key(selection.namespace, selection.name))

    def _changes_after(self, version: int, selection: Selection) -> Sequence[Change]:
        named = self._named(selection)
        if named is not None and named.revision <= version:  # A kubelet's usual rewatch.
            return ()
        return [*takewhile(lambda change: change.revision > version, reversed(self._history))][::-1]

    async def _catch_up(self, version: int | None) -> None:
        """Wait until the cache is as new as a version, or as etcd is now."""
        wanted = await self._revision() if version is None else version
        if self.revision < wanted or not wanted:
            self.request_progress()
        if self.revision >= wanted:
            return
        try:
            async with asyncio.timeout(_CATCH_UP_TIMEOUT):
                while self.revision < wanted:
                    self._advanced.clear()
                    await self._advanced.wait()
        except TimeoutError:
            self.request_progress()
            if self.revision < wanted:
                raise status.version_too_large(wanted, self.revision) from None

    def _end_watches(self, error: status.StatusError | None) -> None:
        filed, self._watchers = self._watchers, {}
        for watcher in [watcher for watchers in filed.values() for watcher in watchers]:
            watcher.sink.ended(error)


def _lists_objects(index: IndexKey) -> bool:
    """A name is looked up by key, and the empty index is every object."""
    return index[:1] in (("namespace",), ("field",))


class _Watcher:
    __slots__ = ("_cache", "selection", "since", "sink")

    def __init__(self, cache: CachedStorage, selection: Selection, sink: Sink, since: int) -> None:
        self._cache = cache
        self.selection = selection
        self.sink = sink
        self.since = since

    def request_bookmark(self) -> None:
        self._cache.request_progress()
        if self._cache.revision >= self.since:
            self.sink.bookmark(self._cache.revision)

    def cancel(self) -> None:
        self._cache.forget(self)
