"""Figures that are read from a fleet's nodes on demand, for /metrics and for the log."""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection, Iterator

from kubejam_base.metrics import Family, counter, gauge, stream_families
from kubejam_kubelet.kubelet import Kubelet

log = logging.getLogger(__name__)

_OWN = "kubejam_kubelet"
_CHECK_PERIOD = 1.0
_LOG_PERIOD = 10.0


def families(kubelets: Collection[Kubelet]) -> Iterator[Family]:
    pools = [kubelet.pool for kubelet in kubelets]
    yield gauge(f"{_OWN}_nodes", "Emulated nodes.", len(kubelets))
    yield from stream_families(_OWN, [(len(c.streams), c.limit) for pool in pools for c in pool.connections])
    yield counter(f"{_OWN}_connections_opened_total", "Connections dialled.", sum(p.dialled for p in pools))
    yield gauge(
        f"{_OWN}_requests_waiting", "Requests that have no stream yet.", sum(p.waiting for p in pools)
    )
    phases = Counter(worker.phase for kubelet in kubelets for worker in kubelet.pods.workers.values())
    yield gauge("kubelet_running_pods", "Pods that are running.", phases["Running"])
    for name, help, count in (
        ("kubelet_active_pods", "Pods that have not finished.", phases["Pending"] + phases["Running"]),
        ("kubelet_desired_pods", "Pods that are bound to the nodes.", phases.total()),
    ):
        yield Family("gauge", name, help, ("static",), {("",): count})


async def log_waits(kubelets: Collection[Kubelet]) -> None:
    """Log a warning while requests wait for a stream. They send nothing, so no error shows them."""
    logged = False
    while True:
        await asyncio.sleep(_LOG_PERIOD if logged else _CHECK_PERIOD)
        stuck = [kubelet for kubelet in kubelets if kubelet.pool.waiting and kubelet.pool.full]
        if stuck:
            worst = max(stuck, key=lambda kubelet: kubelet.pool.waiting)
            others = f" (nodes in this state: {len(stuck)})" if len(stuck) > 1 else ""
            log.warning("%s: %s%s", worst.identity.name, _describe(worst), others)
        logged = bool(stuck)


def _describe(kubelet: Kubelet) -> str:
    streams = [stream for connection in kubelet.pool.connections for stream in connection.streams.values()]
    paths = (s.request.target.partition("?")[0] for s in streams if s.request.target.endswith("watch=true"))
    watched = Counter(path.rpartition("/")[2] for path in paths)
    holders = "".join(f", {count} by watches of {resource}" for resource, count in watched.most_common(1))
    return f"all {len(streams)} streams are taken{holders}; requests waiting for one: {kubelet.pool.waiting}"
