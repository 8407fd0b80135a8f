"""How events reach a sink: while their request waits, or in batches from a bounded buffer.

A full buffer drops the new event, and the request succeeds. A webhook gets its batches side by
side, so one that hangs does not fill the buffer: its batches pile up in flight instead.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from kubejam_apiserver.front.audit.counters import Counters
from kubejam_apiserver.front.audit.event import Event, truncated
from kubejam_apiserver.front.audit.settings import BackendSettings
from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.ratelimit import TokenBucket

log = logging.getLogger(__name__)

_BATCHES_IN_FLIGHT = 1000
# Deliveries outlive requests whose clients have left, so streams alone do not bound them.
_BLOCKED_EVENTS = 10_000
_BYTES_PER_WRITE = 256 << 10
_SECONDS_BETWEEN_COMPLAINTS = 10


class DeliveryError(Exception):
    pass


class Sink(Protocol):
    name: str
    serial: bool
    """Whether events are written one after another, so that the reader cannot see the batches."""

    def encode(self, event: Event) -> bytes: ...

    async def deliver(self, events: Sequence[bytes]) -> None:
        """Deliver a batch, or raise DeliveryError after giving up."""

    async def aclose(self) -> None: ...


class Backend:
    """Delivers each event while its request waits, which is what the blocking modes do."""

    def __init__(self, sink: Sink, settings: BackendSettings, counters: Counters) -> None:
        self.settings = settings
        self._sink = sink
        self._counters = counters
        self._tasks = Tasks()
        self._held = 0
        self._empty = asyncio.Event()
        self._empty.set()
        self._complained: dict[str, float] = {}

    def take(self, event: Event) -> asyncio.Future[bool] | None:
        """Accept an event. If the request must wait, return a future that says whether it was stored."""
        if (data := self._encode(event)) is None:
            return None
        stored = asyncio.get_running_loop().create_future()
        if self._held >= _BLOCKED_EVENTS:
            self._lose(self._sink.name, 1, f"{self._held} events are waiting already")
            stored.set_result(False)
        else:
            self._account([data], +1)
            self._tasks.spawn(self._deliver([data], stored))
        return stored

    async def aclose(self, timeout: float) -> None:
        """Deliver the events that are held, giving up after `timeout` real seconds."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._empty.wait(), timeout)
        if self._held:
            log.warning("audit %s: gave up on %d events at shutdown", self._sink.name, self._held)
        await self._tasks.aclose()
        await self._sink.aclose()

    def _encode(self, event: Event) -> bytes | None:
        data = self._sink.encode(event)
        limit = self.settings.truncate_max_event_size
        if not self.settings.truncate_enabled or len(data) <= limit:
            return data
        if len(data := self._sink.encode(truncated(event))) <= limit:
            return data
        self._lose("truncate", 1, f"an event is over {limit} bytes even without its bodies")
        return None

    async def _deliver(self, events: list[bytes], stored: asyncio.Future[bool] | None = None) -> None:
        succeeded = False
        try:
            await self._sink.deliver(events)
            succeeded = True
        except DeliveryError as error:
            self._lose(self._sink.name, len(events), str(error))
        finally:
            self._account(events, -1)
            if stored is not None and not stored.done():
                stored.set_result(succeeded)

    def _account(self, events: list[bytes], sign: int) -> None:
        self._held += sign * len(events)
        self._counters.held_events += sign * len(events)
        self._counters.held_bytes += sign * sum(map(len, events))
        if self._held:
            self._empty.clear()
        else:
            self._empty.set()

    def _lose(self, plugin: str, count: int, why: str) -> None:
        errors = self._counters.errors
        now = realtime.monotonic()
        errors[plugin] += count
        if now >= self._complained.get(plugin, now):
            self._complained[plugin] = now + _SECONDS_BETWEEN_COMPLAINTS
            log.warning("audit %s: %s (events lost so far: %d)", self._sink.name, why, errors[plugin])


class BatchBackend(Backend):
    def __init__(self, sink: Sink, settings: BackendSettings, counters: Counters, clock: Clock) -> None:
        super().__init__(sink, settings, counters)
        self._clock = clock
        self._buffer: deque[bytes] = deque()
        self._arrived = asyncio.Event()
        self._closing = False
        self._slots = asyncio.Semaphore(1 if sink.serial else _BATCHES_IN_FLIGHT)
        self._ahead = 0
        """The events beyond one batch that a serial sink has been given. They still count as buffered."""
        self._throttle = None
        if settings.batch_throttle_enable:
            self._throttle = TokenBucket(clock, settings.batch_throttle_qps, settings.batch_throttle_burst)
        self._tasks.spawn(self._run())

    def take(self, event: Event) -> None:
        if len(self._buffer) + self._ahead >= self.settings.batch_buffer_size:
            self._lose("buffered", 1, "audit buffer queue blocked")
        elif (data := self._encode(event)) is not None:
            self._buffer.append(data)
            self._account([data], +1)
            self._arrived.set()

    async def aclose(self, timeout: float) -> None:
        self._closing = True
        self._arrived.set()
        await super().aclose(timeout)

    async def _run(self) -> None:
        while True:
            await self._slots.acquire()
            self._ahead = 0
            batch = await self._collect()
            if self._throttle is not None:
                await self._wait_for_token(self._throttle)
            elif self._sink.serial:
                self._take_ahead(batch)
            self._tasks.spawn(self._deliver(batch)).add_done_callback(lambda _: self._slots.release())

    async def _collect(self) -> list[bytes]:
        """Return a batch once it is full, or at the next tick of a timer that runs every `batch_max_wait`."""
        settings = self.settings
        buffer = self._buffer
        began = realtime.monotonic()
        while not buffer:
            await self._arrival()
        batch = [buffer.popleft()]
        room = settings.truncate_max_batch_size - len(batch[0])
        wait = self._clock.real(settings.batch_max_wait)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait and wait - (realtime.monotonic() - began) % wait):
                while len(batch) < settings.batch_max_size and (buffer or not self._closing):
                    if not buffer:
                        await self._arrival()
                    elif (room := room - len(buffer[0])) < 0 and settings.truncate_enabled:
                        break
                    else:
                        batch.append(buffer.popleft())
        return batch

    async def _wait_for_token(self, throttle: TokenBucket) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._clock.real(delay := throttle.reserve())):
                while delay and not self._closing:
                    await self._arrival()

    def _take_ahead(self, batch: list[bytes]) -> None:
        """Add more buffered events to a batch, because one event in each turn of a busy loop is too slow."""
        room = _BYTES_PER_WRITE
        while self._buffer and (room := room - len(self._buffer[0])) >= 0:
            batch.append(self._buffer.popleft())
            self._ahead += 1

    async def _arrival(self) -> None:
        self._arrived.clear()
        await self._arrived.wait()
