"""The base classes of faults. Each fault is a dataclass whose fields are the keys of its rule."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import ClassVar

from kubejam_apiserver.calls import Send, WebhookReply
from kubejam_apiserver.front.backend import Undo
from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.context import FaultContext
from kubejam_apiserver.front.faults.rule import Rule, Schedule
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.journal.entry import Record
from kubejam_apiserver.front.journal.match import Match
from kubejam_apiserver.front.request import Request
from kubejam_base.errors import BadInput
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.gate import ResponseGate
from kubejam_wire.server.link import Link


class Scope(enum.Enum):
    """What a fault acts on."""

    CONNECTION = enum.auto()
    STREAM = enum.auto()
    BODY = enum.auto()
    """The body of a response whose headers have been sent."""
    EVENTS = enum.auto()
    """The events of a watch whose headers have been sent."""


@dataclass(frozen=True, slots=True)
class Target:
    """What a rule has matched: a request, or a connection that has no request open."""

    context: FaultContext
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

    def try_fire(self) -> bool:
        """Return whether the rule's schedule fires on this match, and if so put that in the journal."""
        if fires := self.rule.try_fire():
            self.note_in_journal()
        return fires

    def note_in_journal(self) -> None:
        if self.record is not None:
            self.record.note_fault(self.rule.name)


@dataclass(frozen=True, kw_only=True)
class Kind:
    """Whatever the key `fault` can name: a fault, a combination of faults, or an action done once."""

    async def check(self, context: FaultContext) -> None:
        """Raise BadInput if the rule cannot be added to the server as it is now."""

    async def on_add(self, context: FaultContext) -> None:
        """Act on the server when the rule is added, before any fault is applied."""

    def initial_fault(self) -> Fault | None:
        """Return a fault to apply once to the open streams, outside the rule's schedule."""
        return None

    def lasting_fault(self) -> Fault | None:
        """Return the fault that the rule applies for as long as it is in force."""
        return None


@dataclass(frozen=True, kw_only=True)
class Condition(Kind):
    """A state of one apiserver, or of all of them, that lasts until its rule ends."""

    backend: int | None = key(values.whole(0))
    duration: float | None = key(values.seconds_or_forever)

    async def check(self, context: FaultContext) -> None:
        context.require_emulation().check_backend(self.backend)

    async def begin(self, context: FaultContext) -> Undo:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Scheduled(Kind):
    """The keys that say which requests a rule matches, and which of those it fires on."""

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
class AtPoint(Scheduled):
    """The keys that say at which point of a request a rule fires."""

    at: str | None = key(values.one_of("now", "request", "commit", "headers"))
    after_bytes: int | None = key(values.whole(0))
    after_events: int | None = key(values.whole(0))
    after_idle: float | None = key(values.seconds)

    def __post_init__(self) -> None:
        if sum(after is not None for after in (self.after_bytes, self.after_events, self.after_idle)) > 1:
            raise BadInput("a rule has one point; keep one of: after_bytes, after_events, after_idle")

    @property
    def deferred(self) -> bool:
        """Whether it waits for a number of bytes or events, or for idle time."""
        return (self.after_bytes, self.after_events, self.after_idle) != (None, None, None)


@dataclass(frozen=True, kw_only=True)
class Fault(AtPoint):
    SCOPE: ClassVar[Scope] = Scope.STREAM
    FIRES_LATER: ClassVar[bool] = False
    """True if `apply` only sets up a condition, and the fault calls `try_fire` when that is met."""

    def lasting_fault(self) -> Fault:
        return self

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.times, self.skip, self.probability, self.seed, self.at == "now")

    @property
    def point(self) -> str:
        """The point at which it is applied to a new request."""
        return "headers" if self.SCOPE in (Scope.BODY, Scope.EVENTS) else self.at or "request"

    @property
    def applies_to_open_streams(self) -> bool:
        return self.at in (None, "now")

    @property
    def applies_to_idle_connections(self) -> bool:
        """A counted rule leaves them alone, since they would use up its count with no visible effect."""
        wanted = self.at == "now" or self.after_idle is not None or not self.counted
        return self.SCOPE is Scope.CONNECTION and wanted

    @property
    def applies_to_webhook_calls(self) -> bool:
        return type(self).apply_to_call is not Fault.apply_to_call and not self.deferred and self.at != "now"

    @property
    def lifetime(self) -> float | None:
        """The seconds from when the rule is added until it ends."""
        return self.duration

    def can_apply(self, target: Target) -> bool:
        if target.stream is None and self.after_bytes is not None:
            return False
        return target.is_watch or (self.SCOPE is not Scope.EVENTS and self.after_events is None)

    def on_accept(self, target: Target) -> None:
        """Act on a new connection. Its client is not known yet, and it may carry control requests."""

    def apply(self, target: Target) -> None:
        raise NotImplementedError

    async def apply_before_handling(self, target: Target, request: Request) -> None:
        """Apply the fault to a request that has just come. It is handled next, unless this ends it."""
        self.apply(target)

    async def apply_to_call(self, rule: Rule, send: Send) -> WebhookReply:
        """Make the server's call to a webhook, with the fault."""
        raise NotImplementedError
