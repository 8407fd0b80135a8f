"""The verb watch. An open watch is an object that storage calls, with no task behind it."""

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, starmap

from kubejam_apiserver.codecs.encodings import Encoding
from kubejam_apiserver.codecs.json import encode
from kubejam_apiserver.routes import query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import View, negotiate
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.etcd import EtcdStorage
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection
from kubejam_apiserver.storage.turns import in_turns
from kubejam_apiserver.storage.watching import Subscription, WatchEvent
from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_wire.server.exchange import Exchange

_BOOKMARK_PERIOD = 60
_BOOKMARK_BATCH = 100
_MIN_TIMEOUT = 1800
_MAX_TIMEOUT = 365 * 86400
_INITIAL_EVENTS_END = {"k8s.io/initial-events-end": "true"}


class OpenWatches:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._buckets: list[dict[Exchange, Watch]] = [{} for _ in range(_BOOKMARK_PERIOD)]
        """The watches, by the second of the minute in which their bookmarks are due."""
        self._count = 0
        self._horizon = 2 * clock.real(_BOOKMARK_PERIOD)
        """A timer is a fifth of a watch's memory, so one is set only when its end is this near."""
        self.peak = 0

    def __len__(self) -> int:
        return self._count

    async def open(self, call: Call) -> None:
        request = call.request
        query.check_watch_options(request)
        selection = query.selection(call)
        version = query.resource_version(request)
        view = negotiate(call)
        timeout = request.integer("timeoutSeconds") or _MIN_TIMEOUT * (1 + random.random())
        if "upgrade" in request.exchange.headers:
            from kubejam_apiserver.routes import websockets

            websockets.offer_for_watch(request, view.encoding.watch_media_type)
        watch = Watch(self, request.exchange, view, call.collection.storage, selection)
        watch.wants_bookmarks = request.flag("allowWatchBookmarks")
        initial = not version
        if "sendInitialEvents" in request.query:
            initial = request.flag("sendInitialEvents")
        watch.marks_initial_end = initial and watch.wants_bookmarks
        request.exchange.start(200, request.headers(view.encoding.watch_media_type))
        await watch.subscribe(version, initial=initial)
        watch.deadline = realtime.monotonic() + min(timeout, _MAX_TIMEOUT)
        watch.set_timer_within(self._horizon)
        self.peak = max(self.peak, self._count)

    def __iter__(self) -> Iterator[tuple[Exchange, "Watch"]]:
        return chain.from_iterable(bucket.items() for bucket in self._buckets)

    def find(self, exchange: Exchange) -> "Watch | None":
        return self._bucket(exchange).get(exchange)

    def add(self, exchange: Exchange, watch: "Watch") -> None:
        self._bucket(exchange)[exchange] = watch
        self._count += 1

    def remove(self, exchange: Exchange) -> None:
        del self._bucket(exchange)[exchange]
        self._count -= 1

    async def send_bookmarks(self) -> None:
        """Ask for a bookmark for each watch once a minute, and set the timers that are soon due.

        The real server counts the minute from each watch's start. Here it counts from the connection's,
        so that a connection is written to once. If a large fleet got all its bookmarks at the same time,
        it would stall, and its heartbeats would come in bursts from then on.
        """
        second = int(self._clock.now()) + _BOOKMARK_PERIOD
        while True:
            await self._clock.sleep(max(0, second - self._clock.now()))
            bucket = self._buckets[second % _BOOKMARK_PERIOD]
            async for some in in_turns(await _by_connection(bucket), _BOOKMARK_BATCH):
                for watch in some:
                    watch.request_bookmark()
                    watch.set_timer_within(self._horizon)
            # After a long pause of the process, only one round is made up for.
            second = max(second + 1, int(self._clock.now()) - _BOOKMARK_PERIOD + 1)

    def _bucket(self, exchange: Exchange) -> dict[Exchange, "Watch"]:
        return self._buckets[int(self._clock.at(exchange.link.opened)) % _BOOKMARK_PERIOD]


