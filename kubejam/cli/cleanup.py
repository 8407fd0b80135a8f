"""`kubejam cleanup` finds what dead runs have left in a cluster, and deletes it."""

import logging
import re
from pathlib import Path

from kubejam.cli.consent import ask_first
from kubejam.load.cluster.cleanup import clean_up
from kubejam.load.cluster.leftovers import Leftovers, find_leftovers, live_runs
from kubejam.load.cluster.requests import REQUEST_TIMEOUT
from kubejam.process import run_until_signalled
from kubejam.terminal import counted, printable
from kubejam_base.durations import parse_duration
from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.runs import RUN_LABEL, describe_server

log = logging.getLogger(__name__)

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?")


def cleanup(
    kubeconfig: Path | None,
    context: str | None,
    run: str | None,
    namespace: str | None,
    timeout: str,
    *,
    confirmed: bool,
) -> None:
    for flag, value in (("--run", run), ("--namespace", namespace)):
        if value is not None and not _LABEL_VALUE.fullmatch(value):
            raise BadInput(
                f'{flag} must be at most 63 letters, digits and inner "-", "_" or ".", not "{value}"'
            )
    try:
        seconds = parse_duration(timeout)
    except ValueError as error:
        raise BadInput(f"--timeout: {error}") from None
    access = load_access(kubeconfig, context)
    emulated, found = run_until_signalled(lambda: _find(access, run, namespace))
    if not found.runs:
        print("There is nothing to clean up.")
        return
    if not emulated:
        ask_first(access, _plan(found), confirmed=confirmed)
    run_until_signalled(lambda: _clean(access, found, seconds))


async def _find(access: Access, run: str | None, namespace: str | None) -> tuple[bool, Leftovers]:
    async with connect(access, timeout=REQUEST_TIMEOUT) as client:
        emulated = (await describe_server(client)).emulated
        found = await find_leftovers(client, run, namespace)
        if not found.places:
            where = f"in the namespace {namespace}" if namespace else "across the cluster; pass --namespace"
            raise CannotRun(f"this user may list nothing {where}")
        if found.forbidden:
            named = ", ".join(sorted(found.forbidden, key=len)[:3])
            log.warning(
                "not allowed to look at %s, such as %s", counted(len(found.forbidden), "resource"), named
            )
        for alive in (
            sorted(await live_runs(client, found, namespace) & found.runs.keys()) if run is None else ()
        ):
            log.info(
                "the run %s is alive, so it is left alone; --run %s deletes it all the same", alive, alive
            )
            del found.runs[alive]
    return emulated, found


def _plan(found: Leftovers) -> list[str]:
    return [
        f"delete what has the label {RUN_LABEL}={run}: "
        + ", ".join(sorted(f"{number} {place.resource.name}" for place, number in counts.items()))
        + (", and any pods on those Nodes" if any(each.resource.name == "nodes" for each in counts) else "")
        for run, counts in found.runs.items()
    ]


async def _clean(access: Access, found: Leftovers, seconds: float) -> None:
    problems = []
    async with connect(access, timeout=REQUEST_TIMEOUT) as client:
        for run, counts in found.runs.items():
            try:
                deleted = await clean_up(
                    client, run, (place for place in found.places if place in counts), seconds
                )
                print(printable(f"Deleted {counted(deleted, 'object')} of the run {run}."))
            except CannotRun as error:
                problems.append(str(error))
    if problems:
        raise CannotRun("; ".join(problems))
