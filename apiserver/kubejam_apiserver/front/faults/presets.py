"""What is done once, and the incidents that are other faults under a name of their own."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.connection import Blackhole, Disconnect
from kubejam_apiserver.front.faults.events import Inject
from kubejam_apiserver.front.faults.fault import Fault, Kind, Pointed, Scheduled
from kubejam_apiserver.front.faults.response import EndBody, Respond
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.journal.match import Match
from kubejam_base.errors import BadInput

if TYPE_CHECKING:
    from kubejam_apiserver.controlplane import ControlPlane

_WRITES = ["create", "update", "patch", "delete", "deletecollection"]


def _keys(preset: Scheduled, base: type[Scheduled], **changes: Any) -> dict[str, Any]:
    return {field.name: getattr(preset, field.name) for field in fields(base)} | changes


@dataclass(frozen=True, kw_only=True)
class Compact(Kind):
    revision: int | None = key(values.revision)

    async def check(self, server: ControlPlane) -> None:
        if self.revision and self.revision > (latest := await server.registry.revision()):
            raise BadInput(f"compact: revision {self.revision} is in the future; the latest is {latest}")

    async def prepare(self, server: ControlPlane) -> None:
        await server.compact(self.revision)


@dataclass(frozen=True, kw_only=True)
class RotateToken(Kind):
    async def prepare(self, server: ControlPlane) -> None:
        server.rotate_token()


@dataclass(frozen=True, kw_only=True)
class Restart(Kind):
    duration: float | None = key(values.seconds_or_forever, 1.0)

    async def prepare(self, server: ControlPlane) -> None:
        await server.compact()

    def opening(self) -> Fault:
        return Disconnect(at="now")

    def standing(self) -> Fault:
        return Respond(status=503, headers={"retry-after": "1"}, duration=self.duration)


@dataclass(frozen=True, kw_only=True)
class IdleTimeout(Scheduled):
    after_idle: float = key(values.seconds, 1.0)
    mode: str = key(values.one_of("blackhole", "fin", "rst"), "blackhole")

    def standing(self) -> Fault:
        keys = _keys(self, Scheduled, after_idle=self.after_idle)
        return Blackhole(**keys) if self.mode == "blackhole" else Disconnect(**keys, mode=self.mode)


@dataclass(frozen=True, kw_only=True)
class LostReply(Scheduled):
    mode: str = key(values.one_of("fin", "rst"), "fin")

    def standing(self) -> Fault:
        match = Match({"verb": _WRITES, **self.match.given})
        return Disconnect(**_keys(self, Scheduled, match=match), at="commit", mode=self.mode)


@dataclass(frozen=True, kw_only=True)
class ExpireWatch(Pointed):
    form: str = key(values.one_of("event", "status", "empty"), "event")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.form != "event" and (self.deferred or self.at not in (None, "request")):
            raise BadInput(
                f"the form {self.form} answers new watches; leave the point out, or set at: request"
            )

    def opening(self) -> Fault | None:
        """Only a new watch can be answered in these forms, so the open ones are sent back for one."""
        return None if self.form == "event" or self.at else EndBody(match=self._watches())

    def standing(self) -> Fault:
        if self.form == "event":
            return Inject(**_keys(self, Pointed))
        keys = _keys(self, Scheduled, match=self._watches(), at="request")
        return Respond(**keys, status=410) if self.form == "status" else EndBody(**keys)

    def _watches(self) -> Match:
        return Match({**self.match.given, "verb": "watch"})
