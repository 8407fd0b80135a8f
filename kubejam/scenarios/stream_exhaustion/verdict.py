"""Turns measurements into a verdict, and explains it. Times are emulated."""

import math

import msgspec

from kubejam.scenarios.model import Outcome, Verdict
from kubejam.terminal import counted
from kubejam_base.clock import MIN_SPEED

REPEATEDLY = 2
STALL = 20.0
"""Two heartbeat timeouts, which is how long a full connection stands before it is closed."""


class Measurements(msgspec.Struct, frozen=True, kw_only=True):
    seconds: float
    jobs: int
    jobs_finished: int
    jobs_failed: int
    last_finished_seconds: float | None
    longest_stall_seconds: float
    peak_watches: int
    stream_limit: int
    peak_streams_per_connection: int
    connections_opened: int
    pool_full_at_seconds: float | None
    longest_stream_wait_seconds: float
    heartbeats_failed: int
    heartbeats_starved: int
    """The heartbeats that timed out waiting at the stream limit, where loop lag cannot be the reason."""
    not_ready_seconds: float
    flaps: int
    longest_lag_seconds: float
    symptoms_under_lag: int
    """Heartbeat failures and outages that loop lag could explain."""

    @property
    def incident(self) -> bool:
        return (
            self.pool_full_at_seconds is not None
            and self.heartbeats_starved >= REPEATEDLY
            and self.longest_stall_seconds >= STALL
        )


def judge(measured: Measurements, speed: float, last_warning: str | None) -> Outcome:
    if measured.incident:
        verdict = Verdict.INCIDENT
        explanation = _explain_incident(measured)
    elif measured.symptoms_under_lag:
        verdict = Verdict.INCONCLUSIVE
        explanation = _explain_lag(measured, speed)
    elif measured.jobs_finished < measured.jobs:
        verdict = Verdict.INCONCLUSIVE
        explanation = _explain_stuck(measured, last_warning)
    else:
        verdict = Verdict.HEALTHY
        explanation = _explain_health(measured)
    return Outcome(verdict, msgspec.structs.asdict(measured), explanation)


def _explain_incident(m: Measurements) -> str:
    node = "The node stayed Ready only because a heartbeat won a stream in time"
    if m.flaps:
        times = counted(m.flaps, "time")
        node = f"The node went NotReady {times}, for {m.not_ready_seconds:.0f} s in all"
    return (
        f"{m.pool_full_at_seconds:.0f} s in, all {m.stream_limit} streams of the kubelet's "
        f"connection were taken, and watches held up to {m.peak_watches} of them. The client "
        f"waited for a stream instead of dialling, so {m.heartbeats_starved} heartbeats timed out "
        f"unsent. The kubelet closed the connection {counted(m.connections_opened - 1, 'time')}, "
        f"and its watches refilled the new one. {node}. No Job finished for as long as "
        f"{m.longest_stall_seconds:.0f} s, and {m.jobs_finished} of {m.jobs} were done after "
        f"{m.seconds:.0f} s."
    )


def _explain_health(m: Measurements) -> str:
    watches = f"{m.peak_watches} watches"
    limit = m.stream_limit
    if m.pool_full_at_seconds is not None:
        wait = m.longest_stream_wait_seconds
        text = f"All {limit} streams filled and a request waited {wait:.0f} s, but some came free."
    elif m.connections_opened > 1:
        text = f"It dialled when full: {watches} on {m.connections_opened} connections."
    else:
        text = f"It held at most {watches}, within its {limit} streams."
    if m.heartbeats_failed or m.flaps:
        heartbeats = counted(m.heartbeats_failed, "heartbeat")
        flaps = counted(m.flaps, "flap")
        text += f" Still, {heartbeats} failed, with {flaps}."
    return text + (f" {counted(m.jobs_failed, 'Job')} ended in failure." if m.jobs_failed else "")


def _explain_lag(m: Measurements, speed: float) -> str:
    real = m.longest_lag_seconds / speed
    # At the slower speed, the longest lag would be a quarter of the heartbeat's 10 s timeout.
    slower = max(MIN_SPEED, min(speed / 2, 2.5 / real))
    slower = math.floor(slower) if slower >= 1 else float(f"{slower:.1g}")
    return (
        f"This machine did not keep up: the event loop lagged by up to {real:.2f} real seconds, "
        f"which could explain {counted(m.symptoms_under_lag, 'missed heartbeat')}. "
        f"Run again with --speed {slower:g}."
    )


def _explain_stuck(m: Measurements, last_warning: str | None) -> str:
    why = f"The last warning was {last_warning}" if last_warning else "Do its pods ever finish?"
    return (
        f"Only {m.jobs_finished} of {m.jobs} Jobs finished in {m.seconds:.0f} s, though "
        f"heartbeats were not starving, so the workload itself is stuck. {why}"
    )
