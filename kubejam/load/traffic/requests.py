"""The requests of a profile: what each verb sends, and when it is over."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle
from urllib.parse import quote

import msgspec

from kubejam.load.cluster.requests import create_all
from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.replies import Metadata, continue_token
from kubejam.load.measure.tally import Operation
from kubejam.load.measure.watching import STAMP, WatchCall, Writes
from kubejam.load.plan import Plan
from kubejam.load.profile import Requests
from kubejam.load.selectors import selector_params
from kubejam.load.traffic.sender import RequestMaker, Sender
from kubejam_kubelet.impersonation import impersonating
from kubejam_wire.client.errors import ConnectionLost
from kubejam_wire.client.stream import Request
from kubejam_wire.kube import media
from kubejam_wire.kube.client import MERGE_PATCH, ApiError, Client, with_query

_INITIAL_EVENTS_END = "k8s.io/initial-events-end"
_WATCH_LIST = {
    "sendInitialEvents": "true",
    "resourceVersionMatch": "NotOlderThan",
    "allowWatchBookmarks": "true",
}
_DELETE_OPTIONS = b'{"propagationPolicy":"Background"}'


class Source:
    """Sends one shard's part of one entry of `requests`."""

    def __init__(
        self, entry: Requests, plan: Plan, owner: str, sender: Sender, writes: Writes, rng: random.Random
    ) -> None:
        resource = plan.resources[entry.resource]
        protobuf = (entry.encoding or plan.profile.encoding) == "protobuf"
        self.entry = entry
        self.factory = factory = plan.factory(resource, owner)
        self.operation = Operation("requests", entry.verb, resource.name, entry.variant)
        self.send: Callable[[float], None] = getattr(self, "_" + entry.verb.replace("-", "_"))
        self._sender = sender
        self._meter = sender.meter
        self._writes = writes
        self._request = RequestMaker(
            impersonating(sender.access, *entry.acting_as), protobuf=protobuf, gzip=plan.profile.gzip
        )
        self._content_type = plan.content_type(entry)
        self._to_delete: deque[str] = deque()
        params = {"resourceVersion": "0"} if entry.cached or entry.verb == "watch" else {}
        paths = [with_query(f"{factory.path}/{name}", params) for name in plan.shared_names(resource)]
        rng.shuffle(paths)
        self._objects = cycle(paths)
        params |= selector_params(entry.selector, entry.field_selector)
        params |= {"limit": str(entry.page_size)} if entry.page_size else {}
        params |= {"watch": "true"} if entry.verb.startswith("watch") else {}
        params |= _WATCH_LIST if entry.verb == "watch-list" else {}
        self._collection = with_query(resource.path() if entry.all_namespaces else factory.path, params)

    async def create_objects_to_delete(self, client: Client, schedule: Iterable[float]) -> None:
        """Create one object for each delete on the schedule."""

        def names() -> Iterator[str]:
            for _ in schedule:
                self._to_delete.append(self.factory.new_name())
                yield self._to_delete[-1]

        await create_all(client, self.factory, names())

    def _get(self, due: float) -> None:
        self._sender.send(self._call(due), self._request("GET", next(self._objects)))

    def _list(self, due: float) -> None:
        if not self.entry.page_size:
            self._read(self._call(due))
            return
        call = _PagedList(self._meter, self.operation, due)
        call.read_from = partial(self._read_page, call)
        self._read(call)

    def _read_page(self, call: Call, token: str) -> None:
        self._sender.send(call, self._request("GET", f"{self._collection}&continue={quote(token, safe='')}"))

    def _watch_list(self, due: float) -> None:
        self._read(_WatchList(self._meter, self.operation, due))

    def _watch(self, due: float) -> None:
        call = _BriefWatch(self._meter, self.operation, due)
        call.hold = self.entry.hold
        self._read(call)

    def _create(self, due: float) -> None:
        name = self.factory.new_name()
        call = WriteCall(self._meter, self.operation, due, self._writes, f"{self.factory.path}/{name}")
        body = media.encode(self.factory.make(name, {STAMP: call.stamp}), self._content_type)
        self._sender.send(call, self._request("POST", self.factory.path, body, self._content_type))

    def _patch(self, due: float) -> None:
        call = WriteCall(self._meter, self.operation, due, self._writes, next(self._objects))
        self._sender.send(call, call.patch(self._request))

    def _delete(self, due: float) -> None:
        path = f"{self.factory.path}/{self._to_delete.popleft()}"
        self._sender.send(self._call(due), self._request("DELETE", path, _DELETE_OPTIONS))

    def _call(self, due: float) -> Call:
        return Call(self._meter, self.operation, due)

    def _read(self, call: Call) -> None:
        self._sender.send(call, self._request("GET", self._collection))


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

    def patch(self, request: RequestMaker) -> Request:
        """Return the request that writes this call's stamp to its object."""
        body = msgspec.json.encode({"metadata": {"annotations": {STAMP: self.stamp}}})
        return request("PATCH", self.path, body, MERGE_PATCH)


class _PagedList(Call):
    """A list whose pages count as one operation."""

    __slots__ = ("_compression", "_page", "read_from")

    read_from: Callable[[str], None]

    def saw_headers(self) -> None:
        super().saw_headers()
        assert self.stream is not None
        self._compression = self.stream.header(b"content-encoding")
        self._page = bytearray()

    def take(self, data: bytes) -> None:
        self._page += data

    def complete(self) -> None:
        try:
            token = continue_token(
                media.decompress(bytes(self._page), self._compression), protobuf=self.protobuf
            )
        except ValueError:
            self.fail(ApiError(500, "the reply is not a list"))
            return
        if token and self in self.meter.open:
            self.read_from(token)
        else:
            self.succeed()


class _WatchList(WatchCall):
    """A streamed list. It ends at the bookmark that follows the initial events."""

    __slots__ = ()

    wanted = ("BOOKMARK",)

    def established(self) -> None:
        pass

    def event(self, metadata: Metadata) -> None:
        if _INITIAL_EVENTS_END in (metadata.annotations or ()):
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