async def _by_connection(watches: dict[Exchange, "Watch"]) -> Iterable["Watch"]:
    """Return the watches with those of each connection together."""
    grouped: defaultdict[object, list[Watch]] = defaultdict(list)
    async for some in in_turns(list(watches)):
        for exchange in some:
            if watch := watches.get(exchange):
                grouped[exchange.link].append(watch)
    return chain.from_iterable(grouped.values())


class Watch:
    __slots__ = (
        "_exchange",
        "_open",
        "_owes_bookmark",
        "_revision",
        "_selection",
        "_subscription",
        "_timer",
        "_view",
        "deadline",
        "marks_initial_end",
        "storage",
        "wants_bookmarks",
    )

    def __init__(
        self,
        open_watches: OpenWatches,
        exchange: Exchange,
        view: View,
        storage: EtcdStorage,
        selection: Selection,
    ) -> None:
        self.storage = storage
        self.wants_bookmarks = False
        self.marks_initial_end = False
        self.deadline = math.inf
        self._open = open_watches
        self._exchange = exchange
        self._view = view
        self._selection = selection
        self._subscription: Subscription | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._owes_bookmark = False
        self._revision = 0
        """The revision of the last event or bookmark that was queued after the backlog."""
        open_watches.add(exchange, self)
        exchange.when_ended(self)

    async def subscribe(self, version: int | None, *, initial: bool) -> None:
        try:
            subscription = await self.storage.watch(self._selection, self, version=version, initial=initial)
        except StatusError as error:
            self.ended(error)
            return
        if self._exchange.ended:
            subscription.cancel()
        else:
            self._subscription = subscription
            if self._owes_bookmark:
                subscription.request_bookmark()

    def set_timer_within(self, horizon: float) -> None:
        left = self.deadline - realtime.monotonic()
        if left <= horizon and self._timer is None and not self._exchange.ended:
            self._timer = asyncio.get_running_loop().call_later(left, self._time_out)

    def request_bookmark(self) -> None:
        if self._subscription is not None and (self.wants_bookmarks or self._owes_bookmark):
            self._subscription.request_bookmark()

    def neighbours(self) -> list[Exchange]:
        return [
            exchange for exchange, other in self._open if other.storage is self.storage and other is not self
        ]

    @property
    def encoding(self) -> Encoding:
        return self._view.encoding

    def force_bookmark(self) -> None:
        """Send one, whether the client has asked for them or not."""
        self._owes_bookmark = True
        self.request_bookmark()

    def pause(self) -> None:
        """Take no more events, until `resume` replays them from history."""
        if self._revision:
            self._unsubscribe()

    def resume(self) -> None:
        if self._revision and self._subscription is None:
            revision = self._revision
            self._revision = 0
            self._exchange.link.tasks.spawn(self.subscribe(revision, initial=False))

    # Storage calls these.

    def backlog(self, events: Iterator[WatchEvent]) -> None:
        self._exchange.write_lazily(starmap(self._view.event, events))

    def caught_up(self, revision: int) -> None:
        if self.marks_initial_end:
            metadata = {"resourceVersion": str(revision), "annotations": _INITIAL_EVENTS_END}
            self._exchange.write(self._view.bookmark(metadata))

    def event(self, event_type: str, record: Record) -> None:
        self._revision = record.revision
        self._exchange.write(self._view.event(event_type, record))

    def bookmark(self, revision: int) -> None:
        if self.wants_bookmarks or self._owes_bookmark:
            self._owes_bookmark = False
            self._revision = revision
            self._exchange.write(self._view.bookmark({"resourceVersion": str(revision)}))

    def ended(self, error: StatusError | None) -> None:
        self._exchange.end(self.encoding.event("ERROR", encode(error.as_object())) if error else b"")

    def _time_out(self) -> None:
        self.request_bookmark()  # So that the next watch starts from a version still in history.
        self._exchange.end()

    def _unsubscribe(self) -> None:
        subscription = self._subscription
        self._subscription = None
        if subscription is not None:
            subscription.cancel()

    def __call__(self) -> None:
        """Release the watch when its exchange ends. A bound method would take memory of its own."""
        if self._timer is not None:
            self._timer.cancel()
        self._unsubscribe()
        self._open.remove(self._exchange)
