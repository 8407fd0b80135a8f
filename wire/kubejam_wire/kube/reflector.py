"""Lists, then watches, as client-go's reflector does. While its watch is open it has no task.

| The watch                                          | Next                |
|----------------------------------------------------|---------------------|
| ends, or its connection closes                     | watch again at once |
| does so within a second, without an event          | pause, list         |
| is refused a connection, or gets a 429             | pause, watch again  |
| fails in any other way, such as an unanswered PING | pause, list         |

The client may send a request again before the reflector hears of a failure: see `retries_reads`.
"""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Protocol

import msgspec

from kubejam_base.durations import format_duration
from kubejam_base.tasks import Tasks
from kubejam_wire.client.errors import DialError, TransportError
from kubejam_wire.client.stream import Stream
from kubejam_wire.kube import media
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client, ends_watch_quietly
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.ratelimit import Backoff

log = logging.getLogger(__name__)

_PAGE_SIZE = "500"
_VERY_SHORT_WATCH = 1.0
_BACKOFF_RESET = 120.0


class ReflectorSettings(msgspec.Struct, frozen=True):
    """The defaults are those of client-go 1.34."""

    pause: Backoff = Backoff(0.8, 30, jitter=1.0)
    bookmarks: bool = True
    relist_at_last_version: bool = True
    rewatch_after_429: bool = True
    min_watch_timeout: float = 300
    times_watch_from_request: bool = True
    """Whether a watch's first second counts from its request, or from its headers."""
    consistent_first_list: bool = False
    """Whether the first list names no resourceVersion, instead of accepting any cached state."""
    consistent_relists: bool = False
    """Whether every later list names none, as in Kubernetes 1.17.0 after a watch had expired."""


class Store(Protocol):
    def replace(self, items: list[Object]) -> None:
        """Replace the contents with the result of a list."""

    def apply(self, event_type: str, obj: Object) -> None:
        """Apply an ADDED, MODIFIED or DELETED event."""


class ReflectorContext(msgspec.Struct, frozen=True):
    """What the reflectors of one client have in common."""

    client: Client
    settings: ReflectorSettings
    tasks: Tasks
    rng: random.Random
    watches: Counter[str] = msgspec.field(default_factory=Counter)
    """The number of established watches of each resource."""
    on_unreachable: Callable[[], None] = lambda: None
    """Called when a dial has failed."""


