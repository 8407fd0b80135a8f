"""What report.html shows of a run."""

from collections.abc import Sequence

import msgspec

from kubejam.load.library import write_profile
from kubejam.load.measure.tally import ERROR_CLASSES
from kubejam.load.output import tables
from kubejam.load.output.result import Finished
from kubejam.load.output.variants import comparisons
from kubejam.load.profile import Profile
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
_SERVER_CHARTS = (
    Chart("The server's CPU", [Line("server_cpu", "cores in use")]),
    Chart("The server's memory", [Line("server_memory", "resident")], "MiB"),
    Chart("Rejected by a priority level", [Line("server_rejected", "of any client", alarming=True)], "/s"),
)
_VERDICT_PHRASES = {
    "passed": "passed",
    "missed": "missed a threshold",
    "inconclusive": "was inconclusive",
    "interrupted": "was interrupted",
    "failed": "failed",
}


def page(finished: Finished, command: Sequence[str]) -> Page:
    run = finished.run
    conclusion = finished.conclusion
    profile = run.plan.profile
    steps = run.outcome.steps
    step = conclusion.step
    shown = [
        *([tables.search(steps)] if profile.search else []),
        tables.server(step.server),
        tables.priority_levels(step),
        tables.operations(step.tally),
        tables.thresholds(step.checks),
        tables.errors(step.tally),
        tables.notes(step.tally),
    ]
    settings = {"server": run.access.server, "run": run.plan.run, "shards": run.plan.shards}
    return Page(
        title=f"kubejam load {finished.title}",
        verdict=f"{conclusion.verdict.capitalize()}. {conclusion.explanation}",
        summary=profile.description,
        warnings=run.warnings,
        time_label="seconds",
        charts=_charts(steps),
        columns=[
            _column(f"{each.scale:g} times the load" if profile.search else finished.title, profile, each)
            for each in steps[-_MOST_COLUMNS:] or [step]
        ],
        tables=[table for table in shown if table.rows],
        settings={key: _text(value) for key, value in (settings | write_profile(profile)).items() if value},
        command=command,
    )


def variants_page(runs: Sequence[Finished], command: Sequence[str]) -> Page:
    """Return the page that shows all variants side by side. Each also has a page of its own."""
    compared = comparisons(runs)
    verdicts = ", ".join(f"{each.variant} {_VERDICT_PHRASES[each.conclusion.verdict]}" for each in runs)
    return Page(
        title=f"kubejam load {runs[0].profile}",
        verdict=f"Variant {verdicts}.",
        summary=" ".join(
            [runs[0].run.plan.profile.description, *(each.summary for each in compared)]
        ).strip(),
        warnings=list(dict.fromkeys(warning for each in runs for warning in each.run.warnings)),
        time_label="seconds",
        charts=_charts([each.conclusion.step for each in runs]),
        columns=[_column(each.variant, each.run.plan.profile, each.conclusion.step) for each in runs],
        tables=[table for each in compared for table in each.tables()],
        settings={"server": runs[0].run.access.server}
        | {each.variant: f"{each.variant}/report.html" for each in runs},
        command=command,
    )


def _charts(steps: Sequence[Step]) -> list[Chart]:
    """Leave out the server's charts that no step has figures for."""
    known = {key for step in steps for key in _server_series(step)}
    return [*_CHARTS, *(chart for chart in _SERVER_CHARTS if chart.lines[0].key in known)]


def _server_series(step: Step) -> Series:
    """A rate is drawn as a level across the interval that it was measured over."""
    recorder = Recorder()
    server = step.server
    since = max(0.0, server.readings[-1].at - server.seconds) if server.readings else 0
    rejects = any(reading.rejected_per_second for reading in server.readings)
    if server.memory_at_start:
        recorder.sample(since, server_memory=round(server.memory_at_start / 2**20))
    for reading in server.readings:
        rates = {} if reading.cpu_cores is None else {"server_cpu": reading.cpu_cores}
        rates |= {"server_rejected": reading.rejected_per_second} if rejects else {}
        recorder.sample(since, **rates)
        recorder.sample(since := reading.at, **rates)
        if reading.memory_bytes:
            recorder.sample(since, server_memory=round(reading.memory_bytes / 2**20))
    return recorder.series


def _text(value: object) -> str:
    return (
        value
        if isinstance(value, str)
        else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    )


def _column(title: str, profile: Profile, step: Step) -> Column:
    series = _series(profile, step) | _server_series(step)
    return Column(title, "", step.verdict, _TONES.get(step.verdict, "unsure"), step.explanation, series)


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
