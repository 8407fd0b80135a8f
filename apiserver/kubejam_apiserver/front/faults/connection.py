"""Faults of TCP and of HTTP/2's frames. On HTTP/1.1 the frames become what it has: a close."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

import time
from dataclasses import dataclass

from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.fault import Fault, Hit, Reach
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.request import Request
from kubejam_wire.framing import ErrorCode
from kubejam_wire.server.http2 import Http2


@dataclass(frozen=True, kw_only=True)
class Blackhole(Fault):
    REACH = Reach.CONNECTION

    direction: str = key(values.one_of("both", "inbound", "outbound"), "both")

    @property
    def life(self) -> None:
        """Its duration runs from the first firing."""

    @property
    def reaches_idle(self) -> bool:
        # Its next request shows whether an idle connection is for control, and it is no less dead.
        return self.at == "now" or self.after_idle is not None

    def strike(self, hit: Hit) -> None:
        direction = self.direction
        hit.link.silence(hit.rule, inbound=direction != "outbound", outbound=direction != "inbound")
        hit.rule.end_after(self.duration)

    async def strike_request(self, hit: Hit, request: Request) -> None:
        self.strike(hit)
        if self.direction != "outbound":
            await hit.rule.ended.wait()


@dataclass(frozen=True, kw_only=True)
class Disconnect(Fault):
    REACH = Reach.CONNECTION

    mode: str = key(values.one_of("fin", "rst"), "fin")
    refuse_for: float = key(values.seconds, 0.0)

    def strike(self, hit: Hit) -> None:
        if (now := time.monotonic()) >= hit.rule.refusing_until:
            hit.rule.refusing_until = now + self.refuse_for
        if self.mode == "rst":
            hit.link.reset()
        else:
            hit.link.close()


@dataclass(frozen=True, kw_only=True)
class GoAway(Fault):
    REACH = Reach.CONNECTION

    code: ErrorCode = key(values.error_code, ErrorCode.NO_ERROR)
    last_stream: str = key(values.one_of("current", "previous"), "current")
    grace: float | None = key(values.seconds)

    def strike(self, hit: Hit) -> None:
        link, refusing = hit.link, self.last_stream == "previous" and hit.stream is not None
        grace = 0.0 if self.grace is None and self.code != ErrorCode.NO_ERROR else self.grace
        if isinstance(link.http, Http2):
            link.http.go_away(self.code, hit.exchange.stream_id if refusing else None)
        elif refusing:
            link.close()
        else:
            link.http.go_away()
            if hit.is_watch and grace is None:  # Nothing else would tell its client to move.
                hit.gate.call_after(hit.rule, 0, "bytes", link.close)
        if grace:
            hit.rule.call_later(link, grace, link.close)
        elif grace is not None:
            link.close()


@dataclass(frozen=True, kw_only=True)
class MaxStreams(Fault):
    REACH = Reach.CONNECTION

    limit: int = key(values.whole(1), 1)

    def suits(self, hit: Hit) -> bool:
        return isinstance(hit.link.http, Http2) and super().suits(hit)

    def greet(self, hit: Hit) -> None:
        """A limit for everyone is known to a client before its first request, as a server's own is."""
        if not (self.match.given or self.counted or self.deferred or self.probability < 1):
            self.strike(hit)

    def strike(self, hit: Hit) -> None:
        if isinstance(hit.link.http, Http2):
            hit.link.http.limit_streams(hit.rule, self.limit)


@dataclass(frozen=True, kw_only=True)
class ResetStream(Fault):
    code: ErrorCode = key(values.error_code, ErrorCode.INTERNAL_ERROR)

    @property
    def point(self) -> str:
        """REFUSED_STREAM promises that the request was not handled."""
        return self.at or ("request" if self.code == ErrorCode.REFUSED_STREAM else "headers")

    def strike(self, hit: Hit) -> None:
        hit.exchange.reset(self.code)
