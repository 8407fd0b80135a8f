"""Controls how one response is sent: a caller can hold it, pace it, or be called at a point in it.

An exchange has no gate until someone asks for one. From then on all its writes are queued, and the
writer checks the gate before it sends each chunk. Everything that a caller sets here is filed
under a key of the caller's choice, and `withdraw` undoes it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Literal, Protocol

from kubejam_base import realtime
from kubejam_wire.framing import Buffer, Headers

Unit = Literal["ready", "bytes", "writes"]
"""The point `ready` lies just before the headers are sent, and 0 `bytes` lies just after them."""

_PAUSE = object()


class Pace(Protocol):
    def allow(self, data: Buffer) -> int:
        """Return how many of these bytes may be sent now, which must be at least 1."""

    def pause(self, sent: int, whole: bool) -> float | None:
        """Return the seconds to wait after `sent` bytes, or None. `whole` says that they ended a write."""


class Gated(Protocol):
    """What a gate needs of its exchange."""

    gate: ResponseGate | None

    @property
    def started(self) -> bool: ...

    @property
    def over(self) -> bool: ...

    def send_head(self, status: int, headers: Headers) -> None: ...

    def pump_soon(self) -> None: ...


class ResponseGate:
    def __init__(self, exchange: Gated) -> None:
        self.head: tuple[int, Headers] | None = None
        """The status and headers wait here between the handler's `start` and their sending."""
        self.unsized = False
        """Whether to leave out Content-Length, so that the body may end anywhere."""
        self.gauges: dict[object, Callable[[], None]] = {}
        """Each is called whenever a write joins or leaves the queue, and once when it is withdrawn."""
        self.paces: dict[object, Pace] = {}
        self.last_sent = realtime.monotonic()
        self._exchange = exchange
        self._counts = {"ready": 0, "bytes": 0, "writes": 0}
        self._points: dict[object, tuple[Unit, int, Callable[[], None]]] = {}
        self._holds: set[object] = set()
        self._timers: dict[object, asyncio.TimerHandle] = {}

    @classmethod
    def of(cls, exchange: Gated) -> ResponseGate:
        """Return the gate of an exchange, giving it one if it has none."""
        if exchange.gate is None:
            exchange.gate = cls(exchange)
        return exchange.gate

    def call_after(self, key: object, count: int, unit: Unit, callback: Callable[[], None]) -> None:
        """Call back once `count` more bytes or writes have been sent, or when the headers are ready."""
        self._points[key] = unit, self._counts[unit] + count, callback
        self._exchange.pump_soon()

    def call_later(self, key: object, seconds: float, callback: Callable[[], None]) -> None:
        self._cancel_timer(key)
        if not self._exchange.over:
            self._timers[key] = asyncio.get_running_loop().call_later(seconds, callback)

    def hold(self, key: object, seconds: float | None = None) -> None:
        """Send nothing until the key is withdrawn, or until the seconds have passed."""
        self._holds.add(key)
        if seconds is not None:
            self.call_later(key, seconds, lambda: self.withdraw(key))

    def withdraw(self, key: object) -> None:
        self._cancel_timer(key)
        self._holds.discard(key)
        self._points.pop(key, None)
        if gauge := self.gauges.pop(key, None):
            gauge()
        if self.paces.pop(key, None) is not None:
            self.withdraw(_PAUSE)
        self._exchange.pump_soon()

    # The exchange calls the methods below.

    def admit(self) -> bool:
        """Run the callbacks that are due and send the headers. Return whether the body may follow."""
        exchange = self._exchange
        while exchange.started and not exchange.over:
            if self._call_due_point():
                continue
            if self._holds:
                return False
            if self.head is None:
                return True
            status, headers = self.head
            self.head = None
            exchange.send_head(status, [h for h in headers if not self.unsized or h[0] != "content-length"])
        return False

    def portion(self, data: Buffer) -> Buffer:
        """Return the part of a write that may be sent before the next callback or pause."""
        sent = self._counts["bytes"]
        limits = [count - sent for unit, count, _ in self._points.values() if unit == "bytes"]
        limits += (pace.allow(data) for pace in self.paces.values())
        return memoryview(data)[: min(limits)] if limits else data

    def passed(self, sent: int, *, whole: bool) -> None:
        """Count bytes that were sent. `whole` says that they completed a write."""
        if not sent:
            return
        self.last_sent = realtime.monotonic()
        self._counts["bytes"] += sent
        self._counts["writes"] += whole
        if pauses := [s for pace in self.paces.values() if (s := pace.pause(sent, whole)) is not None]:
            self.hold(_PAUSE, max(pauses))
        if whole:
            self.read_gauges()

    def read_gauges(self) -> None:
        for gauge in tuple(self.gauges.values()):
            gauge()

    def close(self) -> None:
        while self._timers:
            self._timers.popitem()[1].cancel()
        self._points.clear()
        self.gauges.clear()

    def _call_due_point(self) -> bool:
        for key, (unit, count, callback) in self._points.items():
            if self._counts[unit] >= count and (unit == "ready" or self.head is None):
                del self._points[key]
                callback()
                return True
        return False

    def _cancel_timer(self, key: object) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
