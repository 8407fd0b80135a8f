"""Turns measurements into a verdict, and explains what each variant costs."""

import msgspec

from kubejam.scenarios.audit_buffer.settings import Settings
from kubejam.scenarios.model import Outcome, Verdict
from kubejam.terminal import counted

_MOST_REQUESTS = 0.9


class Measurements(msgspec.Struct, frozen=True, kw_only=True):
    seconds: float
    requests_offered: int
    requests_served: int
    requests_failed: int
    latency_p50_ms: float | None
    latency_p99_ms: float | None
    events: int
    events_written: int
    events_dropped: int
    first_drop_seconds: float | None
    bodies_logged: bool
    peak_buffered_events: int
    peak_buffered_mib: float
    memory_growth_mib: float
    longest_lag_ms: int


def judge(m: Measurements, settings: Settings) -> Outcome:
    held = f"{counted(m.peak_buffered_events, 'event')} in {m.peak_buffered_mib:g} MiB"
    budget = f"the budget of {settings.budget_mib} MiB"
    planned = settings.rate * settings.seconds
    if m.peak_buffered_mib > settings.budget_mib:
        verdict = Verdict.INCIDENT
        text = (
            f"The disk fell behind, and the server held {held}, over {budget}. The process grew by "
            f"{m.memory_growth_mib:g} MiB (kubejam's own memory, not Go's)."
        )
        if m.events_dropped:
            text += (
                f" {m.first_drop_seconds} s in, the buffer was full: {_dropped(m)}, and no caller was told."
            )
    elif m.events_dropped:
        verdict = Verdict.INCIDENT
        text = f"It held at most {held}, within {budget}, but {_dropped(m)}, and no caller was told."
    elif m.requests_offered < planned:
        verdict = Verdict.INCONCLUSIVE
        text = (
            f"This machine did not keep up: it made {m.requests_offered} of {planned} requests in "
            f"{m.seconds:.0f} s. Run again with one --variant at a time, or with a lower --set rate."
        )
    elif m.requests_served < _MOST_REQUESTS * m.requests_offered:
        verdict = Verdict.INCIDENT
        waited = f", in {m.latency_p50_ms:.0f} ms at the median" if m.latency_p50_ms else ""
        text = (
            f"No event was lost, but the disk set the pace of the API: only {m.requests_served} of "
            f"{m.requests_offered} requests were served{waited}."
        )
    else:
        verdict = Verdict.HEALTHY
        text = f"It held at most {held}, within {budget}, lost no event, and kept up with its callers."
        if m.events_written and not m.bodies_logged:
            text += " The price is that the log does not say what was written."
    return Outcome(verdict, msgspec.structs.asdict(m), text)


def _dropped(m: Measurements) -> str:
    return f"{m.events_dropped} of {m.events} events were dropped"
