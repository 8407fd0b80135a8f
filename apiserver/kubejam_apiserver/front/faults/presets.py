"""Actions that are done once, and common incidents that are combinations of other faults."""

from dataclasses import dataclass, fields
from typing import Any

from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.connection import Blackhole, Disconnect
from kubejam_apiserver.front.faults.context import FaultContext
from kubejam_apiserver.front.faults.events import Inject
from kubejam_apiserver.front.faults.fault import AtPoint, Fault, Kind, Scheduled
from kubejam_apiserver.front.faults.response import EndBody, Respond
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.journal.match import Match
from kubejam_base.errors import BadInput

_WRITES = ["create", "update", "patch", "delete", "deletecollection"]


def _keys(preset: Scheduled, base: type[Scheduled], **changes: Any) -> dict[str, Any]:
    return {field.name: getattr(preset, field.name) for field in fields(base)} | changes


@dataclass(frozen=True, kw_only=True)
class Compact(Kind):
    revision: int | None = key(values.revision)

    async def check(self, context: FaultContext) -> None:
        emulation = context.require_emulation()
        if self.revision and self.revision > (latest := await emulation.revision()):
            raise BadInput(f"compact: revision {self.revision} is in the future; the latest is {latest}")

    async def on_add(self, context: FaultContext) -> None:
        await context.require_emulation().compact(self.revision)


@dataclass(frozen=True, kw_only=True)
class RotateToken(Kind):
    async def on_add(self, context: FaultContext) -> None:
        context.token.rotate()


@dataclass(frozen=True, kw_only=True)
class Restart(Kind):
    duration: float | None = key(values.seconds_or_forever, 1.0)

    async def check(self, context: FaultContext) -> None:
        context.require_emulation()

    async def on_add(self, context: FaultContext) -> None:
        await context.require_emulation().compact()

    def initial_fault(self) -> Fault:
        return Disconnect(at="now")

    def lasting_fault(self) -> Fault:
        return Respond(status=503, headers={"retry-after": "1"}, duration=self.duration)


@dataclass(frozen=True, kw_only=True)
class IdleTimeout(Scheduled):
    after_idle: float = key(values.seconds, 1.0)
    mode: str = key(values.one_of("blackhole", "fin", "rst"), "blackhole")

    def lasting_fault(self) -> Fault:
        keys = _keys(self, Scheduled, after_idle=self.after_idle)
        return Blackhole(**keys) if self.mode == "blackhole" else Disconnect(**keys, mode=self.mode)


@dataclass(frozen=True, kw_only=True)
class LostReply(Scheduled):
    mode: str = key(values.one_of("fin", "rst"), "fin")

    def lasting_fault(self) -> Fault:
        match = Match({"verb": _WRITES, **self.match.given})
        return Disconnect(**_keys(self, Scheduled, match=match), at="commit", mode=self.mode)


@dataclass(frozen=True, kw_only=True)
class ExpireWatch(AtPoint):
    form: str = key(values.one_of("event", "status", "empty"), "event")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.form != "event" and (self.deferred or self.at not in (None, "request")):
            raise BadInput(
                f"the form {self.form} answers new watches; leave the point out, or set at: request"
            )

    def initial_fault(self) -> Fault | None:
        """The forms `status` and `empty` answer a new watch, so end the open ones to make clients ask."""
        return None if self.form == "event" or self.at else EndBody(match=self._watches())

    def lasting_fault(self) -> Fault:
        if self.form == "event":
            return Inject(**_keys(self, AtPoint))
        keys = _keys(self, Scheduled, match=self._watches(), at="request")
        return Respond(**keys, status=410) if self.form == "status" else EndBody(**keys)

    def _watches(self) -> Match:
        return Match({**self.match.given, "verb": "watch"})
