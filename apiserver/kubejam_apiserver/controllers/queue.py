"""A work queue: each key once, one at a time, with a turn of the event loop between them."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from kubejam_apiserver.status import StatusError
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.ratelimit import Backoff

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_RETRY = Backoff(0.05, 60)


class WorkQueue(Generic[K]):
    """A key whose sync fails is tried again later, with back-off."""

    def __init__(self, sync: Callable[[K], Awaitable[None]], clock: Clock, tasks: Tasks) -> None:
        self.worker: asyncio.Task[None] | None = None
        self._sync = sync
        self._clock = clock
        self._tasks = tasks
        self._keys: OrderedDict[K, None] = OrderedDict()
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._failures: dict[K, int] = {}

    def add(self, key: K) -> None:
        self._keys[key] = None
        if self.worker is None:
            self.worker = self._tasks.spawn(self._work())

    def add_after(self, key: K, seconds: float) -> None:
        """Of several times for one key, the earliest counts."""
        due = self._clock.now() + seconds
        if key in self._timers:
            if self._timers[key][0] <= due:
                return
            self._timers[key][1].cancel()
        self._timers[key] = due, self._clock.call_later(seconds, lambda: self._on_timer(key))

    def stop_timers(self) -> None:
        while self._timers:
            self._timers.popitem()[1][1].cancel()

    def _on_timer(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    async def _work(self) -> None:
        while self._keys:
            key, _ = self._keys.popitem(last=False)
            failures = self._failures.pop(key, 0)
            try:
                await self._sync(key)
            except Exception as error:
                if not isinstance(error, StatusError):
                    log.exception("a controller failed on %s", key)
                self._failures[key] = failures + 1
                self.add_after(key, _RETRY.delay(failures))
            await asyncio.sleep(0)
        self.worker = None
