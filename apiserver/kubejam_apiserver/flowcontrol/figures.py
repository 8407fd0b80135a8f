"""The metrics of API Priority and Fairness, under the real server's names."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from kubejam_base.metrics import Family, Histogram, Labels

_PREFIX = "apiserver_flowcontrol_"
_FLOW = ("flow_schema", "priority_level")
_WAITS = (0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30)


class Figures:
    """All the apiservers of a control plane count into one of these, since they share one /metrics."""

    def __init__(self) -> None:
        self.dispatched: Counter[Labels] = Counter()
        self.rejected: Counter[Labels] = Counter()
        self.waiting: Counter[Labels] = Counter()
        self.executing: Counter[Labels] = Counter()
        self.executing_seats: Counter[Labels] = Counter()
        self.waits: defaultdict[Labels, Histogram] = defaultdict(lambda: Histogram(_WAITS))

    def families(self, nominal: Mapping[Labels, int], current: Mapping[Labels, int]) -> Iterator[Family]:
        """`nominal` and `current` are the limits of each priority level."""
        labels: Labels
        for name, help, labels, values in (
            ("dispatched_requests_total", "Requests that were given seats.", _FLOW, self.dispatched),
            ("rejected_requests_total", "Requests that got a 429.", (*_FLOW, "reason"), self.rejected),
        ):
            yield Family("counter", _PREFIX + name, help, labels, dict(values))
        for name, help, labels, gauges in (
            ("current_inqueue_requests", "Requests that wait for seats.", _FLOW, self.waiting),
            ("current_executing_requests", "Requests that hold seats.", _FLOW, self.executing),
            ("current_executing_seats", "Seats that are held.", _FLOW, self.executing_seats),
            ("nominal_limit_seats", "A level's seats, by its shares.", ("priority_level",), nominal),
            (
                "current_limit_seats",
                "A level's seats, after lending and borrowing.",
                ("priority_level",),
                current,
            ),
        ):
            yield Family("gauge", _PREFIX + name, help, labels, dict(gauges))
        name = _PREFIX + "request_wait_duration_seconds"
        yield Family(
            "histogram", name, "Real seconds spent in a queue.", ("execute", *_FLOW), dict(self.waits)
        )
