"""A load run in the terminal: live progress, then its tables and its verdict."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from rich import box
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from kubejam.load.measure.tally import ERROR_CLASSES, Tick
from kubejam.load.output import tables
from kubejam.load.output.comparison import Comparison
from kubejam.load.output.result import Conclusion
from kubejam.load.profile import Profile
from kubejam.load.run import Run
from kubejam.load.units import readable
from kubejam.load.verdict import Step
from kubejam.report import model
from kubejam.terminal import counted, printable

_STYLES = {"passed": "green", "missed": "bold red", "failed": "bold red"}
_SECONDS_BETWEEN_LINES = 5


class LoadView:
    """Shows one changing line on a terminal. In a pipe, it prints a line now and then."""

    def __init__(self, console: Console, profile: Profile) -> None:
        self._console = console
        self._profile = profile
        self._last = self._printed = 0.0
        # It is drawn only when there is news, since a drawing thread would be the generator's lag.
        self._live = (
            Live(console=console, auto_refresh=False, transient=True) if console.is_interactive else None
        )

    def __enter__(self) -> Self:
        if self._live is not None:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live is not None:
            self._live.stop()

    def phase(self, text: str) -> None:
        self._last = self._printed = 0.0
        if self._live is None:
            self._console.print(text)
        else:
            self._live.update(text, refresh=True)

    def tick(self, tick: Tick) -> None:
        profile = self._profile
        length = max(tick.at - self._last, 1)
        end = profile.lead_in + profile.duration
        stage = (
            "warm-up"
            if tick.at < profile.lead_in + 0.5 and profile.lead_in
            else "drain"
            if tick.at > end + 0.5
            else ""
        )
        self._last = tick.at
        clock = f"{tick.at:.0f}/{end:.0f} s {stage}".strip()
        if self._live is not None:
            grid = Table.grid(padding=(0, 1))
            grid.add_row(
                ProgressBar(end, tick.at, width=10, complete_style="green"), clock, _progress(tick, length)
            )
            self._live.update(grid, refresh=True)
        elif tick.at - self._printed > _SECONDS_BETWEEN_LINES - 0.5:
            self._printed = tick.at
            self._console.print(f"  {clock}:", _progress(tick, length), soft_wrap=True)

    def step(self, step: Step) -> None:
        if self._profile.search is not None:
            self._console.print(
                _verdict(f"{step.scale:g} times the load: ", step.verdict, step.explanation), soft_wrap=True
            )


def _progress(tick: Tick, length: float) -> Text:
    sums = tick.sums
    latency = tick.latency.statistics()
    parts = [
        f"{tick.latency.count / length:.0f}/s",
        *([f"p99 {readable(latency['p99'])}"] if latency else []),
    ]
    parts += (f"{sums[key]} {key.replace('_', ' ')}" for key in ("in_flight", "watches", "pods") if sums[key])
    alarms = [f"{sums['waiting']} waiting for a stream"] if sums["waiting"] else []
    alarms += (f"{sums[kind]} failed ({kind})" for kind in ERROR_CLASSES if kind in sums)
    alarms += ["generator overloaded"] if tick.overloaded else []
    return Text.assemble(", ".join(parts), ("".join(f", {alarm}" for alarm in alarms), "red"))


def print_results(console: Console, run: Run, conclusion: Conclusion, out: Path | None) -> None:
    step = conclusion.step
    missed = [check for check in step.checks if not check.held and step.verdict != "interrupted"]
    _print_tables(
        console, [tables.operations(step.tally), tables.priority_levels(step), tables.thresholds(missed)]
    )
    lines = [
        f"Errors of {label}: {classes}. The first: {first}"
        for label, classes, first in tables.errors(step.tally).rows
    ]
    for table in (tables.server(step.server), tables.notes(step.tally)) if step.tally.ticks else ():
        lines += (f"{label}: {text}" for label, text in table.rows)
    if not run.outcome.leftovers:
        lines.append(f"Cleaned up: {counted(run.outcome.deleted, 'object')}")
    if out is not None:
        lines.append(f"Report: {out / 'report.html'}")
    for line in lines:
        console.print(printable(line), soft_wrap=True)
    _print_warnings(console, run.warnings)
    console.print(_verdict("", conclusion.verdict, conclusion.explanation), soft_wrap=not console.is_terminal)


def print_comparison(console: Console, comparison: Comparison) -> None:
    _print_tables(console, comparison.tables())
    if warnings := list(comparison.warnings()):
        _print_warnings(console, warnings)
    console.print(printable(comparison.summary), style="bold", soft_wrap=True)


def _print_tables(console: Console, shown: Iterable[model.Table]) -> None:
    for table in shown:
        if table.rows:
            console.print()
            console.print(_drawn(table, console.width))
    console.print()


def _print_warnings(console: Console, warnings: Iterable[str]) -> None:
    for warning in warnings:
        console.print(printable(f"Warning: {warning}"), style="yellow", soft_wrap=True)
    console.print()


def _verdict(prefix: str, verdict: str, explanation: str) -> Text:
    return Text.assemble(prefix, (verdict, _STYLES.get(verdict, "yellow")), f". {printable(explanation)}")


def _drawn(table: model.Table, width: int) -> Table:
    """Return the table for a terminal. If it is too wide, columns that hold only zeros are left out."""
    columns = list(zip(table.header, *table.rows, strict=True))
    if sum(max(len(column[0]) + 1, *map(len, column)) + 1 for column in columns) > width + 1:
        columns = [column for column in columns if set(column[1:]) - {"", "0"} or column[0] == "Samples"]
    headers, *rows = zip(*columns, strict=True)
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    drawn.add_column(printable(headers[0] or table.title.partition(",")[0]), overflow="fold")
    for header in headers[1:]:
        drawn.add_column(f" {printable(header)}", justify="right", no_wrap=True)
    for row in rows:
        drawn.add_row(*map(printable, row), style="bold" if row[-1] in ("higher", "lower") else None)
    return drawn