class Reflector:
    __slots__ = (
        "_began",
        "_context",
        "_last_pause",
        "_paged",
        "_partial",
        "_path",
        "_pauses",
        "_protobuf",
        "_selectors",
        "_store",
        "_stream",
        "_task",
        "_version_lost",
        "resource_version",
    )

    def __init__(
        self,
        context: ReflectorContext,
        path: str,
        field_selector: str,
        store: Store | None,
        *,
        label_selector: str = "",
    ) -> None:
        """Without a store, the reflector only makes the requests, and decodes as little as it can."""
        self.resource_version = "0"
        self._context = context
        self._path = path
        selectors = ("fieldSelector", field_selector), ("labelSelector", label_selector)
        self._selectors = tuple(pair for pair in selectors if pair[1])
        self._store = store
        self._stream: Stream | None = None
        self._task: asyncio.Task[None] | None = None
        self._partial = b""
        self._protobuf = False
        self._began: float | None = None
        """The time at which the watch began, or None once it has had an event."""
        self._paged = False
        self._version_lost = False
        """The server no longer has `resource_version`, so lists name none until one succeeds."""
        self._pauses = 0
        self._last_pause = 0.0

    def __repr__(self) -> str:
        state = "watching" if self._stream else "starting" if self._task else "stopped"
        return f"<Reflector {self._path} {dict(self._selectors)} at {self.resource_version}, {state}>"

    @property
    def running(self) -> bool:
        return self._task is not None or self._stream is not None

    def start(self, resource_version: str | None = None) -> None:
        """List and then watch, or watch from the given version. If it is running already, do nothing."""
        if not self.running:
            self.resource_version = resource_version or self.resource_version
            self._spawn(self._establish(relist=resource_version is None))

    def stop(self) -> None:
        if self._task is not None:
            self._task.cancel()
        if self._stream is not None:
            self._stream.cancel()
        self._task = None
        self._hold(None)

    def on_data(self, data: bytes) -> None:
        stream = self._stream
        protobuf = self._protobuf
        if not protobuf and b"\n" not in data:
            self._partial += data
            return
        events, self._partial = media.split_events(self._partial + data, protobuf=protobuf)
        for event in events:
            if self._stream is not stream:  # The store has stopped us, or an event failed.
                return
            try:
                self._on_event(event)
            except ApiError as error:
                self._start_over(error, relist=not self._worth_rewatching(error))
            except Exception as error:  # The connection's other streams must not suffer for it.
                log.exception("handling an event of %s failed", self._path)
                self._start_over(error)

    def on_end(self, error: TransportError | None) -> None:
        self._hold(None)
        if error is not None and not ends_watch_quietly(error):
            self._start_over(error)
        elif self._was_very_short():
            self._start_over(TransportError("very short watch"))
        else:
            self._spawn(self._establish(relist=False))

    def _hold(self, stream: Stream | None) -> None:
        change = (stream is not None) - (self._stream is not None)
        self._context.watches[self._path.rpartition("/")[2]] += change
        self._stream = stream

    def _on_event(self, data: bytes) -> None:
        try:
            event_type, obj = media.decode_event(
                data, protobuf=self._protobuf, metadata_only=self._store is None
            )
        except ValueError as error:
            raise ApiError(500, f"an event cannot be decoded: {error}") from None
        if event_type == "ERROR":
            raise ApiError.from_status(obj)
        self._began = None
        self.resource_version = obj["metadata"]["resourceVersion"]
        if event_type != "BOOKMARK" and self._store is not None:
            self._store.apply(event_type, obj)

    def _was_very_short(self) -> bool:
        return self._began is not None and self._context.client.clock.now() - self._began < _VERY_SHORT_WATCH

    def _start_over(self, cause: Exception, *, relist: bool = True) -> None:
        self.stop()
        self._spawn(self._establish(relist=relist, after=cause))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = self._context.tasks.spawn(work)

    async def _establish(self, *, relist: bool, after: Exception | None = None) -> None:
        client = self._context.client
        while True:
            if after is not None:
                log.debug("watching %s %s: %s", self._path, self._selectors, after)
                await client.clock.sleep(self._next_pause())
            try:
                if relist:
                    await self._list()
                    relist = False
                stream = await self._watch()
            except REQUEST_ERRORS as error:
                if isinstance(error, DialError):
                    self._context.on_unreachable()
                ended = not relist and ends_watch_quietly(error) and not self._was_very_short()
                after = None if ended else error
                relist = relist or not (ended or self._worth_rewatching(error))
            else:
                self._task = None
                self._hold(stream)
                self._partial = b""
                self._protobuf = media.is_protobuf(stream.header(b"content-type"))
                stream.follow(self)
                return

    async def _watch(self) -> Stream:
        client = self._context.client
        self._began = client.clock.now()
        try:
            return await client.watch(self._path, self._watch_params())
        finally:
            if not self._context.settings.times_watch_from_request:
                self._began = client.clock.now()

    async def _list(self) -> None:
        settings = self._context.settings
        first = self.resource_version == "0"
        self._version_lost |= settings.consistent_first_list if first else settings.consistent_relists
        version = self.resource_version if settings.relist_at_last_version else "0"
        params = dict(self._selectors)
        # A list with a limit and a version goes to etcd, so only a server that has paged before gets one.
        if self._paged or self._version_lost or version == "0":
            params["limit"] = _PAGE_SIZE
        fetch = partial(self._context.client.list, self._path, metadata_only=self._store is None)
        try:
            listing = await fetch(params if self._version_lost else params | {"resourceVersion": version})
        except ApiError as error:
            # The version may be too old for the server, or too new for one that has been restored.
            if error.code != 410 and "Too large resource version" not in str(error):
                raise
            self._version_lost = True
            listing = await fetch(params)
        self._paged |= version == "0" and bool(listing["metadata"].get("continue"))
        self._version_lost = False
        self.resource_version = listing["metadata"]["resourceVersion"]
        if self._store is not None:
            self._store.replace(listing["items"])

    def _watch_params(self) -> dict[str, str]:
        context = self._context
        lifetime = context.settings.min_watch_timeout * (1 + context.rng.random())
        seconds = context.client.clock.wire_seconds(int(lifetime))
        params = dict(
            self._selectors,
            resourceVersion=self.resource_version,
            timeout=format_duration(seconds),
            timeoutSeconds=str(seconds),
        )
        return params | {"allowWatchBookmarks": "true"} if context.settings.bookmarks else params

    def _worth_rewatching(self, error: Exception) -> bool:
        if isinstance(error, ApiError):
            return error.code == 429 and self._context.settings.rewatch_after_429
        return isinstance(error, DialError) and error.refused

    def _next_pause(self) -> float:
        now = self._context.client.clock.now()
        if now - self._last_pause > _BACKOFF_RESET:
            self._pauses = 0
        self._pauses += 1
        self._last_pause = now
        return self._context.settings.pause.delay(self._pauses - 1, self._context.rng)
