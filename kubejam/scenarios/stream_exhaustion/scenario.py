"""The scenario's settings, variants and table."""

import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from kubejam.manifests import Manifest
from kubejam.report.model import Chart, Line
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam.scenarios.stream_exhaustion.trial import Trial
from kubejam.stage.workload import load_template
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_kubelet.releases import RELEASES
from kubejam_wire.client.pool import GO_1_12


class Settings(msgspec.Struct, frozen=True):
    jobs: Annotated[int, Meta(ge=1, le=20_000)] = 400
    max_streams: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    """With 0, each variant keeps its own limit."""
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = msgspec.field(
        default_factory=lambda: random.randrange(1_000_000)
    )


_SERVER_1_13 = ServerSettings(max_streams=250, node_grace_period=40, token_secrets=True)
_BROKEN = RELEASES["1.13.3"]

_VARIANTS = (
    Variant("1.13.3", "Watches kept for finished pods, and a pool that waits", Verdict.INCIDENT),
    Variant("1.13.5", "The Cache strategy"),
    Variant("dial", "1.13.3 with Go 1.12's pool, which dials when full"),
    Variant("release-finished", "1.13.3, but finished pods drop their watches"),
    Variant("limit-1000", "1.13.3 with the server's limit raised"),
    Variant("1.34", "Today's kubelet and today's server"),
)
_SETUPS = {
    "1.13.3": (_BROKEN, _SERVER_1_13),
    "1.13.5": (RELEASES["1.13.5"], _SERVER_1_13),
    "dial": (replace(_BROKEN, pool=GO_1_12), _SERVER_1_13),
    "release-finished": (replace(_BROKEN, releases_finished_pods=True), _SERVER_1_13),
    "limit-1000": (_BROKEN, replace(_SERVER_1_13, max_streams=1000)),
    "1.34": (RELEASES["1.34"], ServerSettings()),
}

_NOT_READY = Line("not_ready", "Node NotReady", "band", alarming=True)
_CHARTS = (
    Chart(
        "Streams per connection",
        (
            Line("streams", "On the kubelet's fullest connection"),
            Line("streams_elsewhere", "On its other connections"),
            Line("stream_limit", "The server's limit", "limit"),
        ),
    ),
    Chart(
        "Requests waiting for a stream",
        (Line("requests_waiting", "Unsent, so the server never sees them", alarming=True),),
        logarithmic=True,
    ),
    Chart(
        "Heartbeats",
        (
            Line("heartbeat", "Arrived", "marks"),
            Line("heartbeat_failed", "Failed", "marks", alarming=True),
            Line("connection_closed", "Closed the connection", "marks", alarming=True),
            _NOT_READY,
        ),
    ),
    Chart("Jobs finished", (Line("jobs_finished", "Jobs"), _NOT_READY)),
)


def _workload(template: Path | None) -> list[Manifest]:
    return load_template(template or Path(__file__).with_name("jobs.yaml"))


async def _run(order: Order, progress: Callable[[Progress], None]) -> Outcome:
    settings = Settings(**order.settings)
    release, server = _SETUPS[order.variant]
    if settings.max_streams and order.variant != "limit-1000":  # That variant is defined by its limit.
        server = replace(server, max_streams=settings.max_streams)
    trial = Trial(release, server, order.workload, settings.jobs, Clock(order.speed))
    return await trial.run(settings.seed, progress)


SCENARIO = Scenario(
    name="stream-exhaustion",
    upstream="https://github.com/kubernetes/kubernetes/issues/74412",
    summary="A watch per ConfigMap fills the kubelet's HTTP/2 streams and starves its heartbeat.",
    settings=Settings,
    variants=_VARIANTS,
    rows=(
        Row("Jobs finished", "jobs_finished"),
        Row("Last one finished at", "last_finished_seconds", "s"),
        Row("Peak watches", "peak_watches"),
        Row("Stream limit", "stream_limit"),
        Row("Peak streams per connection", "peak_streams_per_connection"),
        Row("Connections opened", "connections_opened"),
        Row("Longest wait for a stream", "longest_stream_wait_seconds", "s"),
        Row("Heartbeats failed", "heartbeats_failed"),
        Row("Time NotReady", "not_ready_seconds", "s"),
        Row("Flaps", "flaps"),
    ),
    charts=_CHARTS,
    workload=_workload,
    run=_run,
)
