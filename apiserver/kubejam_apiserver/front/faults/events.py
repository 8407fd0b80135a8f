"""Faults of a watch: an event that storage never sent, and a buffer that a slow reader fills."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

from dataclasses import dataclass
from typing import Any

import msgspec

from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.fault import Fault, Hit, Reach
from kubejam_apiserver.front.faults.response import failure
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.routes.views import event_line
from kubejam_base.errors import BadInput
from kubejam_wire.server.gate import ResponseGate


@dataclass(frozen=True, kw_only=True)
class Inject(Fault):
    REACH = Reach.EVENTS

    type: str = key(values.one_of("ERROR", "BOOKMARK", "ADDED", "MODIFIED", "DELETED"), "ERROR")
    object: dict[str, Any] | None = key(values.mapping)
    end: bool | None = key(values.truth)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.object is None and self.type not in ("ERROR", "BOOKMARK"):
            raise BadInput(f"an event of type {self.type} needs an object")

    def strike(self, hit: Hit) -> None:
        ends = self.type == "ERROR" if self.end is None else self.end
        if self.object is None and self.type == "BOOKMARK":
            # A true one keeps its place behind the events that it vouches for.
            if watch := hit.server.watches.find(hit.exchange):
                watch.force_bookmark()
            if ends:
                hit.exchange.end()
            return
        line = event_line(
            self.type, msgspec.json.encode(failure(410) if self.object is None else self.object)
        )
        if ends:
            hit.exchange.truncate(line, between_writes=True)
        else:
            hit.exchange.interject(line)


@dataclass(frozen=True, kw_only=True)
class WatchBuffer(Fault):
    REACH = Reach.EVENTS
    DRAWS_ITSELF = True

    size: int = key(values.whole(1), 10)
    grace: float = key(values.seconds, 0.1)
    overflow: str = key(values.one_of("close", "resume"), "close")

    def strike(self, hit: Hit) -> None:
        hit.gate.gauges[hit.rule] = _Buffer(self, hit).read


class _Buffer:
    """It holds the events that wait behind the one being sent.

    kube-apiserver has one dispatcher for each resource. When a buffer is full it waits for room,
    and so does every other watch of that resource. If none comes, it closes the watch.
    """

    def __init__(self, fault: WatchBuffer, hit: Hit) -> None:
        self._fault = fault
        self._hit = hit
        self._state = "flowing"
        self._waiting: list[ResponseGate] = []

    def read(self) -> None:
        queued = 0 if self._hit.rule.ended.is_set() else self._hit.exchange.queued
        full = queued - 1 > self._fault.size
        if self._state == "flowing" and full:
            # The connection gets a turn first: a burst within one turn is not a slow reader.
            self._state = "full"
            self._hit.gate.call_later(self._hit.rule, 0, self._overflow)
        elif self._state in ("full", "waiting") and not full:
            self._state = "flowing"
            self._let_others_go()
        elif self._state == "paused" and not queued:
            self._state = "flowing"
            if watch := self._hit.server.watches.find(self._hit.exchange):
                watch.resume()

    def _overflow(self) -> None:
        hit = self._hit
        if self._state != "full" or not (watch := hit.server.watches.find(hit.exchange)):
            return
        if self._fault.overflow == "resume":
            self._state = "paused" if hit.draw() else "spared"
            if self._state == "paused":
                watch.pause()
            return
        self._state = "waiting"
        for exchange in () if hit.rule.spent else hit.server.watches.beside(watch):
            # One with a buffer of its own would take the wait for its reader's slowness.
            if not (gate := ResponseGate.of(exchange)).gauges:
                gate.hold(self, self._fault.grace)
                self._waiting.append(gate)
        hit.gate.call_later(hit.rule, self._fault.grace, self._give_up)

    def _give_up(self) -> None:
        if self._state == "waiting":
            self._state = "spared"
            self._let_others_go()
            if self._hit.draw():
                self._hit.exchange.truncate(between_writes=True)

    def _let_others_go(self) -> None:
        while self._waiting:
            self._waiting.pop().withdraw(self)
