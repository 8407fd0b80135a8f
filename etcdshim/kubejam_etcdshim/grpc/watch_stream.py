"""The client's end of a Watch stream, with the rules of etcd's Go client.

- A stream carries any number of watchers, and etcd confirms them in order.
- It outlives its connection: it is opened again, and each watcher resumes where it was.
- It closes when a confirmed watcher leaves and no other remains. Nothing else closes it.

So a watcher that leaves before etcd has confirmed it leaves its stream open. Where watchers share
a stream, the next one uses it. Where each has its own, that is kubernetes#66312.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kubejam_base.tasks import Tasks
from kubejam_etcdshim.api import Compacted, EtcdError, Rewound, Watcher
from kubejam_etcdshim.grpc import messages
from kubejam_etcdshim.grpc.channel import RECONNECT, Channel
from kubejam_etcdshim.grpc.messages import Message
from kubejam_etcdshim.grpc.protocol import Deframer, GrpcError, frame
from kubejam_wire.client.errors import TransportError
from kubejam_wire.client.stream import Stream

_EVERY_WATCHER = -1


class RemoteWatch:
    def __init__(self, stream: "WatchStream", key: bytes, end: bytes, start: int, watcher: Watcher) -> None:
        self.key = key
        self.end = end
        self.next_revision = start
        self.heard_revision = 0
        """The highest revision that etcd has reported to this watch."""
        self.watcher: Watcher | None = watcher
        self.id: int | None = None
        self._stream = stream

    def request_progress(self) -> None:
        self._stream.request_progress(self)

    def cancel(self) -> None:
        if self.watcher is not None:
            self.watcher = None
            self._stream.leave(self)


class WatchStream:
    def __init__(
        self,
        channel: Channel,
        tasks: Tasks,
        on_close: Callable[["WatchStream"], None],
        *,
        reports_progress: bool,
    ) -> None:
        self._channel = channel
        self._on_close = on_close
        self._reports_progress = reports_progress
        self._stream: Stream | None = None
        self._unconfirmed: deque[RemoteWatch] = deque()
        self._confirmed: dict[int, RemoteWatch] = {}
        self._awaiting_progress: set[RemoteWatch] = set()
        self._progress_request_due = False
        self._task = tasks.spawn(self._run())

    @property
    def _in_use(self) -> bool:
        return bool(self._confirmed) or any(watch.watcher for watch in self._unconfirmed)

    def add(self, key: bytes, end: bytes, start_revision: int, watcher: Watcher) -> RemoteWatch:
        watch = RemoteWatch(self, key, end, start_revision, watcher)
        self._unconfirmed.append(watch)
        self._create(watch)
        return watch

    def leave(self, watch: RemoteWatch) -> None:
        self._awaiting_progress.discard(watch)
        if watch.id is not None:
            del self._confirmed[watch.id]
            self._send(cancel={"watch_id": watch.id})
            if not self._in_use:
                self._task.cancel()
                self._on_close(self)
        elif self._stream is None:
            self._unconfirmed.remove(watch)

    def request_progress(self, watch: RemoteWatch) -> None:
        if self._reports_progress and watch.watcher is not None:
            self._awaiting_progress.add(watch)
            if not self._progress_request_due:
                self._progress_request_due = True
                asyncio.get_running_loop().call_soon(self._ask_progress)

    def _ask_progress(self) -> None:
        self._progress_request_due = False
        self._send(progress={})

    def _create(self, watch: RemoteWatch) -> None:
        where = messages.key_range(watch.key, watch.end) | {"start_revision": watch.next_revision}
        self._send(create=where | {"prev_kv": True, "progress_notify": True})

    def _send(self, **fields: Any) -> None:
        if self._stream is not None:
            self._stream.write(frame(messages.new("WatchRequest", **fields)))

    async def _run(self) -> None:
        failures = 0
        while True:
            with suppress(TransportError, GrpcError, messages.DecodeError):
                await self._read_stream()
            failures = 0 if self._confirmed else failures + 1
            watches = [*self._confirmed.values(), *self._unconfirmed]
            self._stream = None
            self._confirmed = {}
            self._unconfirmed = deque(watch for watch in watches if watch.watcher)
            for watch in watches:
                watch.id = None
            await asyncio.sleep(RECONNECT.delay(failures))

    async def _read_stream(self) -> None:
        with await self._channel.open("Watch/Watch") as self._stream:
            for watch in self._unconfirmed:
                self._create(watch)
            deframer = Deframer()
            while data := await self._stream.read():
                for message in deframer.feed(data):
                    self._handle(messages.parse("WatchResponse", message))

    def _handle(self, response: Message) -> None:
        revision = response.header.revision
        if response.created:
            if self._unconfirmed:
                self._confirm(self._unconfirmed.popleft(), response)
        elif response.watch_id == _EVERY_WATCHER:
            for waiting in [watch for watch in self._awaiting_progress if watch.id is not None]:
                self._awaiting_progress.discard(waiting)
                _deliver(waiting, (), revision)
        elif watch := self._confirmed.get(response.watch_id):
            if response.canceled:
                compacted = response.compact_revision
                _end(watch, Compacted(compacted) if compacted else _refusal(response))
            else:
                _deliver(watch, response.events, revision)

    def _confirm(self, watch: RemoteWatch, response: Message) -> None:
        if response.canceled:
            _end(watch, _refusal(response))
        elif watch.watcher is None:
            self._send(cancel={"watch_id": response.watch_id})
        else:
            watch.id = response.watch_id
            self._confirmed[response.watch_id] = watch
            revision = response.header.revision
            watch.next_revision = watch.next_revision or revision + 1
            if revision < watch.heard_revision:
                _end(watch, Rewound())
            watch.heard_revision = revision


def _deliver(watch: RemoteWatch, received: Any, revision: int) -> None:
    events = [*map(messages.read_event, received)]
    if events:  # The header may be ahead of a replay.
        revision = events[-1].kv.mod_revision
    watch.next_revision = max(watch.next_revision, revision + 1)
    watch.heard_revision = max(watch.heard_revision, revision)
    if watch.watcher is not None:
        watch.watcher.on_events(events, revision)


def _end(watch: RemoteWatch, error: EtcdError) -> None:
    if (watcher := watch.watcher) is not None:
        watch.cancel()
        watcher.on_cancel(error)


def _refusal(response: Message) -> EtcdError:
    return EtcdError(response.cancel_reason.decode(errors="replace") or "etcd cancelled the watch")
