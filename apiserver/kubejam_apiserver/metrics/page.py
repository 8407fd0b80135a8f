"""Counts requests as they pass, and reads everything else from the server when it is scraped."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from kubejam_apiserver import status
from kubejam_apiserver.front.audit.counters import Counters
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.metrics import readings
from kubejam_apiserver.metrics.labels import Labeller
from kubejam_apiserver.metrics.requests import RequestCounts
from kubejam_base.metrics import CONTENT_TYPE, Family, render

if TYPE_CHECKING:
    from kubejam_apiserver.controlplane import ControlPlane

_READS = ("get", "list", "watch")


class Metrics:
    def __init__(self, server: ControlPlane) -> None:
        self.sources: list[Callable[[], Iterable[Family]]] = []
        """More for the page, such as the figures of the nodes in the server's process."""
        self._server = server
        self._labeller = Labeller()
        self._requests = RequestCounts()
        self._in_flight = {"readOnly": 0, "mutating": 0}

    async def observe(self, proceed: Handler, request: Request) -> None:
        if request.path == "/metrics":  # Looking must not move the figures.
            await proceed(request)
            return
        labels = self._labeller.labels(request, self._server.registry.catalog)
        kind, started = "readOnly" if request.verb in _READS else "mutating", time.monotonic()
        self._in_flight[kind] += 1
        try:
            await proceed(request)
        finally:
            self._in_flight[kind] -= 1
            self._requests.record(labels, request, time.monotonic() - started)

    async def serve(self, request: Request) -> None:
        if request.verb != "get":
            raise status.method_not_allowed()
        request.reply(200, await render(self._families(), request.exchange.target), CONTENT_TYPE)

    def _families(self) -> Iterator[Family]:
        yield from self._requests.families()
        yield Family(
            "gauge",
            "apiserver_current_inflight_requests",
            "Requests that are being handled now, open watches aside.",
            ("request_kind",),
            {(kind,): count for kind, count in self._in_flight.items()},
        )
        yield from readings.connections(self._server)
        yield from readings.etcd(self._server)
        yield from readings.objects(self._server, self._labeller)
        auditor = self._server.auditor
        yield from readings.audit(auditor.counters if auditor else Counters())
        yield readings.build_info()
        for source in self.sources:
            yield from source()
