"""The page /metrics. It counts requests as they pass, and asks its sources for the rest when scraped."""

from collections.abc import Awaitable, Callable, Iterable, Iterator

from kubejam_apiserver import status
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.metrics import readings
from kubejam_apiserver.metrics.labels import Labeller
from kubejam_apiserver.metrics.requests import RequestCounts
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_base import realtime
from kubejam_base.metrics import CONTENT_TYPE, Family, render

_READS = ("get", "list", "watch")


class Metrics:
    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        self.sources: list[Callable[[], Iterable[Family]]] = []
        """Each returns more metrics for the page, such as those of storage or of the server's nodes."""
        self.before_scrape: list[Callable[[], Awaitable[None]]] = []
        """Each is awaited before the sources are read, to fetch figures from another process."""
        self._catalog = catalog
        self.labeller = Labeller()
        self._requests = RequestCounts()
        self._in_flight = {"readOnly": 0, "mutating": 0}

    async def observe(self, proceed: Handler, request: Request) -> None:
        if request.path == "/metrics":  # A scrape must not change the figures that it reads.
            await proceed(request)
            return
        labels = self.labeller.labels(request, self._catalog())
        kind = "readOnly" if request.verb in _READS else "mutating"
        started = realtime.monotonic()
        self._in_flight[kind] += 1
        try:
            await proceed(request)
        finally:
            self._in_flight[kind] -= 1
            self._requests.record(labels, request, realtime.monotonic() - started)

    async def serve(self, request: Request) -> None:
        if request.verb != "get":
            raise status.method_not_allowed()
        for refresh in self.before_scrape:
            await refresh()
        request.reply(200, await render(self.families(), request.exchange.target), CONTENT_TYPE)

    def families(self) -> Iterator[Family]:
        yield from self._requests.families()
        yield Family(
            "gauge",
            "apiserver_current_inflight_requests",
            "Requests that are being handled now, open watches aside.",
            ("request_kind",),
            {(kind,): count for kind, count in self._in_flight.items()},
        )
        yield readings.build_info()
        for source in self.sources:
            yield from source()
