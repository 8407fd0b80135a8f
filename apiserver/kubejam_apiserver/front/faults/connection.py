"""Faults of TCP and of HTTP/2 frames. HTTP/1.1 has no frames, so there they close the connection."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

from dataclasses import dataclass

from kubejam_apiserver.calls import Send, WebhookReply
from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.fault import Fault, Scope, Target
from kubejam_apiserver.front.faults.rule import Rule
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.request import Request
from kubejam_base import realtime
from kubejam_wire.framing import ErrorCode
from kubejam_wire.server.http2 import Http2


@dataclass(frozen=True, kw_only=True)
class Blackhole(Fault):
    SCOPE = Scope.CONNECTION

    direction: str = key(values.one_of("both", "inbound", "outbound"), "both")

    @property
    def lifetime(self) -> None:
        """Its duration runs from when it first fires, not from when it is added."""

    @property
    def applies_to_idle_connections(self) -> bool:
        # An idle connection is silenced at its next request, which shows that it is not for control.
        return self.at == "now" or self.after_idle is not None

    def apply(self, target: Target) -> None:
        direction = self.direction
        target.link.silence(target.rule, inbound=direction != "outbound", outbound=direction != "inbound")
        target.rule.end_after(self.duration)

    async def apply_before_handling(self, target: Target, request: Request) -> None:
        self.apply(target)
        if self.direction != "outbound":
            await target.rule.ended.wait()

    async def apply_to_call(self, rule: Rule, send: Send) -> WebhookReply:
        rule.end_after(self.duration)
        await rule.ended.wait()
        return await send()


@dataclass(frozen=True, kw_only=True)
class Disconnect(Fault):
    SCOPE = Scope.CONNECTION

    mode: str = key(values.one_of("fin", "rst"), "fin")
    refuse_for: float = key(values.seconds, 0.0)

    def apply(self, target: Target) -> None:
        if (now := realtime.monotonic()) >= target.rule.refusing_until:
            target.rule.refusing_until = now + self.refuse_for
        if self.mode == "rst":
            target.link.reset()
        else:
            target.link.close()

    async def apply_to_call(self, rule: Rule, send: Send) -> WebhookReply:
        if self.point != "request":
            await send()
        raise ConnectionError("connection reset by peer" if self.mode == "rst" else "EOF")


@dataclass(frozen=True, kw_only=True)
class GoAway(Fault):
    SCOPE = Scope.CONNECTION

    code: ErrorCode = key(values.error_code, ErrorCode.NO_ERROR)
    last_stream: str = key(values.one_of("current", "previous"), "current")
    grace: float | None = key(values.seconds)

    def apply(self, target: Target) -> None:
        link = target.link
        refusing = self.last_stream == "previous" and target.stream is not None
        grace = 0.0 if self.grace is None and self.code != ErrorCode.NO_ERROR else self.grace
        if isinstance(link.http, Http2):
            link.http.go_away(self.code, target.exchange.stream_id if refusing else None)
        elif refusing:
            link.close()
        else:
            link.http.go_away()
            if target.is_watch and grace is None:  # Otherwise its client would never reconnect.
                target.gate.call_after(target.rule, 0, "bytes", link.close)
        if grace:
            target.rule.call_later(link, grace, link.close)
        elif grace is not None:
            link.close()


@dataclass(frozen=True, kw_only=True)
class MaxStreams(Fault):
    SCOPE = Scope.CONNECTION

    limit: int = key(values.whole(1), 1)

    def can_apply(self, target: Target) -> bool:
        return isinstance(target.link.http, Http2) and super().can_apply(target)

    def on_accept(self, target: Target) -> None:
        """Announce a limit that holds for everyone before the first request, as a real server does."""
        if not (self.match.given or self.counted or self.deferred or self.probability < 1):
            self.apply(target)

    def apply(self, target: Target) -> None:
        if isinstance(target.link.http, Http2):
            target.link.http.limit_streams(target.rule, self.limit)


@dataclass(frozen=True, kw_only=True)
class ResetStream(Fault):
    code: ErrorCode = key(values.error_code, ErrorCode.INTERNAL_ERROR)

    @property
    def point(self) -> str:
        """REFUSED_STREAM promises that the request was not handled."""
        return self.at or ("request" if self.code == ErrorCode.REFUSED_STREAM else "headers")

    def apply(self, target: Target) -> None:
        target.exchange.reset(self.code)

    async def apply_to_call(self, rule: Rule, send: Send) -> WebhookReply:
        if self.point != "request":
            await send()
        raise ConnectionError(f"stream error: {self.code.name}; received from peer")
