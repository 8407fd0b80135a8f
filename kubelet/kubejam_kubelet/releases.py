"""Kubelet releases as rows of settings. Nothing else in the kubelet asks which release it is."""

import enum
from dataclasses import dataclass, replace

from kubejam_base.errors import BadInput
from kubejam_wire.client.pool import GO_1_11, GO_1_12, GO_CURRENT, Policy
from kubejam_wire.kube.ratelimit import Backoff
from kubejam_wire.kube.reflector import ReflectorSettings


class Strategy(enum.StrEnum):
    GET = "get"
    CACHE = "cache"
    WATCH = "watch"


@dataclass(frozen=True, slots=True, kw_only=True)
class Release:
    version: str
    strategy: Strategy
    releases_finished_pods: bool
    """Whether a pod drops its references when it finishes, or only when it is deleted."""
    pool: Policy
    health_check_pings: bool
    closes_busy_connections: bool
    """Whether repeated heartbeat failures close every connection, or only the idle ones."""
    qps: float
    burst: int
    lease: bool
    status_report_period: float
    """How long a status that has not changed may go unreported. It is 0 where there is no Lease."""
    reads_node_from_watch: bool
    """Whether a round of status starts from the node watch instead of a GET."""
    reflector: ReflectorSettings
    object_watch_timeout: float
    standing_watches: tuple[tuple[str, str], ...]
    """The path and field selector of each watch that a node holds besides those of its pods and its Node."""
    stops_immutable_watches: bool
    stops_idle_watches: bool
    sync_timeout_message: str
    cache_invalidates_on_pod_update: bool
    retries_reads: bool
    """Whether the client repeats a read whose connection is lost, and follows Retry-After on a watch."""
    jitters_status: bool
    full_start_up: bool
    """Whether the node starts with a CSINode, Events and a status that is not yet Ready."""
    requests_tokens: bool
    """Whether the token in a projected volume is requested from the server."""
    reports_each_pod_step: bool
    """Whether a pod's admission, the start of its deletion and its removal each get a status update."""

    def embedded(self) -> "Release":
        """Return the release without the requests that change nothing that a test could wait for.

        They would slow a test down, and use up the fault rules that it meant for its own client.
        """
        return replace(self, full_start_up=False, requests_tokens=False, reports_each_pod_step=False)


_SERVICES = ("/api/v1/services", "")
_CSI_DRIVERS = ("/apis/storage.k8s.io/v1/csidrivers", "")
_RUNTIME_CLASSES = ("/apis/node.k8s.io/v1/runtimeclasses", "")

_1_11 = Release(
    version="v1.11.10",
    strategy=Strategy.CACHE,
    releases_finished_pods=False,
    pool=GO_1_11,
    health_check_pings=False,
    closes_busy_connections=True,
    qps=5,
    burst=10,
    lease=False,
    status_report_period=0,
    reads_node_from_watch=False,
    reflector=ReflectorSettings(
        pause=Backoff(1, 1),
        bookmarks=False,
        relist_at_last_version=False,
        rewatch_after_429=False,
        times_watch_from_request=False,
    ),
    object_watch_timeout=300,
    standing_watches=(_SERVICES,),
    stops_immutable_watches=False,
    stops_idle_watches=False,
    sync_timeout_message="couldn't propagate object cache",
    cache_invalidates_on_pod_update=True,
    retries_reads=False,
    jitters_status=False,
    full_start_up=False,
    requests_tokens=False,
    reports_each_pod_step=False,
)
_1_13_3 = replace(_1_11, version="v1.13.3", strategy=Strategy.WATCH)
_1_13_5 = replace(_1_13_3, version="v1.13.5", strategy=Strategy.CACHE)
_1_15 = replace(
    _1_13_3,
    version="v1.15.12",
    releases_finished_pods=True,
    pool=GO_1_12,
    lease=True,
    status_report_period=60,
    standing_watches=(_SERVICES, _CSI_DRIVERS, _RUNTIME_CLASSES),
)
_1_34 = replace(
    _1_15,
    version="v1.34.3",
    pool=GO_CURRENT,
    health_check_pings=True,
    closes_busy_connections=False,
    qps=50,
    burst=100,
    status_report_period=300,
    reads_node_from_watch=True,
    reflector=ReflectorSettings(),
    object_watch_timeout=1800,
    standing_watches=((_SERVICES[0], "spec.clusterIP!=None"), _CSI_DRIVERS, _RUNTIME_CLASSES),
    stops_immutable_watches=True,
    stops_idle_watches=True,
    sync_timeout_message="failed to sync {kind} cache",
    cache_invalidates_on_pod_update=False,
    retries_reads=True,
    jitters_status=True,
    full_start_up=True,
    requests_tokens=True,
    reports_each_pod_step=True,
)

RELEASES = {"1.11": _1_11, "1.13.3": _1_13_3, "1.13.5": _1_13_5, "1.15": _1_15, "1.34": _1_34}
DEFAULT_RELEASE = "1.34"


def find_release(name: str, strategy: str | None = None) -> Release:
    release = RELEASES.get(name.removeprefix("v"))
    if release is None:
        raise BadInput(f'there is no release "{name}"; choose from: {", ".join(RELEASES)}')
    if strategy is None:
        return release
    try:
        return replace(release, strategy=Strategy(strategy.lower()))
    except ValueError:
        choices = ", ".join(Strategy)
        raise BadInput(f'there is no strategy "{strategy}"; choose from: {choices}') from None
