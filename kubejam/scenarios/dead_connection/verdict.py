"""Turns measurements into a verdict, and explains it. Times are emulated."""

import msgspec

from kubejam.scenarios.model import Outcome, Verdict
from kubejam.terminal import counted
from kubejam_base.clock import MIN_SPEED

TOO_LONG = 90.0
"""Twice what a health check needs to give up on a connection."""


class Measurements(msgspec.Struct, frozen=True, kw_only=True):
    seconds: float
    outage_seconds: int
    connections_killed: int
    reconnected_seconds: float | None
    longest_heartbeat_gap_seconds: float
    heartbeats_failed: int
    not_ready_seconds: float
    pod_started_seconds: float | None
    lag_in_gap_seconds: float


def judge(m: Measurements, speed: float) -> Outcome:
    gap = m.longest_heartbeat_gap_seconds
    if m.connections_killed and gap < TOO_LONG:
        verdict = Verdict.HEALTHY
        explanation = _explain_health(m)
    elif m.connections_killed and gap - m.lag_in_gap_seconds >= TOO_LONG:
        verdict = Verdict.INCIDENT
        explanation = _explain_incident(m)
    else:
        harm = f"{m.lag_in_gap_seconds:.0f} s of a {gap:.0f} s gap between heartbeats were event-loop lag"
        verdict = Verdict.INCONCLUSIVE
        explanation = (
            f"This machine did not keep up: {harm if m.connections_killed else _UNCONNECTED}. "
            f"Run again with --speed {max(MIN_SPEED, speed / 4):g}."
        )
    return Outcome(verdict, msgspec.structs.asdict(m), explanation)


_UNCONNECTED = "the kubelet had lost its connection before the fault"


def _explain_incident(m: Measurements) -> str:
    dialled = (
        "never dialled" if m.reconnected_seconds is None else f"dialled after {m.reconnected_seconds:.0f} s"
    )
    pod = "never started" if m.pod_started_seconds is None else f"waited {m.pod_started_seconds:.0f} s"
    return (
        f"The connection went silent for {m.outage_seconds} s without closing. A new one would have "
        f"worked, but a request that times out cancels only its own stream, so the kubelet {dialled} "
        f"and sent {counted(m.heartbeats_failed, 'heartbeat')} into the dead one. None arrived for "
        f"{m.longest_heartbeat_gap_seconds:.0f} s, the node was NotReady for {m.not_ready_seconds:.0f} s, "
        f"and a pod bound to it {pod}."
    )


def _explain_health(m: Measurements) -> str:
    text = f"The connection came back by itself after {m.outage_seconds} s."
    if m.reconnected_seconds is not None:
        text = f"It gave up on the dead connection and dialled after {m.reconnected_seconds:.0f} s."
    node = f"was NotReady for {m.not_ready_seconds:.0f} s" if m.not_ready_seconds else "stayed Ready"
    return f"{text} Heartbeats paused for {m.longest_heartbeat_gap_seconds:.0f} s, and the node {node}."
