"""What report.html shows of a run."""

from collections.abc import Sequence

import msgspec

from kubejam.load.library import write_profile
from kubejam.load.measure.tally import ERROR_CLASSES
from kubejam.load.output import tables
from kubejam.load.output.result import Conclusion
from kubejam.load.profile import Profile
from kubejam.load.run import Run
from kubejam.load.verdict import FIGURE_LABELS, Step
from kubejam.report.model import Chart, Column, Line, Page, Recorder, Series, Tone

_TONES: dict[str, Tone] = {"passed": "good", "missed": "bad"}
_MOST_COLUMNS = 4
_SHORTEST_SLICE = 0.5
_LEVELS = ("connections", "streams", "watches", "waiting")

_CHARTS = (
    Chart(
        "Latency",
        [
            *(Line(key, key) for key in ("p50", "p90", "p99", "max")),
            Line("limit", "p99 threshold", "limit"),
            Line("uncounted", "ramp and warm-up", "band"),
            Line("overloaded", "generator overloaded", "band", alarming=True),
        ],
        "ms",
        logarithmic=True,
    ),
    Chart(
        "Longest waits",
        [
            Line("oldest", "oldest open operation"),
            *(Line(key, label) for key, label in FIGURE_LABELS.items()),
        ],
        "ms",
        logarithmic=True,
    ),
    Chart(
        "Answers and errors",
        [Line("answers", "answers"), *(Line(k, k, alarming=True) for k in ERROR_CLASSES)],
        "/s",
    ),
    Chart(
        "Connections and streams",
        [Line(key, key, alarming=key == "waiting") for key in _LEVELS],
        logarithmic=True,
    ),
)


def page(name: str, run: Run, conclusion: Conclusion, command: Sequence[str]) -> Page:
    profile = run.plan.profile
    steps = run.outcome.steps
    step = conclusion.step
    shown = [
        *([tables.search(steps)] if profile.search else []),
        tables.operations(step.tally),
        tables.thresholds(step.checks),
        tables.errors(step.tally),
        tables.notes(step.tally),
    ]
    settings = {"server": run.access.server, "run": run.plan.run, "shards": run.plan.shards} | write_profile(
        profile
    )
    return Page(
        title=f"kubejam load {name}",
        verdict=f"{conclusion.verdict.capitalize()}. {conclusion.explanation}",
        summary=profile.description,
        time_label="seconds",
        charts=_CHARTS,
        columns=[_column(name, profile, each) for each in steps[-_MOST_COLUMNS:] or [step]],
        tables=[table for table in shown if table.rows],
        settings={key: _text(value) for key, value in settings.items() if value},
        command=command,
    )


def _text(value: object) -> str:
    return (
        value
        if isinstance(value, str)
        else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    )


def _column(name: str, profile: Profile, step: Step) -> Column:
    title = f"{step.scale:g} times the load" if profile.search else name
    return Column(
        title, "", step.verdict, _TONES.get(step.verdict, "unsure"), step.explanation, _series(profile, step)
    )


def _series(profile: Profile, step: Step) -> Series:
    recorder = Recorder()
    before = 0.0
    errors = [kind for kind in ERROR_CLASSES if any(kind in tick.sums for tick in step.tally.ticks)]
    limit = profile.thresholds.of_verb("get").get("p99")
    for tick in step.tally.ticks:
        length = tick.at - before
        before = tick.at
        seconds = tick.latency.statistics() | ({"limit": limit} if limit else {})
        seconds |= {key: tick.longest[key] for key in ("oldest", *FIGURE_LABELS) if key in tick.longest}
        values = {key: round(value * 1000, 3) for key, value in seconds.items()}
        values |= {key: tick.sums[key] for key in _LEVELS}
        if length > _SHORTEST_SLICE:  # The last slice can be too short for a rate.
            counts = {"answers": tick.latency.count} | {kind: tick.sums.get(kind, 0) for kind in errors}
            values |= {key: round(number / length, 1) for key, number in counts.items()}
        values["overloaded"] = int(tick.overloaded)
        recorder.sample(tick.at, **values)
    if profile.lead_in:
        recorder.series["uncounted"] = [(0, 1), (float(profile.lead_in), 0)]
    return recorder.series
