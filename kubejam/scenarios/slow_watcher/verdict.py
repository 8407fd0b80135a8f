"""Turns measurements into a verdict, and explains it. Times are real."""

import msgspec

from kubejam.scenarios.model import Outcome, Verdict
from kubejam.scenarios.slow_watcher.reader import MOST_CATCHING_UP
from kubejam.terminal import counted

REPEATEDLY = 3
_MOST_LAG = 0.2
_LEAST_RATE = 0.9


class Measurements(msgspec.Struct, frozen=True, kw_only=True):
    seconds: float
    burst_rate_asked: int
    burst_rate_reached: float
    forced_closes: int
    pauses: int
    relists: int
    peak_events_behind: int
    caught_up_seconds: float | None
    healthy_median_delay_ms: float
    healthy_longest_delay_ms: float
    lag_share: float
    """The share of the burst that the event loop lagged. Lag slows the reader and bunches the writes."""
    longest_lag_ms: int


def judge(m: Measurements, read_rate: int) -> Outcome:
    harmed = m.forced_closes >= REPEATEDLY or m.relists
    lagged = m.lag_share > _MOST_LAG and m.longest_lag_ms > MOST_CATCHING_UP * 1000
    if (harmed and lagged) or m.burst_rate_reached < _LEAST_RATE * m.burst_rate_asked:
        verdict = Verdict.INCONCLUSIVE
        explanation = _explain_lag(m, read_rate)
    elif harmed:
        verdict = Verdict.INCIDENT
        explanation = _explain_incident(m, read_rate)
    else:
        verdict = Verdict.HEALTHY
        explanation = _explain_health(m)
    return Outcome(verdict, msgspec.structs.asdict(m), explanation)


def _explain_incident(m: Measurements, read_rate: int) -> str:
    text = f"A burst of {m.burst_rate_reached:.0f} events a second reached a watcher that reads {read_rate}."
    if m.forced_closes:
        text += (
            f" The server closed it {counted(m.forced_closes, 'time')}: its unread events filled its "
            "HTTP/2 window and then its buffer, and did so again on each new watch. Before each close "
            "the dispatcher waited for it, so a healthy watcher's events came up to "
            f"{m.healthy_longest_delay_ms:.0f} ms late."
        )
    text += f" It fell {m.peak_events_behind} events behind"
    return text + (
        f", out of the server's history, and relisted {counted(m.relists, 'time')}." if m.relists else "."
    )


def _explain_health(m: Measurements) -> str:
    text = f"It fell at most {counted(m.peak_events_behind, 'event')} behind"
    if m.pauses:
        text += f", was paused and resumed {counted(m.pauses, 'time')}"
    if m.forced_closes:
        text += f", was closed {counted(m.forced_closes, 'time')}"
    if m.caught_up_seconds is None:
        return f"{text}, and was still catching up when the run ended."
    return f"{text}, and caught up {m.caught_up_seconds:.0f} s after the burst, without a relist."


def _explain_lag(m: Measurements, read_rate: int) -> str:
    return (
        f"This machine did not keep up: it wrote {m.burst_rate_reached:.0f} of {m.burst_rate_asked} events "
        f"a second, and the event loop lagged for {m.lag_share:.0%} of the burst. Run one --variant at a "
        f"time, or with --set read_rate={max(10, read_rate // 2)} "
        f"--set burst_rate={max(1, m.burst_rate_asked // 2)}."
    )
