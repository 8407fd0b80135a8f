"""Faults of a watch: an event that storage never sent, and a buffer that a slow reader overflows."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

from dataclasses import dataclass
from typing import Any

import msgspec

from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.context import FaultContext
from kubejam_apiserver.front.faults.fault import Fault, Scope, Target
from kubejam_apiserver.front.faults.response import failure
from kubejam_apiserver.front.faults.values import key
from kubejam_base.errors import BadInput
from kubejam_wire.server.gate import ResponseGate


@dataclass(frozen=True, kw_only=True)
class Inject(Fault):
    SCOPE = Scope.EVENTS

    type: str = key(values.one_of("ERROR", "BOOKMARK", "ADDED", "MODIFIED", "DELETED"), "ERROR")
    object: dict[str, Any] | None = key(values.mapping)
    end: bool | None = key(values.truth)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.object is None and self.type not in ("ERROR", "BOOKMARK"):
            raise BadInput(f"an event of type {self.type} needs an object")

    async def check(self, context: FaultContext) -> None:
        if self.object is None and self.type == "BOOKMARK":
            context.require_emulation()

    def apply(self, target: Target) -> None:
        ends = self.type == "ERROR" if self.end is None else self.end
        if self.object is None and self.type == "BOOKMARK":
            # A real bookmark must follow the events that it covers, so storage sends it.
            if watch := target.context.find_watch(target.exchange):
                watch.force_bookmark()
            if ends:
                target.exchange.end()
            return
        encode_event = target.context.backend.watch_encoding(target.exchange).event
        line = encode_event(
            self.type, msgspec.json.encode(failure(410) if self.object is None else self.object)
        )
        if ends:
            target.exchange.truncate(line, between_writes=True)
        else:
            target.exchange.interject(line)


@dataclass(frozen=True, kw_only=True)
class WatchBuffer(Fault):
    SCOPE = Scope.EVENTS
    FIRES_LATER = True

    size: int = key(values.whole(1), 10)
    grace: float = key(values.seconds, 0.1)
    overflow: str = key(values.one_of("close", "resume"), "close")

    async def check(self, context: FaultContext) -> None:
        if self.overflow == "resume":
            context.require_emulation()

    def apply(self, target: Target) -> None:
        target.gate.gauges[target.rule] = _Buffer(self, target).read


class _Buffer:
    """Counts the events that wait behind the one being sent.

    kube-apiserver has one dispatcher for each resource. When a buffer is full it waits for room,
    and so does every other watch of that resource. If none comes, it closes the watch.
    """

    def __init__(self, fault: WatchBuffer, target: Target) -> None:
        self._fault = fault
        self._target = target
        self._state = "flowing"
        self._waiting: list[ResponseGate] = []

    def read(self) -> None:
        queued = 0 if self._target.rule.ended.is_set() else self._target.exchange.queued
        full = queued - 1 > self._fault.size
        if self._state == "flowing" and full:
            # The connection gets a turn first: a burst within one turn is not a slow reader.
            self._state = "full"
            self._target.gate.call_later(self._target.rule, 0, self._overflow)
        elif self._state in ("full", "waiting") and not full:
            self._state = "flowing"
            self._let_others_go()
        elif self._state == "paused" and not queued:
            self._state = "flowing"
            if watch := self._target.context.find_watch(self._target.exchange):
                watch.resume()

    def _overflow(self) -> None:
        target = self._target
        if self._state != "full" or target.exchange.ended:
            return
        watch = target.context.find_watch(target.exchange)
        if watch is not None and self._fault.overflow == "resume":
            self._state = "paused" if target.try_fire() else "spared"
            if self._state == "paused":
                watch.pause()
            return
        self._state = "waiting"
        for exchange in () if target.rule.spent or watch is None else watch.neighbours():
            # A watch with a buffer of its own would mistake this wait for a slow reader.
            if not (gate := ResponseGate.of(exchange)).gauges:
                gate.hold(self, self._fault.grace)
                self._waiting.append(gate)
        target.gate.call_later(target.rule, self._fault.grace, self._give_up)

    def _give_up(self) -> None:
        if self._state == "waiting":
            self._state = "spared"
            self._let_others_go()
            if self._target.try_fire():
                self._target.exchange.truncate(between_writes=True)

    def _let_others_go(self) -> None:
        while self._waiting:
            self._waiting.pop().withdraw(self)
