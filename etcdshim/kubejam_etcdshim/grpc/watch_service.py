"""etcd's Watch service: one stream, any number of watchers, and no task."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby
from operator import attrgetter
from typing import Any

from kubejam_etcdshim.api import Compacted, EtcdError, Event, Watch
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc import messages
from kubejam_etcdshim.grpc.messages import Message
from kubejam_etcdshim.grpc.protocol import Code, GrpcError, frame
from kubejam_wire.server.http2 import Http2Exchange

EVERY_WATCHER = -1

_NO_PUTS = 0
_NO_DELETES = 1
_BATCH_BYTES = 1 << 20
_TOO_SLOW = GrpcError(Code.UNAVAILABLE, "etcdserver: the watch stream fell behind; resume it")


class ServedWatchStream:
    """Events are written during their commit, so a progress report never overtakes one."""

    def __init__(self, etcd: EmbeddedEtcd, exchange: Http2Exchange) -> None:
        self.watchers: dict[int, _Watcher] = {}
        self._etcd = etcd
        self._exchange = exchange
        self._ids = count()
        exchange.when_ended(self._release)

    def handle(self, request: Message) -> None:
        if request.HasField("create"):
            self._create(request.create)
        elif request.HasField("cancel"):
            self.cancel(request.cancel.watch_id)
        elif request.HasField("progress"):
            self._send(EVERY_WATCHER)

    def notify_progress(self) -> None:
        for watch_id, watcher in list(self.watchers.items()):
            if watcher.wants_progress and watcher.start_revision <= self._etcd.watches.delivered:
                self._send(watch_id)

    def cancel(self, watch_id: int, compact_revision: int = 0) -> None:
        if watcher := self.watchers.pop(watch_id, None):
            if watcher.watch is not None:
                watcher.watch.cancel()
            self._send(watch_id, canceled=True, compact_revision=compact_revision)

    def send_events(self, watch_id: int, events: Sequence[Event], with_previous: bool) -> None:
        def encode(batch: Sequence[Event]) -> bytes:
            fields = [messages.event_fields(event, with_previous=with_previous) for event in batch]
            return _response(batch[-1].kv.mod_revision, watch_id, events=fields)

        if events[0].kv.mod_revision == events[-1].kv.mod_revision:
            self._write(encode(events))
        else:  # A replay, which may be long.
            self._exchange.write_lazily(map(encode, _batches(events)))

    def _create(self, request: Message) -> None:
        watch_id = request.watch_id or next(i for i in self._ids if i not in self.watchers)
        if watch_id in self.watchers:
            reason = b"mvcc: duplicate watch ID provided on the WatchStream"
            self._send(EVERY_WATCHER, created=True, canceled=True, cancel_reason=reason)
            return
        self._send(watch_id, created=True)
        watcher = self.watchers[watch_id] = _Watcher(self, watch_id, request)
        watcher.watch = self._etcd.watch(request.key, request.range_end, watcher.start_revision, watcher)
        if self._exchange.ended:
            self._release()

    def _send(self, watch_id: int, **fields: Any) -> None:
        self._write(_response(self._etcd.watches.delivered, watch_id, **fields))

    def _write(self, data: bytes) -> None:
        if self._exchange.backlog > self._exchange.link.limits.max_backlog:
            self._exchange.end_with_trailers(_TOO_SLOW.trailers())
        self._exchange.write(data)

    def _release(self) -> None:
        for watcher in self.watchers.values():
            if watcher.watch is not None:
                watcher.watch.cancel()


class _Watcher:
    def __init__(self, stream: ServedWatchStream, watch_id: int, request: Message) -> None:
        self.watch: Watch | None = None
        self.start_revision = max(0, request.start_revision)
        self.wants_progress = request.progress_notify
        self._stream = stream
        self._id = watch_id
        self._with_previous = request.prev_kv
        self._filters = frozenset(request.filters)

    def on_events(self, events: Sequence[Event], revision: int) -> None:
        if wanted := [e for e in events if (_NO_DELETES if e.deleted else _NO_PUTS) not in self._filters]:
            self._stream.send_events(self._id, wanted, self._with_previous)

    def on_cancel(self, error: EtcdError) -> None:
        self._stream.cancel(self._id, error.compact_revision if isinstance(error, Compacted) else 0)


def _response(revision: int, watch_id: int, **fields: Any) -> bytes:
    return frame(messages.new("WatchResponse", header={"revision": revision}, watch_id=watch_id, **fields))


def _batches(events: Sequence[Event]) -> Iterator[list[Event]]:
    """Group events into batches. No revision is split, since a client resumes after the last it saw."""
    batch: list[Event] = []
    size = 0
    for _, together in groupby(events, attrgetter("kv.mod_revision")):
        if size > _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
        for event in together:
            batch.append(event)
            size += len(event.kv.key) + len((event.previous or event.kv).value) + len(event.kv.value)
    yield batch
