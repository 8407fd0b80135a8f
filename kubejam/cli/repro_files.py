"""Writes result.json and report.html for `kubejam repro --out`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from kubejam.files import write_atomically
from kubejam.report.model import Column, Page, Table, Tone
from kubejam.report.page import write_report
from kubejam.scenarios.model import RESULT_FORMAT, Outcome, Scenario, Variant, Verdict, setting_text
from kubejam.terminal import printable

_TONES: dict[Verdict, Tone] = {
    Verdict.INCIDENT: "bad",
    Verdict.INCONCLUSIVE: "unsure",
    Verdict.HEALTHY: "good",
}
_PHRASES = {
    Verdict.INCIDENT: ("had the incident", "had the incident"),
    Verdict.INCONCLUSIVE: ("was inconclusive", "were inconclusive"),
    Verdict.HEALTHY: ("stayed healthy", "stayed healthy"),
}
_MOST_NAMED = 3
_SPREAD_POINT = re.compile(rb"\[\n +([-+.\de]+),\n +([-+.\de]+)\n +]")


@dataclass(frozen=True, slots=True)
class Run:
    scenario: Scenario
    settings: dict[str, Any]
    speed: float
    template: Path | None
    results: Mapping[Variant, Outcome]
    missed: Sequence[Variant]


def write_files(folder: Path, run: Run) -> None:
    settings = run.settings | {"speed": run.speed, "template": run.template and printable(str(run.template))}
    variants = [{"name": v.name, **msgspec.structs.asdict(outcome)} for v, outcome in run.results.items()]
    result = {"format": RESULT_FORMAT, "scenario": run.scenario.name, "settings": settings}
    text = msgspec.json.format(msgspec.json.encode(result | {"variants": variants}))
    write_atomically(folder / "result.json", _SPREAD_POINT.sub(rb"[\1, \2]", text) + b"\n", 0o666)
    write_report(folder / "report.html", describe(run))


def describe(run: Run) -> Page:
    scenario = run.scenario
    results = run.results
    settings = {key: setting_text(value) for key, value in run.settings.items()}
    command = ["kubejam", "repro", scenario.name]
    if list(results) != list(scenario.variants):
        command += [word for variant in results for word in ("--variant", variant.name)]
    command += [word for key, text in settings.items() for word in ("--set", f"{key}={text}")]
    if run.template is not None:
        settings["template"] = str(run.template)
        command += ["-f", settings["template"]]
    if scenario.emulated_time:
        settings["speed"] = f"{run.speed:g}"
        command += ["--speed", settings["speed"]]
    rows = [[row.label, *(row.text(o.measured) for o in results.values())] for row in scenario.rows]
    return Page(
        title=scenario.name,
        verdict=_sentence(run),
        summary=scenario.summary,
        link=scenario.upstream,
        time_label=f"{'Emulated' if scenario.emulated_time else 'Real'} seconds since the start",
        charts=scenario.charts,
        columns=[
            Column(v.name, v.differs, o.verdict, _TONES[o.verdict], o.explanation, o.series)
            for v, o in results.items()
        ],
        tables=[Table("Measurements", ["", *(variant.name for variant in results)], rows)],
        settings=settings,
        command=command,
    )


def _sentence(run: Run) -> str:
    clauses: list[str] = []
    left = len(run.results)
    for verdict, (one, several) in _PHRASES.items():
        names = [variant.name for variant, outcome in run.results.items() if outcome.verdict is verdict]
        left -= len(names)
        if len(names) > _MOST_NAMED:
            which = "all " if len(names) == len(run.results) else "the other " if not left else ""
            clauses.append(f"{which}{len(names)} variants {several}")
        elif names:
            clauses.append(f"{_listed(names)} {one if len(names) == 1 else several}")
    text = "; ".join(clauses)
    if run.missed:
        text += f", which is not what was expected of {_listed([variant.name for variant in run.missed])}"
    return f"On the same workload, {text}." if len(run.results) > 1 else f"Variant {text}."


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
