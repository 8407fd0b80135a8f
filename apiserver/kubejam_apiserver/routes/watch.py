"""watch. Once it is set up, a watch is a sink that storage calls, with no task behind it."""

import asyncio
import random
from collections.abc import Iterator
from itertools import starmap

from kubejam_apiserver.routes import query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import View, encode, event_line, negotiate
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.watching import Subscription, WatchEvent
from kubejam_wire.clock import Clock
from kubejam_wire.server.exchange import Exchange

_BOOKMARK_PERIOD = 60.0
_BOOKMARK_BATCH = 500
_MIN_TIMEOUT = 1800
_MAX_TIMEOUT = 365 * 86400
_INITIAL_EVENTS_END = {"k8s.io/initial-events-end": "true"}


class OpenWatches:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._watches: set[_Watch] = set()
        self.peak = 0

    def __len__(self) -> int:
        return len(self._watches)

    async def open(self, call: Call) -> None:
        request = call.request
        query.check_watch_options(request)
        selection, version = query.selection(call), query.resource_version(request)
        timeout = request.integer("timeoutSeconds") or _MIN_TIMEOUT * (1 + random.random())
        watch = _Watch(self._watches, request.exchange, negotiate(call))
        watch.wants_bookmarks = request.flag("allowWatchBookmarks")
        initial = not version
        if "sendInitialEvents" in request.query:
            initial = request.flag("sendInitialEvents")
        watch.marks_initial_end = initial and watch.wants_bookmarks
        request.exchange.start(200, request.headers())
        try:
            storage = call.collection.storage
            subscription = await storage.watch(selection, watch, version=version, initial=initial)
        except StatusError as error:
            watch.ended(error)
        else:
            watch.hold(subscription, min(timeout, _MAX_TIMEOUT))
            self.peak = max(self.peak, len(self._watches))

    async def send_bookmarks(self) -> None:
        while True:
            await self._clock.sleep(_BOOKMARK_PERIOD)
            for count, watch in enumerate(list(self._watches), 1):
                watch.request_bookmark()
                if count % _BOOKMARK_BATCH == 0:
                    await asyncio.sleep(0)


class _Watch:
    __slots__ = (
        "_exchange",
        "_open",
        "_subscription",
        "_timer",
        "_view",
        "marks_initial_end",
        "wants_bookmarks",
    )

    def __init__(self, open_watches: set["_Watch"], exchange: Exchange, view: View) -> None:
        self._open = open_watches
        self._exchange = exchange
        self._view = view
        self.wants_bookmarks = False
        self.marks_initial_end = False

    def hold(self, subscription: Subscription, timeout: float) -> None:
        if self._exchange.ended:
            subscription.cancel()
            return
        self._subscription = subscription
        self._timer = asyncio.get_running_loop().call_later(timeout, self._time_out)
        self._exchange.when_ended(self._release)
        self._open.add(self)

    def request_bookmark(self) -> None:
        if self.wants_bookmarks and not self._exchange.ended:
            self._subscription.request_bookmark()

    def backlog(self, events: Iterator[WatchEvent]) -> None:
        self._exchange.write_lazily(starmap(self._view.event, events))

    def caught_up(self, revision: int) -> None:
        if self.marks_initial_end:
            metadata = {"resourceVersion": str(revision), "annotations": _INITIAL_EVENTS_END}
            self._exchange.write(self._view.bookmark(metadata))

    def event(self, event_type: str, record: Record) -> None:
        self._exchange.write(self._view.event(event_type, record))

    def bookmark(self, revision: int) -> None:
        if self.wants_bookmarks:
            self._exchange.write(self._view.bookmark({"resourceVersion": str(revision)}))

    def ended(self, error: StatusError | None) -> None:
        self._exchange.end(event_line("ERROR", encode(error.as_object())) if error else b"")

    def _time_out(self) -> None:
        self.request_bookmark()  # So that the next watch starts from a version still in history.
        self._exchange.end()

    def _release(self) -> None:
        self._timer.cancel()
        self._subscription.cancel()
        self._open.discard(self)
