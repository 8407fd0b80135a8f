"""Watches on a store. Events are delivered during the commit, in revision order."""

import logging
from collections import deque
from collections.abc import Sequence
from functools import lru_cache

from kubejam_etcdshim.api import FROM_KEY, Compacted, Event, Watcher, in_range, prefix_end
from kubejam_etcdshim.mvcc import Store

log = logging.getLogger(__name__)


class StoreWatch:
    def __init__(
        self, hub: "WatchHub", key: bytes, end: bytes, start_revision: int, watcher: Watcher
    ) -> None:
        self._hub = hub
        self._key = key
        self._end = end
        self._next_revision = start_revision
        self._watcher: Watcher | None = watcher
        self.bucket = _shared_prefix(key, end)

    def request_progress(self) -> None:
        if self._watcher is not None:
            self._watcher.on_events((), self._hub.delivered)

    def cancel(self) -> None:
        if self._watcher is not None:
            self._watcher = None
            self._hub.remove(self)

    def deliver(self, events: Sequence[Event]) -> None:
        wanted = [
            event
            for event in events
            if event.kv.mod_revision >= self._next_revision and in_range(event.kv.key, self._key, self._end)
        ]
        if wanted and self._watcher is not None:
            revision = wanted[-1].kv.mod_revision
            self._next_revision = revision + 1
            try:
                self._watcher.on_events(wanted, revision)
            except Exception:  # The write has happened, and other watchers must still hear of it.
                log.exception("a watcher of %r failed", self._key)


class WatchHub:
    """Watches are filed under the key prefix that their range lies in, so a write visits few."""

    def __init__(self, store: Store) -> None:
        self.delivered = store.revision
        self._store = store
        self._buckets: dict[bytes, dict[StoreWatch, None]] = {}
        self._commits: deque[Sequence[Event]] = deque()
        store.on_commit = self._publish

    def __len__(self) -> int:
        return sum(map(len, self._buckets.values()))

    def add(self, key: bytes, end: bytes, start_revision: int, watcher: Watcher) -> StoreWatch:
        start_revision = start_revision or self._store.revision + 1
        watch = StoreWatch(self, key, end, start_revision, watcher)
        self._buckets.setdefault(watch.bucket, {})[watch] = None
        try:
            missed = self._store.events_since(start_revision, key, end)
        except Compacted as error:
            watch.cancel()
            watcher.on_cancel(error)
        else:
            watch.deliver(missed)
        return watch

    def remove(self, watch: StoreWatch) -> None:
        bucket = self._buckets[watch.bucket]
        del bucket[watch]
        if not bucket:
            del self._buckets[watch.bucket]

    def _publish(self, events: Sequence[Event]) -> None:
        self._commits.append(events)
        if len(self._commits) > 1:  # A watcher has written, and its commit waits for the current one.
            return
        while self._commits:
            events = self._commits[0]
            prefixes = {prefix for event in events for prefix in _folders(event.kv.key.rpartition(b"/")[0])}
            for watch in [w for prefix in prefixes for w in self._buckets.get(prefix, ())]:
                watch.deliver(events)
            self.delivered = events[0].kv.mod_revision
            self._commits.popleft()


def _prefixes(key: bytes) -> list[bytes]:
    """Return the empty prefix, and each prefix of the key that ends in a slash."""
    prefixes = [b""]
    cut = key.find(b"/")
    while cut >= 0:
        prefixes.append(key[: cut + 1])
        cut = key.find(b"/", cut + 1)
    return prefixes


@lru_cache(maxsize=1024)
def _folders(parent: bytes) -> list[bytes]:
    """Return the prefixes that all the keys directly under a parent share."""
    return _prefixes(parent + b"/")


def _shared_prefix(key: bytes, end: bytes) -> bytes:
    """Return the longest of a key's prefixes that every key in its range has."""
    for prefix in reversed(_prefixes(key)[1:]):
        if not end or (end != FROM_KEY and end <= prefix_end(prefix)):
            return prefix
    return b""
