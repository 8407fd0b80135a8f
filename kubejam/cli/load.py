"""`kubejam load` and `kubejam compare`."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from rich.console import Console

from kubejam.cli.consent import ask_first, plan_lines
from kubejam.cli.exit_codes import Exit
from kubejam.cli.load_view import LoadView, print_comparison, print_results
from kubejam.cli.repro_view import make_console
from kubejam.files import prepare_folder, write_atomically
from kubejam.load.library import READY, read_profile
from kubejam.load.output.comparison import compare
from kubejam.load.output.junit import junit
from kubejam.load.output.page import page, variants_page
from kubejam.load.output.result import FORMAT, Finished, conclude, result
from kubejam.load.output.stored import read_result
from kubejam.load.output.variants import comparisons, whole_result, worst_verdict
from kubejam.load.output.wording import describe
from kubejam.load.profile import Profile
from kubejam.load.run import Placement, Run
from kubejam.process import run_until_signalled
from kubejam.report.model import Page
from kubejam.terminal import printable
from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import Object

log = logging.getLogger(__name__)

_EXITS = {"passed": Exit.AS_EXPECTED, "missed": Exit.MISSED, "inconclusive": Exit.INCONCLUSIVE}


@dataclass(frozen=True, slots=True)
class Outputs:
    folder: Path | None
    junit: Path | None
    as_json: bool

    def prepare(self, variants: Iterable[str]) -> None:
        """Find out before the run whether its results can be written."""
        if self.folder is not None:
            for name in variants:
                prepare_folder(self.folder / name)
        if self.junit is not None:
            if self.junit.exists() and not self.junit.is_file():
                raise BadInput(f"--junit needs the name of an ordinary file, and {self.junit} is not one")
            prepare_folder(self.junit.parent)


def list_profiles() -> None:
    for name, path in READY.items():
        print(f"{name}\n  {read_profile(str(path)).description}\n  {printable(str(path))}")
    print("\nRun one with: kubejam load NAME. Copy its file to change it.")


def load(
    source: str,
    variants: dict[str, Profile],
    placement: Placement,
    outputs: Outputs,
    *,
    dry_run: bool,
    confirmed: bool,
) -> Exit:
    """Run the variants one after another, each with its own set-up and clean-up."""
    access = load_access(placement.kubeconfig, placement.context)
    runs = {
        name: run_until_signalled(partial(Run.prepare, access, profile, placement))
        for name, profile in variants.items()
    }
    plan = [
        f"{name}: {line}" if name else line
        for name, run in runs.items()
        for line in describe(run.plan, placement)
    ]
    warnings = list(dict.fromkeys(warning for run in runs.values() for warning in run.warnings))
    if dry_run or all(run.emulated for run in runs.values()):
        print(
            *plan_lines(access, plan, warnings),
            sep="\n",
            file=sys.stderr if outputs.as_json else None,
            flush=True,
        )
    else:
        ask_first(access, plan, warnings, confirmed=confirmed)
    for run in runs.values():
        run_until_signalled(run.check_permissions)
    for warning in dict.fromkeys(
        each for run in runs.values() for each in run.warnings if each not in warnings
    ):
        print(printable(f"Warning: {warning}"), file=sys.stderr)
    if dry_run:
        print("This was a dry run. Nothing was created, and the run has the permissions that it needs.")
        return Exit.AS_EXPECTED
    outputs.prepare(runs)

    # A thousand kubelets would each log what the tally counts anyway.
    if not logging.getLogger("kubejam_kubelet").level:
        logging.getLogger("kubejam_kubelet").setLevel(logging.ERROR)
    console = make_console(stderr=outputs.as_json)
    finished: list[Finished] = []
    try:
        for name, run in runs.items():
            if name:
                console.print(f"\nVariant {name}", style="bold")
            with LoadView(console, run.plan.profile) as view:
                run_until_signalled(partial(run.execute, view))
            finished.append(Finished(printable(source), name, run, conclude(run)))
            _report_run(console, finished[-1], outputs)
            _raise_if_cut_short(finished[-1])
    finally:
        if finished:
            _report_all(console, finished, outputs)
    return _EXITS[worst_verdict(finished)]


def compare_results(a: Path, b: Path, *, as_json: bool) -> None:
    comparison = compare(_short_names(a, b), read_result(a), read_result(b))
    if as_json:
        sys.stdout.buffer.write(_formatted({"format": FORMAT} | comparison.as_json()))
    else:
        print_comparison(make_console(), comparison)


def _short_names(*paths: Path) -> tuple[str, str]:
    a, b = ((path.parent if path.name == "result.json" else path).name for path in paths)
    return (printable(a), printable(b)) if a and b and a != b else ("A", "B")


def _report_run(console: Console, finished: Finished, outputs: Outputs) -> None:
    folder = outputs.folder and outputs.folder / finished.variant
    try:
        if folder is not None:
            _write_files(folder, result(finished), page(finished, _command()))
    finally:
        if finished.run.outcome.error is None or finished.conclusion.step.tally.ticks:
            print_results(console, finished.run, finished.conclusion, folder)


def _report_all(console: Console, finished: list[Finished], outputs: Outputs) -> None:
    if outputs.junit is not None:
        write_atomically(outputs.junit, junit(finished), 0o666)
    if outputs.as_json:
        sys.stdout.buffer.write(_formatted(whole_result(finished)))
        sys.stdout.buffer.flush()
    if finished[0].variant:
        if outputs.folder is not None:
            _write_files(outputs.folder, whole_result(finished), variants_page(finished, _command()))
        for comparison in comparisons(finished):
            print_comparison(console, comparison)
        if outputs.folder is not None:
            console.print(printable(f"Report: {outputs.folder / 'report.html'}"), soft_wrap=True)


def _write_files(folder: Path, document: Object, report: Page) -> None:
    from kubejam.report.page import write_report

    write_atomically(folder / "result.json", _formatted(document), 0o666)
    write_report(folder / "report.html", report)


def _formatted(document: Object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _command() -> list[str]:
    return ["kubejam", *map(printable, sys.argv[1:])]


def _raise_if_cut_short(finished: Finished) -> None:
    outcome = finished.run.outcome
    if outcome.error is not None:
        if outcome.leftovers:  # The first failure is the one that explains the second.
            log.error("%s", outcome.leftovers)
        raise outcome.error
    if outcome.leftovers:
        raise CannotRun(outcome.leftovers)
    if finished.conclusion.verdict == "interrupted":
        raise KeyboardInterrupt
