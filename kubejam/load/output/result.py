"""Works out a run's verdict from its steps, and builds result.json, format 1."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec

from kubejam.load.library import write_profile
from kubejam.load.measure.histogram import PERCENTILES, Timing
from kubejam.load.measure.tally import ERROR_CLASSES, Row, Tally, summed
from kubejam.load.profile import FIGURES
from kubejam.load.run import Run
from kubejam.load.verdict import Check, Step, Verdict
from kubejam_wire.kube.objects import Object

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Conclusion:
    verdict: Verdict
    explanation: str
    step: Step
    """The step that is shown in full. In a search, it is the highest that held."""
    highest: float | None = None


@dataclass(frozen=True, slots=True)
class Finished:
    profile: str
    """The profile's name or file."""
    variant: str
    """It is empty if the profile has no variants."""
    run: Run
    conclusion: Conclusion

    @property
    def title(self) -> str:
        return f"{self.profile} ({self.variant})" if self.variant else self.profile


def conclude(run: Run) -> Conclusion:
    outcome = run.outcome
    last = outcome.steps[-1] if outcome.steps else Step(1, Tally(), [], "interrupted", "")
    held = [step for step in outcome.steps if step.verdict == "passed"]
    if run.plan.profile.search is None or not held:
        return Conclusion(*(outcome.ending or (last.verdict, last.explanation)), last)
    best = held[-1]
    found = f"The thresholds held at {best.scale:g} times the profile's load"
    verdict: Verdict
    if outcome.ending is not None:
        verdict = outcome.ending[0]
        explanation = f"{found}. {outcome.ending[1]}"
    elif last is best:
        verdict = "passed"
        explanation = f"{found}, which is as far as the search goes."
    elif last.verdict == "missed":
        verdict = "passed"
        explanation = f"{found}, and not at {last.scale:g}: {last.explanation}"
    else:
        verdict = "inconclusive"
        explanation = f"{found}. At {last.scale:g}: {last.explanation}"
    return Conclusion(verdict, explanation, best, best.scale)


def result(finished: Finished) -> Object:
    run = finished.run
    conclusion = finished.conclusion
    plan = run.plan
    outcome = run.outcome
    steps = [
        {"scale": step.scale, "verdict": step.verdict, "measured": measured(step)} for step in outcome.steps
    ]
    return {
        "format": FORMAT,
        "profile": finished.profile,
        "variant": finished.variant or None,
        "settings": write_profile(plan.profile),
        "run": plan.run,
        "context": run.access.context,
        "server": run.access.server,
        "shards": plan.shards,
        "started": outcome.started,
        "verdict": conclusion.verdict,
        "explanation": conclusion.explanation,
        "warnings": run.warnings,
        "node_identity": plan.profile.fleet and ("node" if plan.nodes_have_own_names else "user"),
        "measured": measured(conclusion.step),
        "search": {"highest": conclusion.highest, "steps": steps} if plan.profile.search else None,
        "cleanup": {"deleted": outcome.deleted, "problem": outcome.leftovers or None},
    }


def measured(step: Step) -> Object:
    tally = step.tally
    return {
        "operations": [_operation(row) for row in rows_in_order(tally)],
        **{figure: _timing(tally.figure(figure)) for figure in FIGURES},
        "errors": _errors(summed(row.errors for row in tally.rows)),
        "unfinished": sum(row.unfinished for row in tally.rows),
        "node_authorizer_races": tally.sums.get("node_authorizer_races", 0),
        "connections": connections(tally),
        "generator": generator(tally),
        "server": msgspec.to_builtins(step.server),
        "thresholds": [_check(check) for check in step.checks],
    }


def rows_in_order(tally: Tally) -> list[Row]:
    """Return the profile's requests in its own order, and then the other rows by name."""
    return sorted(tally.rows, key=lambda row: () if row.operation.source == "requests" else row.operation)


def connections(tally: Tally) -> dict[str, int]:
    def peak(key: str) -> int:
        return max((tick.sums.get(key, 0) for tick in tally.ticks), default=0)

    return {
        "opened": tally.sums.get("dialled", 0),
        "goaways": tally.sums.get("goaways", 0),
        "peak": peak("connections"),
        "peak_streams": peak("streams"),
        "peak_streams_on_one": int(max((tick.longest.get("streams", 0) for tick in tally.ticks), default=0)),
        "peak_waiting": peak("waiting"),
        "peak_watches": peak("watches"),
        "peak_pods": peak("pods"),
    }


def generator(tally: Tally) -> dict[str, Any]:
    return {
        "send_delay": _timing(Timing(tally.send_delay)),
        "late": tally.sums.get("late", 0),
        "unsent": tally.sums.get("unsent", 0),
        "seconds": round(tally.seconds, 3),
        "cpu_seconds": round(tally.cpu_seconds, 3),
        "longest_lag": round(tally.longest_lag, 6),
        "start_spread": round(max(tally.starts, default=0) - min(tally.starts, default=0), 6),
    }


def _operation(row: Row) -> Object:
    return row.operation._asdict() | {
        "total": row.total,
        "requests": row.requests,
        "unfinished": row.unfinished,
        "open_before": row.open_before,
        "priority_levels": row.levels,
        "rejected": row.rejected,
        "errors": _errors(row.errors),
        "first_error": row.first_error or None,
        "latency": _timing(row.latency),
        "stream_wait": _timing(row.wait),
    }


def _timing(timing: Timing) -> Object:
    statistics = dict.fromkeys(PERCENTILES) | timing.seen.statistics()
    counts = {"samples": timing.seen.count, "never_ended": timing.endless}
    parts = [histogram.statistics() for histogram in timing.slices if histogram.count]
    slices = {name: [part[name] for part in parts] for name in ("p50", "p99")}
    return counts | statistics | {"histogram": timing.seen.written(), "slices": slices}


def _errors(errors: dict[str, int]) -> dict[str, int]:
    return dict.fromkeys(ERROR_CLASSES, 0) | errors


def _check(check: Check) -> Object:
    return {
        "subject": check.subject,
        "statistic": check.statistic,
        "limit": check.limit,
        "value": None if check.value is None or math.isinf(check.value) else check.value,
        "shown": check.show(check.value),
        "held": check.held,
    }
