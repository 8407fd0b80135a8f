"""The observer that turns requests into audit events.

| Request                   | Stages                                                     |
|---------------------------|------------------------------------------------------------|
| ordinary                  | RequestReceived, ResponseComplete                          |
| a watch, or a pod's log   | RequestReceived, ResponseStarted, ResponseComplete         |
| refused for credentials   | ResponseStarted                                            |
| its handler crashes       | RequestReceived, Panic                                     |

A blocking backend holds the request at its first stage, and the response at those that follow.
"""

import asyncio
from typing import Self

from kubejam_apiserver.front.audit import origin
from kubejam_apiserver.front.audit.backend import Backend, BatchBackend, Sink
from kubejam_apiserver.front.audit.counters import Counters
from kubejam_apiserver.front.audit.event import encode
from kubejam_apiserver.front.audit.log import LogSink
from kubejam_apiserver.front.audit.policy import load_policy
from kubejam_apiserver.front.audit.settings import AuditSettings, BackendSettings
from kubejam_apiserver.front.audit.trail import Audited
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.status import StatusError
from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_wire.framing import ErrorCode
from kubejam_wire.server.gate import ResponseGate

SHUTDOWN_PATIENCE = 5.0
"""The seconds that a stopping server waits for its buffered events to be delivered."""

_ALLOWED = {"authorization.k8s.io/decision": "allow", "authorization.k8s.io/reason": ""}
_TIMED_OUT = "Timeout: request did not complete within the allotted timeout"

Deliveries = dict[asyncio.Future[bool], Backend]


class Auditor:
    """Use it with `async with`. Leaving the block delivers the events that are still buffered."""

    def __init__(self, settings: AuditSettings, clock: Clock, request_timeout: float = 60) -> None:
        self.counters = Counters()
        self._settings = settings
        self._clock = clock
        self._request_timeout = request_timeout
        self._policy = load_policy(settings.policy_file)
        self._backends: list[Backend] = []
        self._blocking = False

    async def __aenter__(self) -> Self:
        log = self._settings.log
        webhook = self._settings.webhook
        if webhook.config_file:
            from kubejam_apiserver.front.audit.webhook import WebhookSink

            self._add(WebhookSink(webhook, self._clock), webhook)
        if log.path:
            self._add(LogSink(log), log)
        return self

    async def __aexit__(self, *_: object) -> None:
        backends = self._backends
        self._backends = []
        await asyncio.gather(*(backend.aclose(SHUTDOWN_PATIENCE) for backend in backends))

    async def __call__(self, proceed: Handler, request: Request) -> None:
        asked = origin.policy_attributes(request)
        rule = self._policy.rule_for(asked)
        self.counters.levels[rule.level] += 1
        if rule.level == "None" or not self._backends:
            await proceed(request)
            return
        request.trail = trail = Audited(origin.first_event(request, asked, rule.level), rule)
        stages = ["ResponseComplete"]
        authenticated = origin.is_authenticated(request)
        if not authenticated:
            stages = ["ResponseStarted"]
        elif request.long_running:
            stages = ["ResponseStarted", "ResponseComplete"]
        deadline = self._deadline(request)
        if self._blocking:
            ResponseGate.of(request.exchange).hold(self)
        try:
            if authenticated and not await self._record_arrival(request, trail, deadline):
                stages = []
            await proceed(request)
        except asyncio.CancelledError:
            self._responded(request, trail, stages)
            raise
        except Exception as error:
            _failed(trail, StatusError(500, "InternalError", f"APIServer panic'd: {error!r}"))
            self._emit(trail, "Panic")
            raise
        deliveries = self._responded(request, trail, stages)
        if request.exchange.status != 504 and not await _in_time(deliveries, deadline):
            request.exchange.reset(ErrorCode.INTERNAL_ERROR)
        elif self._blocking:
            ResponseGate.of(request.exchange).withdraw(self)

    def _add(self, sink: Sink, settings: BackendSettings) -> None:
        if settings.mode == "batch":
            self._backends.append(BatchBackend(sink, settings, self.counters, self._clock))
        else:
            self._backends.append(Backend(sink, settings, self.counters))
            self._blocking = True

    def _deadline(self, request: Request) -> float:
        try:
            return realtime.monotonic() + request.timeout(self._request_timeout)
        except StatusError:  # The request will be refused for it, and that is audited too.
            return realtime.monotonic() + self._request_timeout

    async def _record_arrival(self, request: Request, trail: Audited, deadline: float) -> bool:
        """Emit the first stage. Return false if a strict backend rejects it, which ends the audit."""
        deliveries = self._emit(trail, "RequestReceived")
        if not await _in_time(deliveries, deadline):
            request.refusal = StatusError(504, "Timeout", _TIMED_OUT, {})
        elif any(
            not stored.result() and b.settings.mode == "blocking-strict" for stored, b in deliveries.items()
        ):
            self.counters.rejected += 1
            request.refusal = StatusError(500, "InternalError", "failed to store audit event")
            return False
        trail.event.impersonated_user = origin.impersonated_user(request)
        if request.refusal is None:
            trail.event.annotations = _ALLOWED  # An authorizer replaces them, if there is one.
        return True

    def _responded(self, request: Request, trail: Audited, stages: list[str]) -> Deliveries:
        exchange = request.exchange
        if trail.event.response_status is None and exchange.started:
            trail.replied(exchange.status, b"")
        elif trail.event.response_status is None:  # The client has left, or the server is stopping.
            _failed(trail, StatusError(504, "Timeout", _TIMED_OUT, {}))
        deliveries: Deliveries = {}
        for stage in stages:
            if stage == "ResponseComplete" and not exchange.ended:
                exchange.when_ended(lambda: self._ended(trail))
            else:
                deliveries |= self._emit(trail, stage)
        return deliveries

    def _ended(self, trail: Audited) -> None:
        self._emit(trail, "ResponseComplete")

    def _emit(self, trail: Audited, stage: str) -> Deliveries:
        if (event := trail.at(stage)) is None:
            return {}
        self.counters.events += 1
        return {stored: backend for backend in self._backends if (stored := backend.take(event)) is not None}


def _failed(trail: Audited, error: StatusError) -> None:
    trail.replied(error.code, encode(error.as_object()))


async def _in_time(deliveries: Deliveries, deadline: float) -> bool:
    if not deliveries:
        return True
    _, pending = await asyncio.wait(deliveries, timeout=max(0, deadline - realtime.monotonic()))
    return not pending
