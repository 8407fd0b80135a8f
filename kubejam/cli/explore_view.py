"""An exploration in the terminal: a progress bar, and then the findings."""

import asyncio
import shlex
from collections.abc import Sequence
from itertools import count, zip_longest
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from kubejam.explore.output import wording
from kubejam.explore.results import Outcome, Result
from kubejam.explore.running.program import ProgramFailed
from kubejam.terminal import counted, printable

_REFRESH = 0.2
_REFRESHES_BETWEEN_LINES = 50
_MOST_LISTED = 10
_STYLES = {"difference": "red", "fault": "bold red", "read": "dim", "step": "bold"}


async def show_progress(console: Console, result: Result) -> None:
    """Follow the result until cancelled. In a pipe, print a line now and then instead of a bar."""
    columns = BarColumn(30), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    shown = console.is_interactive
    progress = Progress(*columns, console=console, transient=True, auto_refresh=False, disable=not shown)
    task = progress.add_task("", total=None)
    if shown:
        progress.start()
    try:
        for refreshes in count():
            total = len(result.outcomes)
            done = total - result.count(Outcome.CUT)
            text = f"{done} of {counted(total, 'plan')}, {counted(len(result.findings), 'finding')}"
            text = text if total else "learning from healthy runs"
            progress.update(task, description=text, total=total or None, completed=done, refresh=True)
            if not shown and refreshes % _REFRESHES_BETWEEN_LINES == 0:
                console.print(text)
            await asyncio.sleep(_REFRESH)
    finally:
        if shown:
            progress.stop()


def print_result(console: Console, result: Result, replays: Sequence[Path]) -> None:
    def line(text: str, style: str = "") -> None:
        stripped = text.lstrip(" ")
        indent = 3 + len(text) - len(stripped)
        if console.is_terminal:
            console.print(Padding.indent(Text(printable(stripped), style), indent))
        else:
            console.print(" " * indent + printable(stripped), soft_wrap=True)

    for number, (finding, replay) in enumerate(zip_longest(result.findings, replays), 1):
        console.print(f"\n{number}. {finding.plan.kind}", style="bold red")
        line(result.sentences[finding.plan], "bold")
        for role, text in wording.details(finding):
            line(text, _STYLES.get(role, ""))
        if replay is not None:
            command = shlex.join(["kubejam", "explore", "--replay", str(replay)])
            console.print(f"   Repeat it: {printable(command)}", soft_wrap=True)
    undecided = [
        f"{wording.OUTCOMES[outcome].capitalize()}: {result.sentences[plan]}"
        for plan, outcome in result.outcomes.items()
        if outcome in (Outcome.NOT_FIRED, Outcome.UNCONFIRMED)
    ]
    lists = {
        "Not decided:": undecided,
        "Not compared, because it differs between healthy runs:": list(
            map(wording.variation, result.varying)
        ),
    }
    for title, items in lists.items():
        if items:
            console.print(f"\n{title}")
            for item in items[:_MOST_LISTED]:
                line(item, "dim")
            if len(items) > _MOST_LISTED:
                line(f"and {len(items) - _MOST_LISTED} more", "dim")
    tone = "red" if result.findings else "yellow" if result.is_inconclusive else "green"
    console.print(f"\n{wording.headline(result)}", style=f"bold {tone}")
    console.print(wording.tally(result), soft_wrap=True)


def print_failure(console: Console, error: ProgramFailed) -> None:
    console.print(f"kubejam: {printable(str(error))}", soft_wrap=True)
    console.print("Its last output:" if error.output else "It printed nothing.")
    for text in error.output.splitlines():
        console.print(f"  {printable(text.expandtabs())}", soft_wrap=True)
