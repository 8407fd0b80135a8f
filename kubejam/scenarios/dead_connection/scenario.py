"""The scenario's settings, variants and table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import msgspec
from msgspec import Meta

from kubejam.report.model import Chart, Line
from kubejam.scenarios.dead_connection.trial import Trial
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam_base.clock import Clock
from kubejam_kubelet.releases import RELEASES


class Settings(msgspec.Struct, frozen=True):
    outage: Annotated[int, Meta(ge=1, le=3600)] = 180


_NO_PINGS = replace(RELEASES["1.34"], health_check_pings=False)
_RELEASES = {
    Variant("no-pings", "Today's kubelet without HTTP/2 health checks", Verdict.INCIDENT): _NO_PINGS,
    Variant("close-all", "No PINGs, but failed heartbeats close every connection"): replace(
        _NO_PINGS, closes_busy_connections=True
    ),
    Variant("1.34", "Today's kubelet: a PING after 30 s of silence"): RELEASES["1.34"],
}


async def _run(order: Order, progress: Callable[[Progress], None]) -> Outcome:
    release = next(release for variant, release in _RELEASES.items() if variant.name == order.variant)
    return await Trial(release, Settings(**order.settings).outage, Clock(order.speed)).run(progress)


SCENARIO = Scenario(
    name="dead-connection",
    upstream="https://github.com/kubernetes/kubernetes/issues/48638",
    summary="A kubelet's connection dies in silence, and every heartbeat is sent into it.",
    settings=Settings,
    variants=tuple(_RELEASES),
    rows=(
        Row("New connection after", "reconnected_seconds", "s"),
        Row("Longest heartbeat gap", "longest_heartbeat_gap_seconds", "s"),
        Row("Heartbeats failed", "heartbeats_failed"),
        Row("Time NotReady", "not_ready_seconds", "s"),
        Row("New pod running after", "pod_started_seconds", "s"),
    ),
    charts=(
        Chart(
            "The kubelet's connection",
            (
                Line("dead", "It is using a dead one", "band", alarming=True),
                Line("dialled", "It dialled", "marks"),
            ),
        ),
        Chart(
            "Heartbeats",
            (
                Line("heartbeat", "Arrived", "marks"),
                Line("heartbeat_failed", "Failed", "marks", alarming=True),
            ),
        ),
        Chart(
            "Time since the last heartbeat",
            (
                Line("silence", "As the API sees it"),
                Line("grace_period", "The node's grace period", "limit", alarming=True),
                Line("not_ready", "Node NotReady", "band", alarming=True),
            ),
            unit="s",
        ),
    ),
    run=_run,
)
