"""The counters that all nodes of a fleet share. No metric has a label for the node."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from kubejam_base.metrics import Family, Histogram
from kubejam_wire.client.stream import Stream

HEARTBEAT_FAILURE_CAUSES = ("no_stream", "timeout", "connection", "response")

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)


class Meter:
    def __init__(self, host: str) -> None:
        self.watches: Counter[str] = Counter()
        """The number of established watches for each resource."""
        self.heartbeat_failures = dict.fromkeys(HEARTBEAT_FAILURE_CAUSES, 0)
        self._host = host
        self._requests: Counter[tuple[int, str]] = Counter()
        self._durations: defaultdict[str, Histogram] = defaultdict(partial(Histogram, _SECONDS))
        self._waits = Histogram(_SECONDS)

    def observe(self, stream: Stream, seconds: float) -> None:
        method = stream.request.method
        self._requests[stream.status, method] += 1
        self._durations[method].observe(seconds)
        self._waits.observe(stream.waited)

    def families(self) -> Iterator[Family]:
        host = self._host
        yield Family(
            "counter",
            "rest_client_requests_total",
            "Requests to the apiserver.",
            ("code", "host", "method"),
            {(str(code or "<error>"), host, method): n for (code, method), n in self._requests.items()},
        )
        yield Family(
            "histogram",
            "rest_client_request_duration_seconds",
            "Real seconds that requests took, with their wait for a stream.",
            ("host", "verb"),
            {(host, method): histogram for method, histogram in self._durations.items()},
        )
        yield Family(
            "histogram",
            "kubejam_kubelet_stream_wait_seconds",
            "Real seconds that requests spent without a stream, on a dial or on a full connection.",
            (),
            {(): self._waits},
        )
        yield Family(
            "gauge",
            "kubejam_kubelet_watches",
            "Established watches.",
            ("resource",),
            {(resource,): n for resource, n in self.watches.items()},
        )
        yield Family(
            "counter",
            "kubejam_kubelet_heartbeat_failures_total",
            "Failed attempts to post a node's status or renew its Lease.",
            ("cause",),
            {(cause,): n for cause, n in self.heartbeat_failures.items()},
        )
