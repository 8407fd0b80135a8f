"""`kubejam explore`."""

import logging
from pathlib import Path

from kubejam.cli.exit_codes import Exit
from kubejam.cli.explore_view import print_failure, print_result, show_progress
from kubejam.cli.repro_view import make_console
from kubejam.explore import search
from kubejam.explore.output.files import write_folder, write_junit
from kubejam.explore.output.replay import explored_file, read_replay
from kubejam.explore.results import Result
from kubejam.explore.running.program import ProgramFailed
from kubejam.explore.spec import load_spec
from kubejam.files import prepare_folder
from kubejam.process import run_until_signalled
from kubejam.terminal import printable
from kubejam_base.errors import BadInput
from kubejam_base.tasks import first_to_finish


def explore(file: Path | None, out: Path | None, replay: Path | None, junit: Path | None) -> Exit:
    plan = None
    if replay is not None:
        saved = read_replay(replay)
        plan = saved.plan
        file = file or explored_file(saved, replay)
    if file is None:
        raise BadInput("name the file to explore, or a finding to repeat with --replay")
    spec = load_spec(file)
    for folder in filter(None, (out, junit and junit.parent)):
        prepare_folder(folder)
    if junit is not None and junit.is_dir():
        raise BadInput(f"{junit} is a folder, but --junit names the file to write")

    _log_each_message_once()
    logging.getLogger("kubejam_kubelet").setLevel(logging.ERROR)  # A late heartbeat is no news here.
    console = make_console()
    result = Result()
    try:
        run_until_signalled(
            lambda: first_to_finish(search.explore(spec, result, plan), show_progress(console, result))
        )
    except ProgramFailed as error:
        print_failure(make_console(stderr=True), error)
        return Exit.CANNOT_RUN

    replays = []
    try:
        if out is not None:
            replays = write_folder(out, result, file)
        if junit is not None:
            write_junit(junit, result, file.name)
    finally:
        print_result(console, result, replays)
    if plan is not None and not (result.outcomes or result.obstacle):
        console.print("The controller no longer makes the write or the read that this fault needs.")
    if out is not None:
        console.print(f"Report: {printable(str(out / 'report.html'))}", soft_wrap=True)
    elif result.findings and plan is None:
        console.print("Pass --out DIR to get a report, and a file that repeats each finding.")
    if result.findings:
        return Exit.MISSED
    return Exit.INCONCLUSIVE if result.is_inconclusive else Exit.AS_EXPECTED


def _log_each_message_once() -> None:
    """Every run applies the same manifests, and gets the same warnings about them."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        known = record.getMessage() in seen
        seen.add(record.getMessage())
        return not known

    for handler in logging.getLogger().handlers:
        handler.addFilter(is_new)
