"""What every fault has. Each is a dataclass whose fields are the keys of its rule."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.journal.entry import Record
from kubejam_apiserver.front.journal.match import Match
from kubejam_base.errors import BadInput
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.gate import ResponseGate
from kubejam_wire.server.link import Link

if TYPE_CHECKING:
    from kubejam_apiserver.controlplane import ControlPlane
    from kubejam_apiserver.front.faults.rule import Rule
    from kubejam_apiserver.front.request import Request


class Reach(enum.Enum):
    """What a fault needs in order to act."""

    CONNECTION = enum.auto()
    STREAM = enum.auto()
    BODY = enum.auto()
    """A response whose headers have left."""
    EVENTS = enum.auto()
    """The same, of a watch."""


@dataclass(frozen=True, slots=True)
class Hit:
    """A rule and what it has matched: a request, or a connection that has none."""

    server: ControlPlane
    rule: Rule
    link: Link
    record: Record | None = None
    stream: Exchange | None = None

    @property
    def exchange(self) -> Exchange:
        assert self.stream is not None
        return self.stream

    @property
    def gate(self) -> ResponseGate:
        return ResponseGate.of(self.exchange)

    @property
    def is_watch(self) -> bool:
        return self.record is not None and self.record.action.verb == "watch"

    def draw(self) -> bool:
        """Whether the schedule has the rule fire now. If so, that is counted and journalled."""
        if fires := self.rule.draw():
            self.note()
        return fires

    def note(self) -> None:
        if self.record is not None and self.rule.name not in self.record.faults:
            self.record.faults += (self.rule.name,)


@dataclass(frozen=True, kw_only=True)
class Kind:
    """Whatever `fault:` can name: a fault, a preset of faults, or something that is done once."""

    async def check(self, server: ControlPlane) -> None:
        """Raise BadInput if the server's state rules it out."""

    async def prepare(self, server: ControlPlane) -> None:
        """Done first, when the rule is added."""

    def opening(self) -> Fault | None:
        """Then done to what is open, outside any schedule."""
        return None

    def standing(self) -> Fault | None:
        """What the rule does from then on."""
        return None


@dataclass(frozen=True, kw_only=True)
class Scheduled(Kind):
    match: Match = key(lambda value: Match(values.mapping(value)), Match({}))
    times: int | None = key(values.whole(1))
    skip: int = key(values.whole(0), 0)
    probability: float = key(values.fraction, 1.0)
    seed: int | None = key(values.whole(-(2**63), 2**64 - 1))
    duration: float | None = key(values.seconds_or_forever)

    @property
    def counted(self) -> bool:
        return self.times is not None or self.skip > 0


@dataclass(frozen=True, kw_only=True)
class Pointed(Scheduled):
    at: str | None = key(values.one_of("now", "request", "commit", "headers"))
    after_bytes: int | None = key(values.whole(0))
    after_events: int | None = key(values.whole(0))
    after_idle: float | None = key(values.seconds)

    def __post_init__(self) -> None:
        if sum(after is not None for after in (self.after_bytes, self.after_events, self.after_idle)) > 1:
            raise BadInput("a rule has one point; keep one of: after_bytes, after_events, after_idle")

    @property
    def deferred(self) -> bool:
        return (self.after_bytes, self.after_events, self.after_idle) != (None, None, None)


@dataclass(frozen=True, kw_only=True)
class Fault(Pointed):
    REACH: ClassVar[Reach] = Reach.STREAM
    DRAWS_ITSELF: ClassVar[bool] = False
    """`strike` only sets a trap, and the rule fires when that is sprung."""

    def standing(self) -> Fault:
        return self

    @property
    def point(self) -> str:
        """Where it meets a new request."""
        return "headers" if self.REACH in (Reach.BODY, Reach.EVENTS) else self.at or "request"

    @property
    def reaches_open(self) -> bool:
        return self.at in (None, "now")

    @property
    def reaches_idle(self) -> bool:
        """Whether it takes connections with no request open. They would use up a count unseen."""
        wanted = self.at == "now" or self.after_idle is not None or not self.counted
        return self.REACH is Reach.CONNECTION and wanted

    @property
    def life(self) -> float | None:
        """Seconds from when the rule is added until it ends."""
        return self.duration

    def suits(self, hit: Hit) -> bool:
        if hit.stream is None and self.after_bytes is not None:
            return False
        return hit.is_watch or (self.REACH is not Reach.EVENTS and self.after_events is None)

    def greet(self, hit: Hit) -> None:
        """A connection has been accepted. Nothing is known of it yet, and it may be for control."""

    def strike(self, hit: Hit) -> None:
        raise NotImplementedError

    async def strike_request(self, hit: Hit, request: Request) -> None:
        """Before it is handled, which it will be unless this ends it."""
        self.strike(hit)
