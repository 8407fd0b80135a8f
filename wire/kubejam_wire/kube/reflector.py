"""List, then watch, as client-go's reflector does. While its watch is open it has no task.

| The watch                                   | Next                       |
|---------------------------------------------|----------------------------|
| ends, or its connection closes              | watch again at once        |
| does so within a second, without an event   | pause, list                |
| is refused a connection, or gets a 429      | pause, watch again         |
| gets an ERROR event, or fails another way   | pause, list                |
"""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from kubejam_base.durations import format_duration
from kubejam_base.tasks import Tasks
from kubejam_wire.client.errors import ConnectionLost, DialError, TransportError
from kubejam_wire.client.stream import Stream
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.ratelimit import Backoff

log = logging.getLogger(__name__)

_PAGE_SIZE = "500"
_VERY_SHORT_WATCH = 1.0
_BACKOFF_RESET = 120.0


@dataclass(frozen=True, slots=True)
class ReflectorSettings:
    """The defaults are those of client-go 1.34."""

    pause: Backoff = Backoff(0.8, 30, jitter=1.0)
    bookmarks: bool = True
    relist_at_last_version: bool = True
    rewatch_after_429: bool = True
    min_watch_timeout: float = 300


class Store(Protocol):
    def replace(self, items: list[Object]) -> None:
        """Replace the contents with the result of a list."""

    def apply(self, event_type: str, obj: Object) -> None:
        """Apply an ADDED, MODIFIED or DELETED event."""


@dataclass(frozen=True, slots=True)
class ReflectorContext:
    """What the reflectors of one client have in common."""

    client: Client
    settings: ReflectorSettings
    tasks: Tasks
    rng: random.Random
    watches: Counter[str] = field(default_factory=Counter)
    """The number of established watches of each resource."""
    on_unreachable: Callable[[], None] = lambda: None
    """Called when a dial has failed."""


class _Event(msgspec.Struct):
    type: str
    object: Object


_decode_event = msgspec.json.Decoder(_Event).decode


class Reflector:
    __slots__ = (
        "_context",
        "_last_pause",
        "_opened",
        "_partial",
        "_path",
        "_pauses",
        "_selector",
        "_store",
        "_stream",
        "_task",
        "resource_version",
    )

    def __init__(self, context: ReflectorContext, path: str, field_selector: str, store: Store) -> None:
        self.resource_version = "0"
        self._context = context
        self._path = path
        self._selector = field_selector
        self._store = store
        self._stream: Stream | None = None
        self._task: asyncio.Task[None] | None = None
        self._partial = b""
        self._opened: float | None = None
        """The time at which the watch was established, or None once it has had an event."""
        self._pauses = 0
        self._last_pause = 0.0

    def __repr__(self) -> str:
        state = "watching" if self._stream else "starting" if self._task else "stopped"
        return f"<Reflector {self._path} {self._selector} at {self.resource_version}, {state}>"

    @property
    def running(self) -> bool:
        return self._task is not None or self._stream is not None

    def start(self) -> None:
        if not self.running:
            self._spawn(self._establish(relist=True))

    def stop(self) -> None:
        if self._task is not None:
            self._task.cancel()
        if self._stream is not None:
            self._stream.cancel()
        self._task = None
        self._hold(None)

    def on_data(self, data: bytes) -> None:
        if b"\n" not in data:
            self._partial += data
            return
        stream = self._stream
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            if self._stream is not stream:  # The store has stopped us, or an event failed.
                return
            try:
                if line.strip():
                    self._on_event(_decode_event(line))
            except (ApiError, msgspec.DecodeError) as error:
                self._start_over(error)
            except Exception as error:  # The connection's other streams must not suffer for it.
                log.exception("handling an event of %s failed", self._path)
                self._start_over(error)

    def on_end(self, error: TransportError | None) -> None:
        self._hold(None)
        opened = self._opened
        clock = self._context.client.clock
        if error is not None and not isinstance(error, ConnectionLost):
            self._start_over(error)
        elif opened is not None and clock.now() - opened < _VERY_SHORT_WATCH:
            self._start_over(TransportError("very short watch"))
        else:
            self._spawn(self._establish(relist=False))

    def _hold(self, stream: Stream | None) -> None:
        change = (stream is not None) - (self._stream is not None)
        self._context.watches[self._path.rpartition("/")[2]] += change
        self._stream = stream

    def _on_event(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise ApiError.from_status(event.object)
        self._opened = None
        self.resource_version = event.object["metadata"]["resourceVersion"]
        if event.type != "BOOKMARK":
            self._store.apply(event.type, event.object)

    def _start_over(self, cause: Exception) -> None:
        self.stop()
        self._spawn(self._establish(relist=True, after=cause))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = self._context.tasks.spawn(work)

    async def _establish(self, *, relist: bool, after: Exception | None = None) -> None:
        client = self._context.client
        while True:
            if after is not None:
                log.debug("watching %s %s: %s", self._path, self._selector, after)
                await client.clock.sleep(self._next_pause())
            try:
                if relist:
                    await self._list()
                    relist = False
                stream = await client.watch(self._path, self._watch_params())
            except REQUEST_ERRORS as error:
                after = error
                relist = relist or not self._worth_rewatching(error)
                if isinstance(error, DialError):
                    self._context.on_unreachable()
            else:
                self._task = None
                self._hold(stream)
                self._partial = b""
                self._opened = client.clock.now()
                stream.follow(self)
                return

    async def _list(self) -> None:
        client = self._context.client
        paged = self._params(limit=_PAGE_SIZE)
        version = self.resource_version if self._context.settings.relist_at_last_version else "0"
        # With a limit, a version other than 0 would ask for exactly that past state.
        params = paged if version == "0" else self._params()
        try:
            listing = await client.list(self._path, params | {"resourceVersion": version})
        except ApiError as error:
            # The version may be too old for the server, or too new for one that has been restored.
            if error.code != 410 and "Too large resource version" not in str(error):
                raise
            listing = await client.list(self._path, paged)
        self.resource_version = listing["metadata"]["resourceVersion"]
        self._store.replace(listing["items"])

    def _params(self, **params: str) -> dict[str, str]:
        return params | {"fieldSelector": self._selector} if self._selector else params

    def _watch_params(self) -> dict[str, str]:
        context = self._context
        lifetime = context.settings.min_watch_timeout * (1 + context.rng.random())
        seconds = context.client.clock.wire_seconds(int(lifetime))
        params = self._params(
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
