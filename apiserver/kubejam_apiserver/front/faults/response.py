"""Faults of one response: another answer, a late one, a short one, a slow one, one in pieces."""

# ruff: noqa: RUF009 (`key` gives a dataclass field)

import asyncio
import re
import time
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from http.client import responses
from typing import Any

import msgspec

from kubejam_apiserver.front.faults import values
from kubejam_apiserver.front.faults.fault import Fault, Hit, Reach
from kubejam_apiserver.front.faults.values import key
from kubejam_apiserver.front.request import JSON, Request
from kubejam_apiserver.status import StatusError
from kubejam_base.errors import BadInput
from kubejam_wire.framing import Buffer
from kubejam_wire.kube.objects import Object

# Where Kubernetes' reason is not HTTP's phrase without its spaces.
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
    """The Status that a fault sends unless its rule has another."""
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
    def reaches_open(self) -> bool:
        return False

    def strike(self, hit: Hit) -> None:
        """The handler has answered, and that answer is dropped."""
        headers, body = self._response()
        hit.exchange.status = self.status
        hit.gate.head = self.status, headers.items()
        hit.exchange.truncate(body, between_writes=False)

    async def strike_request(self, hit: Hit, request: Request) -> None:
        headers, body = self._response()
        if request.trail is not None:
            request.trail.replied(self.status, body)
        request.exchange.start(self.status, (dict(request.headers()) | headers).items())
        request.exchange.end(body)

    def _response(self) -> tuple[dict[str, str], bytes]:
        if self.status in _WITHOUT_BODY:
            return self.headers, b""
        if isinstance(self.body, str):
            kind, body = "text/plain; charset=utf-8", self.body.encode()
        else:
            usual = failure(self.status, self.headers.get("retry-after", ""))
            kind, body = JSON, msgspec.json.encode(usual if self.body is None else self.body) + b"\n"
        return {"content-type": kind, **self.headers, "content-length": str(len(body))}, body


@dataclass(frozen=True, kw_only=True)
class Delay(Fault):
    """`duration` is that of each delay, so the rule's own has another name."""

    expires: float | None = key(values.seconds_or_forever)

    @property
    def life(self) -> float | None:
        return self.expires

    def strike(self, hit: Hit) -> None:
        hit.gate.hold(hit.rule, self.duration)

    async def strike_request(self, hit: Hit, request: Request) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self.duration):
                await hit.rule.ended.wait()


@dataclass(frozen=True, kw_only=True)
class EndBody(Fault):
    REACH = Reach.BODY

    def strike(self, hit: Hit) -> None:
        hit.exchange.truncate(between_writes=self.after_bytes is None)


@dataclass(frozen=True, kw_only=True)
class Throttle(Fault):
    REACH = Reach.BODY

    bytes_per_second: int = key(values.whole(1), 1024)

    def strike(self, hit: Hit) -> None:
        hit.gate.paces[hit.rule] = _Rate(self.bytes_per_second)


class _Rate:
    def __init__(self, bytes_per_second: int) -> None:
        self._rate = bytes_per_second
        self._paid_until = time.monotonic()

    def allow(self, data: Buffer) -> int:
        return max(1, int(self._rate * _SLICE))

    def pause(self, sent: int, whole: bool) -> float | None:
        # A timer that comes a little late is made up for. Idle time earns no more than that.
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now - _MOST_CREDIT) + sent / self._rate
        return self._paid_until - now if self._paid_until > now else None


@dataclass(frozen=True, kw_only=True)
class Rechunk(Fault):
    REACH = Reach.BODY

    size: int | None = key(values.whole(1))
    offsets: list[int] | None = key(values.offsets)
    pause: float | None = key(values.seconds)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size and self.offsets:
            raise BadInput("cut either by size or by offsets, not by both")

    def strike(self, hit: Hit) -> None:
        hit.gate.paces[hit.rule] = _Cuts(self)


class _Cuts:
    """By size, at offsets, or else each write once: in its first multi-byte character, or in half."""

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
