"""Faults of the control plane itself. They match no request, and last until their rule ends."""

from dataclasses import dataclass

from kubejam_apiserver.front.backend import CapacityLimit, Undo
from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.connection import Disconnect
from kubejam_apiserver.front.faults.context import FaultContext
from kubejam_apiserver.front.faults.fault import Condition, Fault, Kind
from kubejam_apiserver.front.faults.values import key
from kubejam_base.checking.values import number
from kubejam_base.errors import BadInput


@dataclass(frozen=True, kw_only=True)
class Lag(Condition):
    delay: float | None = key(values.seconds)
    frozen: bool | None = key(values.truth)

    def __post_init__(self) -> None:
        if self.frozen is not None and self.frozen == (self.delay is not None):
            raise BadInput("a cache either has a delay, such as delay: 2s, or is frozen")

    async def begin(self, context: FaultContext) -> Undo:
        emulation = context.require_emulation()
        return emulation.lag(self.backend, await emulation.revision(), self.delay)


@dataclass(frozen=True, kw_only=True)
class Drain(Condition):
    async def begin(self, context: FaultContext) -> Undo:
        return context.require_emulation().drain(self.backend)


@dataclass(frozen=True, kw_only=True)
class Shutdown(Condition):
    async def begin(self, context: FaultContext) -> Undo:
        return context.require_emulation().shut_down(self.backend)


@dataclass(frozen=True, kw_only=True)
class Capacity(Condition):
    cores: float = key(number(0.001, 1000), 1.0)
    cost: float = key(number(0, 1_000_000), 1.0)
    seats: int | None = key(values.whole(1))
    queue: int = key(values.whole(0, 100_000), 0)

    def __post_init__(self) -> None:
        if self.queue and self.seats is None:
            raise BadInput("requests wait in a queue only for seats; set seats too")

    async def begin(self, context: FaultContext) -> Undo:
        limit = CapacityLimit(self.cores, self.cost, self.seats, self.queue)
        return context.require_emulation().limit(self.backend, limit)


@dataclass(frozen=True, kw_only=True)
class Rewind(Kind):
    revision: int | None = key(values.revision)
    bump: int = key(values.whole(0, 2**62), 0)

    def __post_init__(self) -> None:
        if self.revision is None:
            raise BadInput("set revision to the resourceVersion of a list, which the store goes back to")

    async def check(self, context: FaultContext) -> None:
        context.require_emulation().check_rewind(self.revision or 0)

    async def on_add(self, context: FaultContext) -> None:
        await context.require_emulation().rewind(self.revision or 0, self.bump)

    def initial_fault(self) -> Fault:
        return Disconnect(at="now")
