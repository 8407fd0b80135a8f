"""Requests and open watches, counted as they pass."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from kubejam_apiserver.front.request import Request
from kubejam_apiserver.metrics.labels import REQUEST_LABELS, WATCH_LABELS, watch_labels
from kubejam_base.metrics import Family, Histogram, Labels

_SECONDS = (
    *(0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5),
    *(2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60),
)


class _Series:
    __slots__ = ("codes", "seconds")

    def __init__(self) -> None:
        self.codes: Counter[int] = Counter()
        self.seconds = Histogram(_SECONDS)


class _Watches(msgspec.Struct):
    """Counts the open watches that have the same labels. Each of them calls this when it ends."""

    series: _Series
    open: int = 0

    def __call__(self) -> None:
        self.open -= 1
        self.series.codes[200] += 1


class RequestCounts:
    def __init__(self) -> None:
        self._series: defaultdict[Labels, _Series] = defaultdict(_Series)
        self._watches: dict[tuple[Labels, Labels], _Watches] = {}

    def record(self, labels: Labels, request: Request, seconds: float) -> None:
        """As upstream, a watch is counted when it ends. Its length is not kept."""
        series = self._series[labels]
        status = request.exchange.status
        if request.verb != "watch":
            series.codes[status] += 1
            series.seconds.observe(seconds)
        elif status == 200:
            key = watch_labels(labels, request), labels
            watches = self._watches.get(key) or self._watches.setdefault(key, _Watches(series))
            watches.open += 1
            request.exchange.when_ended(watches)
        else:
            series.codes[status] += 1

    def families(self) -> Iterator[Family]:
        everything = self._series.items()
        yield Family(
            "counter",
            "apiserver_request_total",
            "Requests that have ended. Code 0 means that no response was begun.",
            ("code", *REQUEST_LABELS),
            {(str(code), *labels): n for labels, series in everything for code, n in series.codes.items()},
        )
        yield Family(
            "histogram",
            "apiserver_request_duration_seconds",
            "Real seconds from a request's authentication to its response, watches aside.",
            REQUEST_LABELS,
            {labels: series.seconds for labels, series in everything if any(series.seconds.counts)},
        )
        opened: Counter[Labels] = Counter()
        for (labels, _), watches in self._watches.items():
            opened[labels] += watches.open
        yield Family("gauge", "apiserver_longrunning_requests", "Open watches.", WATCH_LABELS, opened)
