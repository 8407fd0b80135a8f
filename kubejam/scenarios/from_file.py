"""Makes a `Scenario` of a scenario file, so that it runs and is reported like any other."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from kubejam.report.model import Chart, Line
from kubejam.scenarios.file.measures import Measure
from kubejam.scenarios.file.plan import Plan
from kubejam.scenarios.file.reading import ScenarioFile
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam.scenarios.replay.statistics import COUNTING
from kubejam.scenarios.replay.trial import Trial, step_key
from kubejam_base.clock import Clock


def scenario_of(file: ScenarioFile, name: str) -> Scenario:
    """Check every variant with the file's own settings, and return the scenario."""
    header = file.header
    plans = [_checked_plan(file, variant.name, header.settings) for variant in header.variants]
    measures = {key: measure for plan in reversed(plans) for key, measure in plan.measures.items()}
    fields = [(key, Any, _default(value)) for key, value in header.settings.items()]
    return Scenario(
        name=name,
        upstream=header.upstream,
        summary=header.summary.strip() or Path(file.source).name,
        settings=msgspec.defstruct("Settings", fields, frozen=True),
        variants=[Variant(v.name, v.differs, v.expect and Verdict(v.expect)) for v in header.variants],
        rows=[Row(each.label or key, key, each.unit) for key, each in measures.items() if each.row],
        charts=[*_timeline_chart(plans), *_charts(measures)],
        run=partial(_run, file),
        check=partial(_checked_plan, file),
        max_speed=header.max_speed,
        text=file.text,
    )


def _default(value: Any) -> Any:
    return msgspec.field(default_factory=lambda: value)


def _checked_plan(file: ScenarioFile, variant: str, settings: dict[str, Any]) -> Plan:
    with file.plan(variant, settings) as plan:
        return plan


async def _run(file: ScenarioFile, order: Order, progress: Callable[[Progress], None]) -> Outcome:
    with file.plan(order.variant, order.settings) as plan:
        return await Trial(plan, file.folder, Clock(order.speed)).run(progress)


def _timeline_chart(plans: list[Plan]) -> Iterator[Chart]:
    notes = {index: step.note for plan in plans for index, step in enumerate(plan.timeline) if step.note}
    if notes:
        yield Chart("Timeline", [Line(step_key(index), note, "marks") for index, note in notes.items()])


def _charts(measures: dict[str, Measure]) -> Iterator[Chart]:
    """If no measure names a chart, each gets one of its own."""
    all_drawn = not any(measure.chart for measure in measures.values())
    by_title: defaultdict[str, dict[str, Measure]] = defaultdict(dict)
    for key, measure in measures.items():
        if measure.chart or all_drawn:
            by_title[measure.chart or measure.label or key][key] = measure
    for title, drawn in by_title.items():
        lines = [Line(key, each.label or key, each.style, each.alarming) for key, each in drawn.items()]
        if len(lines) == 1:  # The title says what the line is, and a label describes only its statistic.
            lines = [replace(lines[0], label="Over time")]
        units = (_unit_in_chart(each) for each in drawn.values() if each.style == "line")
        yield Chart(title, lines, next(units, ""))


def _unit_in_chart(measure: Measure) -> str:
    if not measure.has_events:
        return ""
    return "/s" if measure.reduction in COUNTING else measure.unit
