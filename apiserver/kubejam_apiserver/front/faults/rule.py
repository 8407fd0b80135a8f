"""A rule in force: its schedule, and its count of firings."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import msgspec

from kubejam_wire.server.link import Link

if TYPE_CHECKING:
    from kubejam_apiserver.front.faults.fault import Fault


class RuleStatus(msgspec.Struct, frozen=True, omit_defaults=True):
    id: int
    fault: str
    fired: int
    active: bool
    """Whether a new request could still fire it."""
    rule: dict[str, Any]
    token: str | None = None
    """Only in the answer to `rotate_token`."""


class Rule:
    """It is also the key under which its fault holds connections and responses."""

    def __init__(
        self, number: int, given: dict[str, Any], fault: Fault | None, release: Callable[[Rule], None]
    ) -> None:
        self.id = number
        self.name: str = given["fault"]
        self.fault = fault
        self.fired = 0
        self.ended = asyncio.Event()
        self.links: WeakSet[Link] = WeakSet()
        """The connections that it has taken, or whose idleness it times."""
        self.refusing_until = 0.0
        self._given = given
        self._release = release
        self._skipped = 0
        self._random = random.Random(fault.seed if fault else None)
        self._timers: dict[object, asyncio.TimerHandle] = {}

    def __repr__(self) -> str:
        return f"<Rule {self.id} {self.name}, fired {self.fired}>"

    @property
    def spent(self) -> bool:
        return self.fault is None or self.ended.is_set() or self.fired == self.fault.times

    @property
    def active(self) -> bool:
        return self.fault is not None and not self.spent and self.fault.at != "now"

    def status(self) -> RuleStatus:
        return RuleStatus(self.id, self.name, self.fired, self.active, self._given)

    def draw(self) -> bool:
        if self.fault is None or self.spent:
            return False
        if self._skipped < self.fault.skip:
            self._skipped += 1
            return False
        fires = self._random.random() < self.fault.probability
        self.fired += fires
        return fires

    def call_later(self, key: object, seconds: float, callback: Callable[[], None]) -> None:
        """Unless the rule ends first, or has a timer under that key already."""

        def ring() -> None:
            del self._timers[key]
            callback()

        if key not in self._timers and not self.ended.is_set():
            self._timers[key] = asyncio.get_running_loop().call_later(seconds, ring)

    def end_after(self, seconds: float | None) -> None:
        if seconds is not None:
            self.call_later(self, seconds, self.end)

    def end(self) -> None:
        if not self.ended.is_set():
            self.ended.set()
            while self._timers:
                self._timers.popitem()[1].cancel()
            self._release(self)
