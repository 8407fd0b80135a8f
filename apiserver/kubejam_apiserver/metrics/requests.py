"""Requests and open watches, counted as they pass."""

from collections.abc import Iterator

from kubejam_apiserver.metrics.labels import REQUEST_LABELS
from kubejam_wire.metrics import Family, Histogram, Labels
from kubejam_wire.server.exchange import Exchange

_SECONDS = (
    0.005,
    0.025,
    0.05,
    0.1,
    0.2,
    0.4,
    0.6,
    0.8,
    1,
    1.25,
    1.5,
    2,
    3,
    4,
    5,
    6,
    8,
    10,
    15,
    20,
    30,
    45,
    60,
)
_VERB = REQUEST_LABELS.index("verb")


class _Series:
    __slots__ = ("codes", "on_watch_end", "seconds", "watches")

    def __init__(self) -> None:
        self.codes: dict[int, int] = {}
        self.seconds = Histogram(_SECONDS)
        self.watches = 0
        self.on_watch_end = self._watch_ended  # Bound once, so that a watch holds only a pointer.

    def count(self, code: int) -> None:
        self.codes[code] = self.codes.get(code, 0) + 1

    def _watch_ended(self) -> None:
        self.watches -= 1
        self.count(200)


class RequestCounts:
    def __init__(self) -> None:
        self._series: dict[Labels, _Series] = {}

    def record(self, labels: Labels, exchange: Exchange, seconds: float) -> None:
        """As upstream, a watch is counted when it ends. Its length is not kept."""
        series = self._series.get(labels) or self._series.setdefault(labels, _Series())
        if labels[_VERB] != "WATCH":
            series.count(exchange.status)
            series.seconds.observe(seconds)
        elif exchange.status == 200:
            series.watches += 1
            exchange.when_ended(series.on_watch_end)
        else:
            series.count(exchange.status)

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
            {labels: series.seconds for labels, series in everything if labels[_VERB] != "WATCH"},
        )
        watches: dict[Labels, float] = {}
        for labels, series in everything:
            if labels[_VERB] == "WATCH":  # This family has no dry_run, which is the last label.
                watches[labels[:-1]] = watches.get(labels[:-1], 0) + series.watches
        yield Family("gauge", "apiserver_longrunning_requests", "Open watches.", REQUEST_LABELS[:-1], watches)
