"""The requests of a profile: what each verb sends, and when it is over."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from urllib.parse import quote

import msgspec

from kubejam.load.cluster.requests import create_all
from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation
from kubejam.load.measure.watching import STAMP, WatchCall, WatchedObject, Writes
from kubejam.load.objects.factory import Factory
from kubejam.load.profile import Requests
from kubejam.load.traffic.sender import Sender
from kubejam_wire.client.errors import ConnectionLost
from kubejam_wire.kube.client import MERGE_PATCH, ApiError, Client, with_query

_INITIAL_EVENTS_END = "k8s.io/initial-events-end"
_WATCH_LIST = {
    "sendInitialEvents": "true",
    "resourceVersionMatch": "NotOlderThan",
    "allowWatchBookmarks": "true",
}
_DELETE_OPTIONS = b'{"propagationPolicy":"Background"}'


class Source:
    """One entry of `requests`."""

    def __init__(
        self, entry: Requests, factory: Factory, sender: Sender, writes: Writes, rng: random.Random
    ) -> None:
        self.entry = entry
        self.factory = factory
        self.operation = Operation("requests", entry.verb, factory.resource.name, entry.variant)
        self.send: Callable[[float], None] = getattr(self, "_" + entry.verb.replace("-", "_"))
        self._sender = sender
        self._meter = sender.meter
        self._writes = writes
        self._to_delete: deque[str] = deque()
        params = {"resourceVersion": "0"} if entry.cached or entry.verb == "watch" else {}
        paths = [with_query(f"{factory.path}/{name}", params) for name in factory.shared_names()]
        rng.shuffle(paths)
        self._objects = cycle(paths)
        params |= {"labelSelector": entry.selector} if entry.selector else {}
        params |= {"limit": str(entry.page_size)} if entry.page_size else {}
        params |= {"watch": "true"} if entry.verb.startswith("watch") else {}
        params |= _WATCH_LIST if entry.verb == "watch-list" else {}
        self._collection = with_query(
            factory.resource.path() if entry.all_namespaces else factory.path, params
        )

    async def create_objects_to_delete(self, client: Client, schedule: Iterable[float]) -> None:
        """An object of its own for each delete."""

        def names() -> Iterator[str]:
            for _ in schedule:
                self._to_delete.append(self.factory.new_name())
                yield self._to_delete[-1]

        await create_all(client, self.factory, names())

    def _get(self, due: float) -> None:
        self._sender.send(self._call(due), self._sender.prepare("GET", next(self._objects)))

    def _list(self, due: float) -> None:
        paged = self.entry.page_size
        self._read(
            _PagedList(self._sender, self.operation, due, self._collection) if paged else self._call(due)
        )

    def _watch_list(self, due: float) -> None:
        self._read(_WatchList(self._meter, self.operation, due))

    def _watch(self, due: float) -> None:
        call = _BriefWatch(self._meter, self.operation, due)
        call.hold = self.entry.hold
        self._read(call)

    def _create(self, due: float) -> None:
        name = self.factory.new_name()
        call = WriteCall(self._meter, self.operation, due, self._writes, f"{self.factory.path}/{name}")
        body = msgspec.json.encode(self.factory.make(name, {STAMP: call.stamp}))
        self._sender.send(call, self._sender.prepare("POST", self.factory.path, body))

    def _patch(self, due: float) -> None:
        send_patch(
            self._sender, WriteCall(self._meter, self.operation, due, self._writes, next(self._objects))
        )

    def _delete(self, due: float) -> None:
        path = f"{self.factory.path}/{self._to_delete.popleft()}"
        self._sender.send(self._call(due), self._sender.prepare("DELETE", path, _DELETE_OPTIONS))

    def _call(self, due: float) -> Call:
        return Call(self._meter, self.operation, due)

    def _read(self, call: Call) -> None:
        self._sender.send(call, self._sender.prepare("GET", self._collection))


class WriteCall(Call):
    __slots__ = ("_writes", "path", "stamp")

    def __init__(self, meter: Meter, operation: Operation, due: float, writes: Writes, path: str) -> None:
        super().__init__(meter, operation, due)
        self.path = path
        self.stamp = writes.stamp(due)
        self._writes = writes

    def complete(self) -> None:
        if self.stream is not None and self.stream.status < 300:
            self._writes.stored(self.stamp, self.path)
        self.succeed()


def send_patch(sender: Sender, call: WriteCall) -> None:
    body = msgspec.json.encode({"metadata": {"annotations": {STAMP: call.stamp}}})
    sender.send(call, sender.prepare("PATCH", call.path, body, MERGE_PATCH))


class _Continuation(msgspec.Struct):
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _Continuation


class _PagedList(Call):
    """All pages are one operation."""

    __slots__ = ("_page", "_sender", "_target")

    def __init__(self, sender: Sender, operation: Operation, due: float, target: str) -> None:
        super().__init__(sender.meter, operation, due)
        self._sender = sender
        self._target = target
        self._page = bytearray()

    def take(self, data: bytes) -> None:
        self._page += data

    def complete(self) -> None:
        page = self._page
        self._page = bytearray()
        try:
            token = msgspec.json.decode(page, type=_Page).metadata.token
        except (msgspec.DecodeError, UnicodeDecodeError):
            self.fail(ApiError(500, "the reply is not a list"))
            return
        if token and self in self.meter.open:
            self._sender.send(
                self, self._sender.prepare("GET", f"{self._target}&continue={quote(token, safe='')}")
            )
        else:
            self.succeed()


class _WatchList(WatchCall):
    """It is over at the bookmark that follows the initial events."""

    __slots__ = ()

    def established(self) -> None:
        pass

    def event(self, event_type: str, obj: WatchedObject) -> None:
        if event_type == "BOOKMARK" and _INITIAL_EVENTS_END in (obj.metadata.annotations or ()):
            self.succeed()
            self._hang_up()

    def broke(self, error: ApiError) -> None:
        self.fail(error)
        self._hang_up()

    def complete(self) -> None:
        self.fail(ConnectionLost("the watch ended before its initial events did"))

    def _hang_up(self) -> None:
        assert self.stream is not None
        self.stream.cancel()


class _BriefWatch(WatchCall):
    __slots__ = ("hold",)

    hold: float

    def established(self) -> None:
        self.succeed()
        assert self.stream is not None
        asyncio.get_running_loop().call_later(self.hold, self.stream.cancel)
