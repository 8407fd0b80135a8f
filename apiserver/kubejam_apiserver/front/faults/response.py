"""Faults that replace, delay, cut short, slow down or split one response."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

import asyncio
import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from http.client import responses
from typing import Any

import msgspec

from kubejam_apiserver.calls import Send, WebhookReply
from kubejam_apiserver.codecs.media import JSON
from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.fault import Fault, Scope, Target
from kubejam_apiserver.front.faults.rule import Rule
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.status import StatusError
from kubejam_base import realtime
from kubejam_base.errors import BadInput
from kubejam_wire.framing import Buffer
from kubejam_wire.kube.objects import Object

# For other codes, the reason in a Status is the HTTP phrase without its spaces.
_REASONS = {
    410: "Expired",
    413: "RequestEntityTooLarge",
    422: "Invalid",
    500: "InternalError",
    504: "Timeout",
}
_WITHOUT_BODY = (204, 304)
_MULTIBYTE = re.compile(rb"[\xc2-\xf4]")
_SLICE = 0.02
_MOST_CREDIT = 0.1
_PAUSE_AT_A_CUT = 0.01


def failure(code: int, retry_after: str = "") -> Object:
    """Return the Status that a fault sends when its rule gives no body."""
    phrase = responses.get(code, "Unknown")
    message = "too old resource version" if code == 410 else phrase
    details = {"retryAfterSeconds": int(retry_after)} if re.fullmatch("[0-9]{1,9}", retry_after) else None
    reason = _REASONS.get(code, phrase.replace(" ", ""))
    return StatusError(code, reason, f"{message} (injected by kubejam)", details).as_object()


@dataclass(frozen=True, kw_only=True)
class Respond(Fault):
    status: int = key(values.whole(200, 599), 500)
    headers: dict[str, str] = key(values.headers, {})
    body: Any = key(values.body)

    def __post_init__(self) -> None:
        if self.deferred or self.at in ("now", "headers"):
            raise BadInput(
                "a status can be replaced only before it is sent; set at to one of: request, commit"
            )
        if self.body and self.status in _WITHOUT_BODY:
            raise BadInput(f"a response with status {self.status} has no body")

    @property
    def applies_to_open_streams(self) -> bool:
        return False

    def apply(self, target: Target) -> None:
        """Replace the response that the backend has already given."""
        headers, body = self._response()
        target.exchange.status = self.status
        target.gate.head = self.status, headers.items()
        target.exchange.truncate(body, between_writes=False)

    async def apply_before_handling(self, target: Target, request: Request) -> None:
        headers, body = self._response()
        if request.trail is not None:
            request.trail.replied(self.status, body)
        request.exchange.start(self.status, (dict(request.headers()) | headers).items())
        request.exchange.end(body)

    async def apply_to_call(self, rule: Rule, send: Send) -> WebhookReply:
        if self.point != "request":
            await send()
        return WebhookReply(self.status, self._response()[1])

    def _response(self) -> tuple[dict[str, str], bytes]:
        if self.status in _WITHOUT_BODY:
            return self.headers, b""
        if isinstance(self.body, str):
            kind = "text/plain; charset=utf-8"
            body = self.body.encode()
        else:
            usual = failure(self.status, self.headers.get("retry-after", ""))
            kind = JSON
            body = msgspec.json.encode(usual if self.body is None else self.body) + b"\n"
        return {"content-type": kind, **self.headers, "content-length": str(len(body))}, body


@dataclass(frozen=True, kw_only=True)
class Delay(Fault):
    """Here `duration` is the length of each delay, so `expires` says how long the rule lasts."""

    expires: float | None = key(values.seconds_or_forever)

    @property
    def lifetime(self) -> float | None:
        return self.expires

    def apply(self, target: Target) -> None:
        target.gate.hold(target.rule, self.duration)

    async def apply_before_handling(self, target: Target, request: Request) -> None:
        await self._wait(target.rule)

    async def apply_to_call(self, rule: Rule, send: Send) -> WebhookReply:
        await self._wait(rule)
        return await send()

    async def _wait(self, rule: Rule) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self.duration):
                await rule.ended.wait()


@dataclass(frozen=True, kw_only=True)
class EndBody(Fault):
    SCOPE = Scope.BODY

    def apply(self, target: Target) -> None:
        target.exchange.truncate(between_writes=self.after_bytes is None)


@dataclass(frozen=True, kw_only=True)
class Throttle(Fault):
    SCOPE = Scope.BODY

    bytes_per_second: int = key(values.whole(1), 1024)

    def apply(self, target: Target) -> None:
        target.gate.paces[target.rule] = _Rate(self.bytes_per_second)


class _Rate:
    def __init__(self, bytes_per_second: int) -> None:
        self._rate = bytes_per_second
        self._paid_until = realtime.monotonic()

    def allow(self, data: Buffer) -> int:
        return max(1, int(self._rate * _SLICE))

    def pause(self, sent: int, whole: bool) -> float | None:
        # A late timer is made up for, but a long idle time does not allow a burst afterwards.
        now = realtime.monotonic()
        self._paid_until = max(self._paid_until, now - _MOST_CREDIT) + sent / self._rate
        return self._paid_until - now if self._paid_until > now else None


@dataclass(frozen=True, kw_only=True)
class Rechunk(Fault):
    SCOPE = Scope.BODY

    size: int | None = key(values.whole(1))
    offsets: list[int] | None = key(values.offsets)
    pause: float | None = key(values.seconds)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size and self.offsets:
            raise BadInput("cut either by size or by offsets, not by both")

    def apply(self, target: Target) -> None:
        target.gate.paces[target.rule] = _Cuts(self)


class _Cuts:
    """Splits a body by size or at offsets.

    Without either, it splits each write once: inside its first multi-byte character, or in half.
    """

    def __init__(self, fault: Rechunk) -> None:
        self._fault = fault
        self._pause = fault.pause if fault.pause is not None else 0.0 if fault.size else _PAUSE_AT_A_CUT
        self._position = 0
        self._inside_a_write = False

    def allow(self, data: Buffer) -> int:
        if self._fault.size:
            return self._fault.size
        if offsets := self._fault.offsets:
            index = bisect_right(offsets, self._position)
            return offsets[index] - self._position if index < len(offsets) else max(1, len(data))
        if self._inside_a_write:
            return max(1, len(data))
        return lead.end() if (lead := _MULTIBYTE.search(data)) else max(1, len(data) // 2)

    def pause(self, sent: int, whole: bool) -> float | None:
        self._position += sent
        self._inside_a_write = not whole
        if self._fault.offsets:
            return self._pause if self._position in self._fault.offsets else None
        return self._pause if self._fault.size or not whole else None
