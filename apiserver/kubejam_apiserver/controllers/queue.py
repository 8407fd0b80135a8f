"""The work queue that every controller uses.

- A key waits in the queue at most once, and is never synced by two workers at the same time.
- A key whose sync raises is retried with exponential back-off. The changes that the failed sync
  made itself do not bring the retry forward, so a failing key cannot spin.
- The event loop gets a turn after each key, so a backlog holds up no request.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from kubejam_apiserver.controllers.actions import acting_user
from kubejam_apiserver.controllers.clock import ControllerClock
from kubejam_apiserver.status import StatusError
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.ratelimit import Backoff

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_RETRY = Backoff(0.05, 60)
_PAUSE_PER_OBJECT = 0.002
_OBJECTS_WITHOUT_PAUSE = 10


class WorkQueue(Generic[K]):
    def __init__(
        self, sync: Callable[[K], Awaitable[None]], clock: ControllerClock, tasks: Tasks, workers: int = 1
    ) -> None:
        self.workers: set[asyncio.Task[None]] = set()
        """A worker exists only while there is work."""
        self._sync = sync
        self._clock = clock
        self._tasks = tasks
        self._most_workers = workers
        self._user = acting_user.get()
        self._closed = False
        self._waiting: OrderedDict[K, None] = OrderedDict()
        self._syncing: set[K] = set()
        self._paused: dict[K, asyncio.TimerHandle] = {}
        self._added_meanwhile: set[K] = set()
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._failures: dict[K, int] = {}

    def __repr__(self) -> str:
        return f"<WorkQueue {len(self._waiting)} waiting, {len(self._failures)} failing>"

    def add(self, key: K) -> None:
        if key in self._syncing or key in self._paused:
            self._added_meanwhile.add(key)
        elif not self._closed:
            self._waiting[key] = None
            self._start_worker()

    def add_after(self, key: K, seconds: float) -> None:
        """Add a key after some emulated seconds. Of several delays for one key, the first to end counts."""
        due = self._clock.now() + seconds
        if self._closed or (key in self._timers and self._timers[key][0] <= due):
            return
        self.cancel_timer(key)
        self._timers[key] = due, self._clock.emulated.call_later(seconds, lambda: self._on_timer(key))

    def cancel_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer[1].cancel()

    def pace(self, key: K, objects: int) -> None:
        """Delay the key's next sync in proportion to the objects that its current one looks at.

        A sync that must look at all of N objects would cost N² if each one's change started it
        again. With the pause, one sync covers many changes.
        """
        if objects > _OBJECTS_WITHOUT_PAUSE and key not in self._paused:
            loop = asyncio.get_running_loop()
            self._paused[key] = loop.call_later(objects * _PAUSE_PER_OBJECT, self._end_pause, key)

    def follow_clock(self) -> None:
        """Set the timers again after the clock has jumped, and add the keys that are now due."""
        for key, (due, _) in list(self._timers.items()):
            self.cancel_timer(key)
            if (left := due - self._clock.now()) > 0:
                self.add_after(key, left)
            else:
                self.add(key)

    def close(self) -> None:
        self._closed = True
        self._waiting.clear()
        for handle in (*self._paused.values(), *(handle for _, handle in self._timers.values())):
            handle.cancel()

    def _on_timer(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    def _end_pause(self, key: K) -> None:
        del self._paused[key]
        self._add_if_changed(key)

    def _add_if_changed(self, key: K) -> None:
        if key in self._added_meanwhile:
            self._added_meanwhile.remove(key)
            self.add(key)

    def _start_worker(self) -> None:
        if self._waiting and len(self._syncing) == len(self.workers) < self._most_workers:
            self.workers.add(self._tasks.spawn(self._work()))

    async def _work(self) -> None:
        acting_user.set(self._user)
        while self._waiting:
            key, _ = self._waiting.popitem(last=False)
            self._syncing.add(key)
            self._start_worker()
            await self._attempt(key)
            self._syncing.remove(key)
            self._add_if_changed(key)
            await asyncio.sleep(0)
        self.workers.discard(asyncio.current_task())

    async def _attempt(self, key: K) -> None:
        failures = self._failures.pop(key, 0)
        try:
            await self._sync(key)
        except Exception as error:
            if not isinstance(error, StatusError):
                log.exception("a controller failed on %s", key)
            self._failures[key] = failures + 1
            self._added_meanwhile.discard(key)
            self.add_after(key, _RETRY.delay(failures))
