"""A rule in force: its schedule, its timers, and how often it has fired."""

import asyncio
import random
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakSet

import msgspec

from kubejam_wire.server.link import Link


class RuleStatus(msgspec.Struct, frozen=True, omit_defaults=True):
    id: int
    fault: str
    fired: int
    active: bool
    """Whether a new request could still fire it."""
    rule: dict[str, Any]
    token: str | None = None
    """The new token. Only the reply to `rotate_token` has it."""


class Schedule(NamedTuple):
    """Which of its matches a rule fires on."""

    times: int | None
    skip: int = 0
    probability: float = 1.0
    seed: int | None = None
    open_streams_only: bool = False


class Rule:
    """A fault uses its rule as the key for whatever it sets on connections and responses."""

    def __init__(
        self, number: int, given: dict[str, Any], schedule: Schedule, on_end: Callable[["Rule"], None]
    ) -> None:
        self.id = number
        self.name: str = given["fault"]
        self.fired = 0
        self.ended = asyncio.Event()
        self.links: WeakSet[Link] = WeakSet()
        """The connections that it has fired on, or whose idle time it is measuring."""
        self.refusing_until = 0.0
        """Until this monotonic time it applies to every match, outside its schedule."""
        self._given = given
        self._schedule = schedule
        self._on_end = on_end
        self._skipped = 0
        self._random = random.Random(schedule.seed)
        self._timers: dict[object, asyncio.TimerHandle] = {}

    def __repr__(self) -> str:
        return f"<Rule {self.id} {self.name}, fired {self.fired}>"

    @property
    def spent(self) -> bool:
        return self.ended.is_set() or self.fired == self._schedule.times

    @property
    def active(self) -> bool:
        return not self.spent and not self._schedule.open_streams_only

    def status(self) -> RuleStatus:
        return RuleStatus(self.id, self.name, self.fired, self.active, self._given)

    def try_fire(self) -> bool:
        """Count one match against the schedule, and return whether the rule fires on it."""
        if self.spent:
            return False
        if self._skipped < self._schedule.skip:
            self._skipped += 1
            return False
        fires = self._random.random() < self._schedule.probability
        self.fired += fires
        return fires

    def call_later(self, key: object, seconds: float, callback: Callable[[], None]) -> None:
        """Set a timer that ends with the rule. Do nothing if the key has a timer already."""

        def on_timer() -> None:
            del self._timers[key]
            callback()

        if key not in self._timers and not self.ended.is_set():
            self._timers[key] = asyncio.get_running_loop().call_later(seconds, on_timer)

    def end_after(self, seconds: float | None) -> None:
        if seconds is not None:
            self.call_later(self, seconds, self.end)

    def end(self) -> None:
        if not self.ended.is_set():
            self.ended.set()
            self.refusing_until = 0.0
            while self._timers:
                self._timers.popitem()[1].cancel()
            self._on_end(self)
