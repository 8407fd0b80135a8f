"""A run in the terminal: live progress, then a table and a few sentences."""

import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import msgspec
from rich import box
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from kubejam.scenarios.model import Outcome, Progress, Scenario, Variant, Verdict
from kubejam.terminal import printable

_STYLES = {Verdict.INCIDENT: "bold red", Verdict.HEALTHY: "green", Verdict.INCONCLUSIVE: "yellow"}
_PIPED_WIDTH = 120
_SECONDS_BETWEEN_LINES = 10


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which here means a missed verdict."""
        self.quiet = True


def make_console(*, stderr: bool = False) -> Console:
    """Return a console that never reads text as markup."""
    width = None if Console(stderr=stderr).is_terminal else _PIPED_WIDTH
    return _Console(markup=False, emoji=False, highlight=False, width=width, stderr=stderr)


class ProgressView:
    """Shows bars on a terminal. In a pipe, it prints a line for each variant now and then."""

    def __init__(self, console: Console, names: Sequence[str]) -> None:
        self._console = console
        self._progress = dict.fromkeys(names, Progress(0, 0, 1, "starting", alarming=False))
        self._verdicts: dict[str, Verdict] = {}
        self._printed = dict.fromkeys(names, time.monotonic())
        self._live = None
        if console.is_interactive:
            self._live = Live(console=console, get_renderable=self._bars, transient=True)

    def __enter__(self) -> Self:
        if self._live is not None:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live is not None:
            self._live.stop()

    def update(self, name: str, report: Progress | Outcome) -> None:
        if isinstance(report, Outcome):
            self._verdicts[name] = report.verdict
        else:
            self._progress[name] = report
        due = name in self._verdicts or time.monotonic() - self._printed[name] > _SECONDS_BETWEEN_LINES
        if self._live is None and due:
            self._printed[name] = time.monotonic()
            now = self._progress[name]
            width = max(map(len, self._progress))
            done = f"{now.done}/{now.total}"
            self._console.print(f"{name:{width}} {now.seconds:5.0f} s {done:>9}  {self._note(name)}")

    def _note(self, name: str) -> Text:
        if verdict := self._verdicts.get(name):
            return Text(verdict, _STYLES[verdict])
        progress = self._progress[name]
        return Text(progress.note, "red" if progress.alarming else "")

    def _bars(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        for justify in ("left", "left", "right", "right", "left"):
            grid.add_column(justify=justify, no_wrap=True)
        for name, now in self._progress.items():
            colour = "red" if now.alarming else "green"
            bar = ProgressBar(now.total, now.done, width=10, complete_style=colour)
            done = f"{now.done}/{now.total}" if now.seconds else ""
            grid.add_row(name, bar, done, f"{now.seconds:.0f} s", self._note(name))
        return grid


def print_results(
    console: Console, scenario: Scenario, results: Mapping[Variant, Outcome], missed: Sequence[Variant]
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column()
    labels = max((len(row.label) for row in scenario.rows), default=0)
    roomy = console.width >= labels + sum(
        max(len(v.name) + 1, len(o.verdict)) + 1 for v, o in results.items()
    )
    for variant in results:
        header = variant.name if roomy or len(variant.name) <= 8 else variant.name.replace("-", "-\n")
        table.add_column(f" {header}" if roomy else header, justify="right", no_wrap=True)
    table.add_row("Verdict", *(Text(o.verdict, _STYLES[o.verdict]) for o in results.values()))
    for row in scenario.rows:
        table.add_row(printable(row.label), *(row.text(outcome.measured) for outcome in results.values()))
    console.print()
    console.print(table)
    console.print()
    # Incidents come last, so that they are what stays on a small screen.
    for variant, outcome in sorted(results.items(), key=lambda r: r[1].verdict != Verdict.HEALTHY):
        verdict = Text(outcome.verdict, _STYLES[outcome.verdict])
        unexpected = f", but {variant.expected} was expected" if variant in missed else ""
        rest = f"{unexpected}. {printable(outcome.explanation)}"
        text = Text.assemble((variant.name, "bold"), ": ", verdict, rest)
        console.print(text, soft_wrap=not console.is_terminal)


def print_catalogue(console: Console, scenarios: Iterable[Scenario]) -> None:
    def hang(label: str, text: str) -> None:
        width = max(console.width, len(label) + 20)
        indent = " " * len(label)
        filled = textwrap.fill(
            text, width, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
        )
        console.print(filled, soft_wrap=True)

    for scenario in scenarios:
        console.print(scenario.name, style="bold")
        hang("  ", scenario.summary)
        console.print(f"  {scenario.upstream}", style="dim", soft_wrap=True)
        hang("  settings: ", ", ".join(field.name for field in msgspec.structs.fields(scenario.settings)))
        console.print("  variants:")
        longest = max(len(variant.name) for variant in scenario.variants)
        for variant in scenario.variants:
            hang(f"    {variant.name:{longest}}  ", variant.differs)
        console.print()
    console.print("Run one with: kubejam repro NAME")
    console.print("Start your own from: kubejam repro NAME --print")
