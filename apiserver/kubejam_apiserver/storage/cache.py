"""The watch cache: one etcd watch per resource, shared by every API watch and list.

- It holds the objects as of `revision`, and the changes since `_history_start`. A watch from
  before that gets a 410.
- Watchers and objects are filed by index key, so a change costs only the watchers that it could
  concern, and a narrow list only its own objects.
- Where it cannot show that it is as new as a read must be, that read goes to etcd.
- If etcd cannot resume its watch, it lists again. API watches get a 410, and followers the difference.
- Under a `lag` fault it holds changes back from API clients, but never from followers.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import cast

from kubejam_apiserver import status
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.storage.etcd import EtcdStorage, Follower, continuation_after, relative_key
from kubejam_apiserver.storage.lag import CacheControl, HeldEvents
from kubejam_apiserver.storage.paging import ListOptions, Page
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import IndexKey, Selection, fixed_keys, group_keys
from kubejam_apiserver.storage.turns import in_turns, sorted_by_key
from kubejam_apiserver.storage.watching import Change, Sink, Subscription, WatchEvent, as_added
from kubejam_base.tasks import Tasks
from kubejam_etcdshim import api as etcd

log = logging.getLogger(__name__)

HISTORY = 10_000
HISTORY_BYTES = 64 << 20
HISTORY_SECONDS = 300
_KEPT_AT_ANY_AGE = 100
_FUTURE_TIMEOUT = 3.0
_PROGRESS_TIMEOUT = 0.1
_ECHO_TIMEOUT = 1.0
_RELIST_PAUSE = 1.0
_LOST = status.expired("too old resource version: the watch cache has lost its place in etcd")


class CachedStorage(EtcdStorage):
    def __init__(
        self, client: etcd.Client, prefix: str, rules: Kind, tasks: Tasks, control: CacheControl
    ) -> None:
        super().__init__(client, prefix, rules)
        self._control = control
        self._held = HeldEvents(control, self._apply_held)
        self._received = 0
        """The revision that followers have seen. It is ahead of `revision` while the cache lags."""
        self.size = 0
        """The bytes of all its objects."""
        self._tasks = tasks
        self._relisting: asyncio.Task[None] | None = None
        self._followers: list[Follower] = []
        self.revision = 0
        self._objects: dict[str, Record] = {}
        self._groups: dict[IndexKey, dict[str, Record]] = {}
        """The objects of each namespace, and those with each value of the indexed field."""
        self._watchers: dict[IndexKey, dict[_Watcher, None]] = {}
        self._history: deque[Change] = deque()
        self._history_start = self._history_bytes = 0
        self._etcd_watch: etcd.Watch | None = None
        self._advanced = asyncio.Event()
        self._closed = False

    def __repr__(self) -> str:
        watchers = sum(map(len, self._watchers.values()))
        return f"<WatchCache {len(self._objects)} objects, {watchers} watchers, at {self.revision}>"

    @property
    def count(self) -> int:
        return len(self._objects)

    async def open(self, since: int) -> None:
        everything = Selection(self.rules)
        try:
            page = await super().page(everything, ListOptions(since, exact=True))
        except status.StatusError:
            page = await super().page(everything, ListOptions())
        self._start_from(page)

    def close(self) -> None:
        self._closed = True
        if self._relisting is not None:
            self._relisting.cancel()
        if self._etcd_watch is not None:
            self._etcd_watch.cancel()
        self._end_watches(None)
        self._held.release_all()

    def follow(self, follower: Follower) -> None:
        self._followers.append(follower)
        for record in list(self._objects.values()):
            follower("ADDED", record)
        for event in self._held:
            follower(*self._describe(event))

    def peek(self, namespace: str, name: str) -> Record | None:
        return self._objects.get(relative_key(namespace, name))

    def cached(self, namespace: str) -> list[Record]:
        objects = self._groups.get(("namespace", namespace), {}) if namespace else self._objects
        return [objects[key] for key in sorted(objects)]

    def forget_history(self, revision: int) -> None:
        self._history_start = max(self._history_start, revision)

    async def page(self, selection: Selection, options: ListOptions) -> Page:
        limit = 0 if options.version == 0 else options.limit
        if options.exact or options.continuation or (limit and not selection.narrow):
            return await super().page(selection, options)
        consistent_from_etcd = options.version is None and not self._control.serves_consistent_lists
        if consistent_from_etcd or not await self._catch_up(options.version):
            return await super().page(selection, options)
        records, revision, scanned = await self._select(selection)
        if 0 < limit < len(records):
            return Page(
                records[:limit], revision, continuation_after(records[limit - 1], revision), None, scanned
            )
        return Page(records, revision, scanned=scanned)

    async def watch(
        self, selection: Selection, sink: Sink, *, version: int | None, initial: bool
    ) -> Subscription:
        records: list[Record] = []
        if initial or not version:
            if await self._catch_up(version):
                records, version, _ = await self._select(selection) if initial else ([], self.revision, 0)
            elif initial:
                page = await super().page(selection, ListOptions(version))
                records = page.records
                version = page.revision
            else:
                version = await self._revision()
        watcher = _Watcher(self, selection, sink, version)
        if self._closed:  # While the watch was being set up.
            sink.ended(None)
            return watcher
        if version < self._history_start:
            sink.ended(status.expired(f"too old resource version: {version} ({self._history_start})"))
            return watcher
        self._watchers.setdefault(selection.index, {})[watcher] = None
        if initial:
            sink.backlog(as_added(records))
            sink.caught_up(version)
        if version < self.revision and (missed := self._changes_after(version, selection)):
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
        self._received = max(self._received, revision)
        if not self._control.lags:
            self._apply_events(events, revision, self._followers)
            return
        for event in events:
            described = self._describe(event)
            for follower in self._followers:
                follower(*described)
        self._held.add(events, revision)
        self._advanced.set()

    def _apply_held(self, events: Sequence[etcd.Event], revision: int) -> None:
        self._apply_events(events, revision, followers=())

    def _apply_events(
        self, events: Sequence[etcd.Event], revision: int, followers: Sequence[Follower]
    ) -> None:
        for event in events:
            record = self.record(event.kv)
            previous = self._objects.get(relative_key(record.namespace, record.name))
            self._apply(previous, None if event.deleted else record, record.revision, followers)
        self.revision = max(self.revision, revision)
        self._advanced.set()

    def _describe(self, event: etcd.Event) -> WatchEvent:
        if event.deleted and event.previous is not None:
            return "DELETED", self.record(event.previous).at(event.kv.mod_revision)
        return "MODIFIED" if event.previous else "ADDED", self.record(event.kv)

    def on_cancel(self, error: etcd.EtcdError) -> None:
        if not isinstance(error, etcd.Compacted):
            log.warning("the watch cache for %s starts again: %s", self._prefix.decode(), error)
        self._end_watches(_LOST)
        self._relisting = self._tasks.spawn(self._relist())

    async def _relist(self) -> None:
        while True:
            await asyncio.sleep(_RELIST_PAUSE)
            with suppress(status.StatusError):
                page = await super().page(Selection(self.rules), ListOptions())
                break
        self._end_watches(_LOST)
        self._relisting = None
        self._start_from(page)

    def _start_from(self, page: Page) -> None:
        self._held.release_all()
        listed = {relative_key(record.namespace, record.name): record for record in page.records}
        for key in [*(self._objects.keys() - listed.keys()), *listed]:
            previous = self._objects.get(key)
            current = listed.get(key)
            if previous and (current is None or _uid(previous) != _uid(current)):
                self._apply(previous, None, page.revision, self._followers)
                previous = None
            if current and (previous is None or previous.revision != current.revision):
                self._apply(previous, current, page.revision, self._followers)
        self._history.clear()
        self.revision = self._received = self._history_start = page.revision
        self._history_bytes = 0
        keys = self.key_range(Selection(self.rules))
        self._etcd_watch = self.client.watch(*keys, page.revision + 1, self)

    async def _commit(self, record: Record, expected: int, write: etcd.Put | etcd.Delete) -> Record | None:
        """Controllers count on finding their own writes in the cache."""
        stored = await super()._commit(record, expected, write)
        if stored is not None and self._received < stored.revision:
            await self._until(lambda: self._received >= stored.revision, _ECHO_TIMEOUT)
        return stored

    def _apply(
        self, previous: Record | None, current: Record | None, revision: int, followers: Sequence[Follower]
    ) -> None:
        indexes = self._file(previous, current)
        change = Change(revision, previous, current)
        self.revision = revision
        self._remember(change)
        event_type = "DELETED" if current is None else "MODIFIED" if previous else "ADDED"
        record = cast(Record, current or change.departed)
        for follower in followers:
            follower(event_type, record)
        for index in indexes if self._watchers else ():
            for watcher in tuple(self._watchers.get(index, ())):
                if revision <= watcher.since:
                    continue
                if watcher.selection.plain:
                    watcher.sink.event(event_type, record)
                elif seen := change.seen_by(watcher.selection):
                    watcher.sink.event(*seen)

    def _remember(self, change: Change) -> None:
        history = self._history
        stale = change.time - HISTORY_SECONDS
        history.append(change)
        self._history_bytes += _superseded_bytes(change)
        while (
            len(history) > HISTORY
            or self._history_bytes > HISTORY_BYTES
            or (len(history) > _KEPT_AT_ANY_AGE and history[0].time < stale)
        ):
            oldest = history.popleft()
            self._history_bytes -= _superseded_bytes(oldest)
            self.forget_history(oldest.revision)

    def _file(self, previous: Record | None, current: Record | None) -> list[IndexKey]:
        """Replace an object, and return the index keys that it had or has."""
        record = current or previous
        assert record is not None
        key = relative_key(record.namespace, record.name)
        joined = group_keys(current, self.rules) if current else []
        left = (
            [index for index in group_keys(previous, self.rules) if index not in joined] if previous else []
        )
        self.size += len(current.value if current else b"") - len(previous.value if previous else b"")
        if current is None:
            del self._objects[key]
        else:
            self._objects[key] = current
        for index in joined:
            self._groups.setdefault(index, {})[key] = record
        for index in left:
            del self._groups[index][key]
            if not self._groups[index]:
                del self._groups[index]
        return fixed_keys(record) + joined + left

    async def _select(self, selection: Selection) -> tuple[list[Record], int, int]:
        """Return the selected objects as they are now, that revision, and how many objects were looked at."""
        revision = self.revision
        if named := self._named(selection):
            return [named] if selection.matches(named) else [], revision, 1
        if _lists_objects(selection.index):
            records = await sorted_by_key(self._groups.get(selection.index, {}))
        elif selection.name and selection.namespace:
            records = []
        else:
            records = await sorted_by_key(self._objects)
        if selection.takes_whole_range:
            return records, revision, len(records)
        chosen: list[Record] = []
        async for some in in_turns(records):
            chosen += filter(selection.matches, some)
        return chosen, revision, len(records)

    def _named(self, selection: Selection) -> Record | None:
        return self.peek(selection.namespace, selection.name)

    def _changes_after(self, version: int, selection: Selection) -> Sequence[Change]:
        named = self._named(selection)
        if named is not None and named.revision <= version:  # A kubelet's usual rewatch.
            return ()
        return [*takewhile(lambda change: change.revision > version, reversed(self._history))][::-1]

    async def _catch_up(self, version: int | None) -> bool:
        """Return whether the cache is as new as a version, or as etcd is now. This may wait a moment."""
        wanted = max(await self._revision() if version is None else version, self._history_start)
        if self.revision < wanted or not version:
            self.request_progress()
        if self._control.lags:
            if version and self.revision < version:
                await self._reach(version, _FUTURE_TIMEOUT)
                if self.revision < version:
                    raise status.version_too_large(version, self.revision)
        elif self.revision < wanted:
            if version and version > await self._revision():
                await self._reach(version, _FUTURE_TIMEOUT)
            elif self.client.reports_progress:
                await self._reach(wanted, _PROGRESS_TIMEOUT)
        return self.revision >= wanted and self._relisting is None

    async def _reach(self, revision: int, timeout: float) -> None:
        await self._until(lambda: self.revision >= revision, timeout)

    async def _until(self, condition: Callable[[], bool], timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    self._advanced.clear()
                    await self._advanced.wait()

    def _end_watches(self, error: status.StatusError | None) -> None:
        filed = self._watchers
        self._watchers = {}
        for watcher in [watcher for watchers in filed.values() for watcher in watchers]:
            watcher.sink.ended(error)


def _uid(record: Record) -> str:
    return str(record.decode()["metadata"]["uid"])


def _superseded_bytes(change: Change) -> int:
    return len(change.departed.value) if change.departed else 0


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
        if self._cache.revision >= self.since or not self._cache.client.reports_progress:
            self.sink.bookmark(max(self._cache.revision, self.since))

    def cancel(self) -> None:
        self._cache.forget(self)
