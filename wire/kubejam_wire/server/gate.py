"""Control over how one response leaves: hold it, pace it, or be called at a point in it.

An exchange has no gate until someone asks for one. With one, all its writes queue, and its pump
asks the gate before each. Whatever is set here belongs to a key, and `withdraw` undoes it.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Protocol

from kubejam_wire.framing import Buffer, Headers

if TYPE_CHECKING:
    from kubejam_wire.server.exchange import Exchange

Unit = Literal["ready", "bytes", "writes"]
"""`ready` comes before the headers leave. 0 bytes comes right after them."""

_PAUSE = object()


class Pace(Protocol):
    def allow(self, data: Buffer) -> int:
        """How much of it may leave now, from 1 up."""

    def pause(self, sent: int, whole: bool) -> float | None:
        """Seconds to wait after so many bytes, which may have completed a write. None goes on."""


class ResponseGate:
    def __init__(self, exchange: Exchange) -> None:
        self.head: tuple[int, Headers] | None = None
        """The status and headers, from the handler's `start` until they leave."""
        self.unsized = False
        """Leave out Content-Length, so that the body may end anywhere."""
        self.gauges: dict[object, Callable[[], None]] = {}
        """Called whenever a write joins or leaves the queue, and once when withdrawn."""
        self.paces: dict[object, Pace] = {}
        self.last_sent = time.monotonic()
        self._exchange = exchange
        self._counts = {"ready": 0, "bytes": 0, "writes": 0}
        self._points: dict[object, tuple[Unit, int, Callable[[], None]]] = {}
        self._holds: set[object] = set()
        self._timers: dict[object, asyncio.TimerHandle] = {}

    @classmethod
    def of(cls, exchange: Exchange) -> ResponseGate:
        if exchange.gate is None:
            exchange.gate = cls(exchange)
        return exchange.gate

    def call_after(self, key: object, count: int, unit: Unit, callback: Callable[[], None]) -> None:
        """Counted from now."""
        self._points[key] = unit, self._counts[unit] + count, callback
        self._exchange.link.enqueue(self._exchange)

    def call_later(self, key: object, seconds: float, callback: Callable[[], None]) -> None:
        self._cancel_timer(key)
        if not self._exchange.over:
            self._timers[key] = asyncio.get_running_loop().call_later(seconds, callback)

    def hold(self, key: object, seconds: float | None = None) -> None:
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
        self._exchange.link.enqueue(self._exchange)

    # For the exchange.

    def admit(self) -> bool:
        """Pass the points that are due, and the headers. Then: may data leave?"""
        exchange = self._exchange
        while exchange.started and not exchange.over:
            if self._call_due_point():
                continue
            if self._holds:
                return False
            if self.head is None:
                return True
            (status, headers), self.head = self.head, None
            exchange.send_head(status, [h for h in headers if not self.unsized or h[0] != "content-length"])
        return False

    def portion(self, data: Buffer) -> Buffer:
        sent = self._counts["bytes"]
        limits = [count - sent for unit, count, _ in self._points.values() if unit == "bytes"]
        limits += (pace.allow(data) for pace in self.paces.values())
        return memoryview(data)[: min(limits)] if limits else data

    def passed(self, sent: int, *, whole: bool) -> None:
        if not sent:
            return
        self.last_sent = time.monotonic()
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
