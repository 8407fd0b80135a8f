"""The function behind the `kubejam_explore` fixture."""

import asyncio
import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import pytest

from kubejam.cluster.arguments import PlainErrors
from kubejam.explore.output import wording
from kubejam.explore.output.files import write_folder
from kubejam.explore.output.replay import read_replay
from kubejam.explore.results import Result
from kubejam.explore.running.program import ProgramFailed
from kubejam.explore.search import explore
from kubejam.explore.spec import Function, Settings, Spec
from kubejam.files import prepare_folder
from kubejam.terminal import printable
from kubejam_base.checking.sections import read


def explore_in_test(
    folder: Path,
    /,
    *,
    workload: Function | Sequence[Mapping[str, Any]],
    out: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
    **keys: Any,
) -> None:
    """Fail the test if the exploration finds something, or is inconclusive. Paths count from `folder`."""
    __tracebackhide__ = True
    if inspect.iscoroutinefunction(workload) or inspect.isasyncgenfunction(workload):
        raise TypeError("the workload runs on a thread of its own; write it with def, not async def")
    function = workload if callable(workload) else None
    result = Result()
    with PlainErrors(), chdir(folder):
        settings = read(Settings, {"format": 1, "workload": () if function else workload, **keys})
        spec = Spec(settings, folder, function)
        plan = None if replay is None else read_replay(folder / replay).plan
        if out is not None:
            prepare_folder(folder / out)
        try:
            asyncio.run(explore(spec, result, plan))
        except ProgramFailed as error:
            raise RuntimeError(f"{error}. Its last output:\n{error.output}") from None
        if out is not None:
            write_folder(folder / out, result, None)
    if result.findings or result.is_inconclusive:
        findings = [f"{each.plan.kind}: {wording.explanation(result, each)}" for each in result.findings]
        variations = map(wording.variation, result.varying if result.obstacle else ())
        text = "\n\n".join([f"{wording.headline(result)} {wording.tally(result)}", *findings, *variations])
        pytest.fail("\n".join(map(printable, text.split("\n"))), pytrace=False)
