"""`kubejam load`."""

import logging
import sys
from pathlib import Path

import msgspec

from kubejam.cli.consent import ask_first, plan_lines
from kubejam.cli.exit_codes import Exit
from kubejam.cli.load_view import LoadView, print_results
from kubejam.cli.repro_view import make_console
from kubejam.files import prepare_folder, write_atomically
from kubejam.load.library import READY, read_profile
from kubejam.load.output.result import Conclusion, conclude, result
from kubejam.load.output.wording import describe
from kubejam.load.run import Placement, Run
from kubejam.process import run_until_signalled
from kubejam.terminal import printable
from kubejam_base.errors import CannotRun
from kubejam_wire.kube.kubeconfig import load_access

log = logging.getLogger(__name__)

_EXITS = {"passed": Exit.AS_EXPECTED, "missed": Exit.MISSED, "inconclusive": Exit.INCONCLUSIVE}


def list_profiles() -> None:
    for name, path in READY.items():
        print(f"{name}\n  {read_profile(str(path)).description}\n  {printable(str(path))}")
    print("\nRun one with: kubejam load NAME. Copy its file to change it.")


def load(source: str, placement: Placement, out: Path | None, *, dry_run: bool, confirmed: bool) -> Exit:
    profile = read_profile(source)
    access = load_access(placement.kubeconfig, placement.context)
    run = run_until_signalled(lambda: Run.prepare(access, profile, placement))
    plan = describe(run.plan, placement)
    if dry_run or run.emulated:
        print(*plan_lines(access, plan), sep="\n", flush=True)
    else:
        ask_first(access, plan, confirmed=confirmed)
    run_until_signalled(run.check_permissions)
    if dry_run:
        print("This was a dry run. Nothing was created, and no permission is missing.")
        return Exit.AS_EXPECTED
    if out is not None:
        prepare_folder(out)

    # A thousand kubelets would each log what the tally counts anyway.
    if not logging.getLogger("kubejam_kubelet").level:
        logging.getLogger("kubejam_kubelet").setLevel(logging.ERROR)
    console = make_console()
    with LoadView(console, profile) as view:
        run_until_signalled(lambda: run.execute(view))
    conclusion = conclude(run)
    try:
        if out is not None:
            _write_files(out, printable(source), run, conclusion)
    finally:
        if run.outcome.error is None or conclusion.step.tally.ticks:
            print_results(console, run, conclusion, out)
    return _exit(run, conclusion)


def _write_files(out: Path, name: str, run: Run, conclusion: Conclusion) -> None:
    from kubejam.load.output.page import page
    from kubejam.report.page import write_report

    document = msgspec.json.format(msgspec.json.encode(result(name, run, conclusion)))
    write_atomically(out / "result.json", document + b"\n", 0o666)
    write_report(out / "report.html", page(name, run, conclusion, ["kubejam", *map(printable, sys.argv[1:])]))


def _exit(run: Run, conclusion: Conclusion) -> Exit:
    error = run.outcome.error
    leftovers = run.outcome.leftovers
    if error is not None:
        if leftovers:  # The first failure is the one that explains the second.
            log.error("%s", leftovers)
        raise error
    if leftovers:
        raise CannotRun(leftovers)
    if conclusion.verdict == "interrupted":
        raise KeyboardInterrupt
    return _EXITS[conclusion.verdict]
