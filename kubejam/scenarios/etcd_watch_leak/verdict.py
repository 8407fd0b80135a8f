"""Turns measurements into a verdict, and explains it. Times are emulated."""

import msgspec

from kubejam.scenarios.model import Outcome, Verdict
from kubejam.terminal import counted


class Measurements(msgspec.Struct, frozen=True, kw_only=True):
    seconds: float
    watches_cancelled: int
    orphaned_streams: int
    stream_limit: int | None
    first_504_seconds: float | None
    events_200: int
    events_504: int
    events_k8s_io_200: int
    events_k8s_io_504: int
    pods_200: int
    pods_504: int
    events_status_afterwards: int
    failures_under_lag: int


def judge(m: Measurements, speed: float) -> Outcome:
    orphans = f"{m.watches_cancelled} cancelled watches left {counted(m.orphaned_streams, 'stream')} open"
    full = m.stream_limit is not None and m.orphaned_streams >= m.stream_limit
    if full and m.events_status_afterwards == 504 and m.events_504 > m.failures_under_lag:
        verdict = Verdict.INCIDENT
        explanation = (
            f"{orphans}, which is all that the Events client may have. Its other calls then queued "
            f"unsent, and from {m.first_504_seconds:.0f} s on {m.events_504} lists of Events gave 504, "
            f"while {m.pods_200} lists of Pods gave 200. It did not recover once the callers had left."
        )
    elif failures := m.events_504 + m.events_k8s_io_504 + m.pods_504:
        verdict = Verdict.INCONCLUSIVE
        explanation = (
            f"{orphans}. Neither a lasting leak nor event-loop lag explains {counted(failures, 'timeout')}."
        )
        if m.failures_under_lag:
            explanation = (
                f"This machine did not keep up: event-loop lag could explain {m.failures_under_lag} of "
                f"{counted(failures, 'timeout')}. Run again with --speed {speed / 2:g}."
            )
    else:
        verdict = Verdict.HEALTHY
        room = f"of {m.stream_limit} allowed" if m.stream_limit else "with no limit to reach"
        explanation = f"{orphans}, {room}. Every list was answered."
    return Outcome(verdict, msgspec.structs.asdict(m), explanation)
