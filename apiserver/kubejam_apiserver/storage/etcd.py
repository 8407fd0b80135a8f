"""One resource's objects in etcd, under `PREFIX/RESOURCE/[NAMESPACE/]NAME`."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Sequence

from kubejam_apiserver import status
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.storage.paging import Continuation, ContinuationExpired, ListOptions, Page
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection
from kubejam_apiserver.storage.turns import SCANNED_PER_TURN
from kubejam_apiserver.storage.watching import Change, Sink, Subscription, WatchEvent, as_added
from kubejam_base import realtime
from kubejam_etcdshim import api as etcd

Follower = Callable[[str, Record], object]

_LEASE_REUSE_SECONDS = 60
_LEASE_REUSE_OBJECTS = 1000


class EtcdStorage:
    """Reads and watches go straight to etcd. A subclass puts the watch cache in front."""

    def __init__(self, client: etcd.Client, prefix: str, rules: Kind) -> None:
        self.client = client
        self._prefix = prefix.encode()
        self.rules = rules
        self._lease = 0
        self._lease_uses = 0
        self._lease_granted = 0.0

    async def open(self, since: int) -> None:
        """Get ready to serve watches, from the revision `since` if that is still possible."""

    def close(self) -> None:
        """End the watches that storage itself holds."""

    def follow(self, follower: Follower) -> None:
        """Call the follower with every object, and then with every change. It must neither wait nor write."""
        raise TypeError("only a watch cache can be followed")

    def forget_history(self, revision: int) -> None:
        """Refuse watches from before a revision."""

    async def get(self, namespace: str, name: str, min_version: int = 0) -> Record | None:
        result = await self._fetch(etcd.Range(self._key(namespace, name)))
        if min_version > result.revision:
            raise status.version_too_large(min_version, result.revision)
        if not result.kvs:
            return None
        return Record(namespace, name, result.kvs[0].value, result.kvs[0].mod_revision)

    async def put(self, record: Record, replacing: int) -> Record | None:
        """Store a record if its key is still at the revision `replacing`, where 0 means absent."""
        key = self._key(record.namespace, record.name)
        lease = await self._shared_lease(ttl) if (ttl := self.rules.time_to_live) else 0
        return await self._commit(record, replacing, etcd.Put(key, record.value, lease))

    async def delete(self, record: Record) -> Record | None:
        """Delete a record unless it has changed, and return it at the revision of its deletion."""
        key = self._key(record.namespace, record.name)
        return await self._commit(record, record.revision, etcd.Delete(key))

    async def page(self, selection: Selection, options: ListOptions) -> Page:
        start, end = self.key_range(selection)
        revision = options.version if options.exact else None
        if options.continuation is not None:
            start = max(start, self._prefix + options.continuation.start.encode())
            revision = max(0, options.continuation.revision)
        try:
            page = await self._read(selection, etcd.Range(start, end, options.limit, revision or 0))
        except etcd.Compacted:
            if options.continuation is not None:
                raise ContinuationExpired(options.continuation.start) from None
            raise status.expired("The resourceVersion for the provided list is too old.") from None
        except etcd.FutureRevision:
            raise status.version_too_large(revision or 0, await self._revision()) from None
        if (options.version or 0) > page.revision:
            raise status.version_too_large(options.version or 0, page.revision)
        return page

    async def watch(
        self, selection: Selection, sink: Sink, *, version: int | None, initial: bool
    ) -> Subscription:
        """Send the changes after `version`. If `initial`, first send a state that is at least that new."""
        if not initial:
            watcher = _DirectWatch(self, selection, sink, version or await self._revision())
            watcher.start()
            return watcher
        page = await self.page(selection, ListOptions(version))
        watcher = _DirectWatch(self, selection, sink, page.revision)
        sink.backlog(as_added(page.records))
        sink.caught_up(page.revision)
        sink.backlog(watcher.start_when_drawn())
        return watcher

    def record(self, kv: etcd.KeyValue) -> Record:
        namespace, _, name = kv.key[len(self._prefix) :].decode().rpartition("/")
        return Record(sys.intern(namespace), name, kv.value, kv.mod_revision)

    async def _fetch(self, request: etcd.Range) -> etcd.RangeResult:
        try:
            return await self.client.range(request)
        except etcd.CallFailed as error:
            raise as_status(error) from None

    async def _revision(self) -> int:
        return (await self._fetch(etcd.Range(self._prefix))).revision

    def _key(self, namespace: str, name: str) -> bytes:
        return self._prefix + relative_key(namespace, name).encode()

    def key_range(self, selection: Selection) -> tuple[bytes, bytes]:
        if selection.name and selection.namespace:
            key = self._key(selection.namespace, selection.name)
            return key, key + b"\0"
        start = self._key(selection.namespace, "")
        return start, etcd.prefix_end(start)

    async def _commit(self, record: Record, expected: int, write: etcd.Put | etcd.Delete) -> Record | None:
        try:
            result = await self.client.txn([etcd.Compare(write.key, "mod_revision", expected)], [write])
        except etcd.EtcdError as error:
            self._lease = 0
            raise as_status(error) from None
        return record.at(result.revision) if result.succeeded else None

    async def _read(self, selection: Selection, request: etcd.Range) -> Page:
        limit = request.limit
        records: list[Record] = []
        size = 0
        while True:
            result = await self._fetch(request)
            revision = request.revision or result.revision
            size += sum(len(kv.value) for kv in result.kvs)
            for position, kv in enumerate(result.kvs, 1):
                if position % SCANNED_PER_TURN == 0:
                    await asyncio.sleep(0)
                if selection.matches(record := self.record(kv)):
                    records.append(record)
                    if len(records) == limit and position < result.total:
                        left = result.total - position if selection.takes_whole_range else None
                        return Page(records, revision, continuation_after(record, revision), left, 0, size)
            if len(result.kvs) == result.total:
                return Page(records, revision, bytes_from_etcd=size)
            following = result.kvs[-1].key + b"\0"
            request = etcd.Range(following, request.end, request.limit * 2, revision)

    async def _shared_lease(self, ttl: float) -> int:
        now = realtime.monotonic()
        spent = self._lease_uses >= _LEASE_REUSE_OBJECTS
        if not self._lease or spent or now - self._lease_granted > _LEASE_REUSE_SECONDS:
            try:
                self._lease = await self.client.grant_lease(ttl + _LEASE_REUSE_SECONDS)
            except etcd.EtcdError as error:
                raise as_status(error) from None
            self._lease_uses = 0
            self._lease_granted = now
        self._lease_uses += 1
        return self._lease


def as_status(error: etcd.EtcdError) -> status.StatusError:
    if isinstance(error, etcd.CallFailed) and error.in_doubt:
        return status.timed_out(f"etcd was lost during the call: {error}")
    if "request is too large" in str(error):
        return status.too_large(str(error))
    return status.StatusError(500, "InternalError", f"Internal error occurred: {error}")


def relative_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def continuation_after(record: Record, revision: int) -> Continuation:
    return Continuation(revision, relative_key(record.namespace, record.name) + "\0")


class _DirectWatch:
    """One API watch on one etcd watch.

    As in kube-apiserver, the etcd watch starts once the initial events are sent, or abandoned.
    """

    def __init__(self, storage: EtcdStorage, selection: Selection, sink: Sink, since: int) -> None:
        self._storage = storage
        self._selection = selection
        self._sink = sink
        self._since = since
        self._watch: etcd.Watch | None = None

    def start(self) -> etcd.Watch:
        if self._watch is None:
            keys = self._storage.key_range(self._selection)
            self._watch = self._storage.client.watch(*keys, self._since + 1, self)
        return self._watch

    def start_when_drawn(self) -> Iterator[WatchEvent]:
        self.start()
        yield from ()

    def request_bookmark(self) -> None:
        if self._watch is not None:
            self._watch.request_progress()

    def cancel(self) -> None:
        self.start().cancel()

    def on_events(self, events: Sequence[etcd.Event], revision: int) -> None:
        record = self._storage.record
        for event in events:
            previous = event.previous and record(event.previous)
            current = None if event.deleted else record(event.kv)
            if seen := Change(event.kv.mod_revision, previous, current).seen_by(self._selection):
                self._sink.event(*seen)
        if not events and revision >= self._since:
            self._sink.bookmark(revision)

    def on_cancel(self, error: etcd.EtcdError) -> None:
        self._sink.ended(status.expired("The resourceVersion for the provided watch is too old."))
