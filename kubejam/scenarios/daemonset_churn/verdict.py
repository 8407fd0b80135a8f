"""Turns measurements into a verdict, and explains it. Times are emulated."""

import msgspec

from kubejam.scenarios.model import Outcome, Verdict
from kubejam.terminal import counted
from kubejam_base.clock import MIN_SPEED

_LEAST_HARMFUL_LAG = 25.0
"""Half of a node's grace period, which is also less than half of the slack for a round of pods."""


class Measurements(msgspec.Struct, frozen=True, kw_only=True):
    seconds: float
    nodes: int
    patches_sent: int
    patches_that_changed: int
    pods_replaced: int
    last_replaced_seconds: float | None
    degraded_seconds: float
    generation_changes: int
    resource_version_changes: int
    pod_watch_events: int
    settled: bool
    nodes_lost: int
    longest_lag_seconds: float
    lag_seconds: float


def judge(measured: Measurements, speed: float) -> Outcome:
    # Nothing here should harm a node or hold up a pod, so such a run shows nothing about the scaler.
    if measured.nodes_lost or not measured.settled:
        verdict = Verdict.INCONCLUSIVE
        explanation = _explain_disturbance(measured, speed)
    elif measured.pods_replaced:
        verdict = Verdict.INCIDENT
        explanation = _explain_incident(measured)
    else:
        verdict = Verdict.HEALTHY
        explanation = _explain_health(measured)
    return Outcome(verdict, msgspec.structs.asdict(measured), explanation)


def _explain_incident(m: Measurements) -> str:
    versions = counted(m.resource_version_changes, "time")
    generations = counted(m.generation_changes, "time")
    text = (
        f"The DaemonSet replaced {counted(m.pods_replaced, 'pod')}, the last {m.last_replaced_seconds:.0f} s "
        f"in, and for {m.degraded_seconds:.0f} s some node had none ready. Its resourceVersion moved "
        f"{versions}, mostly for its status, but its generation moved {generations}."
    )
    if idle := m.patches_sent - m.patches_that_changed:
        text += f" It is one rolling update: {idle} of the scaler's {m.patches_sent} patches changed nothing."
    return text


def _explain_health(m: Measurements) -> str:
    patches = "1 patch" if m.patches_sent == 1 else f"{m.patches_sent} patches"
    events = counted(m.resource_version_changes + m.pod_watch_events, "event")
    return f"After {patches} no pod was replaced, and watchers had seen {events}."


def _explain_disturbance(m: Measurements, speed: float) -> str:
    symptom = (
        f"{counted(m.nodes_lost, 'node')} went NotReady"
        if m.nodes_lost
        else "the pods did not settle in time"
    )
    if m.lag_seconds < _LEAST_HARMFUL_LAG:
        lag = f"{m.lag_seconds:g} s of event-loop lag"
        return f"The run proves nothing: {symptom}, and {lag} cannot explain that."
    slower = max(MIN_SPEED, speed / 2)
    return (
        f"This machine did not keep up: {symptom}, and the event loop lagged by up to "
        f"{m.longest_lag_seconds / speed:.2f} real seconds. Run again with --speed {slower:g}."
    )
