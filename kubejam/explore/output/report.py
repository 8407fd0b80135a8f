"""report.html, which shows each finding's timeline beside the healthy one."""

import re
import shlex
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import NamedTuple

from kubejam.explore.output import wording
from kubejam.explore.plans import KINDS
from kubejam.explore.results import Finding, Outcome, Result
from kubejam.explore.trace import Moment, Trace
from kubejam.files import write_atomically
from kubejam.report.page import make_environment

_MOST_ROWS = 400
_LAST_PART_OF_NAME = re.compile(r"-\w{4,}\b")


class Row(NamedTuple):
    healthy: Moment | None
    faulty: Moment | None
    same: bool


def write_report(path: Path, result: Result, explored: Path | None, replays: Sequence[Path]) -> None:
    counts = {
        kind: [
            sum(p.kind == kind and o is outcome for p, o in result.outcomes.items()) for outcome in Outcome
        ]
        for kind in KINDS
    }
    page = (
        make_environment("kubejam.explore.output")
        .get_template("explore.html")
        .render(
            title=explored.name if explored else "",
            result=result,
            wording=wording,
            counts=counts,
            timelines=[side_by_side(result.healthy or Trace(), finding) for finding in result.findings],
            commands=[shlex.join(["kubejam", "explore", "--replay", str(each)]) for each in replays],
            can_replay=explored is not None,
            across=2,
        )
    )
    write_atomically(path, page.encode(), 0o666)


def side_by_side(healthy: Trace, finding: Finding) -> list[Row]:
    """Align the two timelines, from the step in which the fault begins to the one that differs."""
    steps = range(finding.plan.step, finding.step + 1)
    return [row for step in steps for row in _aligned(_of_step(healthy, step), _of_step(finding.trace, step))]


def _of_step(trace: Trace, step: int) -> list[Moment]:
    """Return the moments of a step, with times that count from its start."""
    starts = [0, *(index for index, moment in enumerate(trace.timeline) if moment.kind == "step")]
    first, *rest = trace.timeline[starts[step] :] or [Moment(0, "step", "")]
    own = [first, *takewhile(lambda moment: moment.kind != "step", rest)]
    moments = wording.condensed(own)[:_MOST_ROWS]
    return [Moment(each.seconds - first.seconds, each.kind, each.text, each.outcome) for each in moments]


def _aligned(left: list[Moment], right: list[Moment]) -> Iterator[Row]:
    def lines(moments: list[Moment]) -> list[tuple[str, str]]:
        return [(_LAST_PART_OF_NAME.sub("", each.text), each.outcome) for each in moments]

    for tag, a, b, c, d in SequenceMatcher(None, lines(left), lines(right), autojunk=False).get_opcodes():
        for healthy, faulty in zip_longest(left[a:b], right[c:d]):
            yield Row(healthy, faulty, tag == "equal")
