"""Derives plans from the healthy runs. A plan is one fault at one point."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Literal, get_args

import msgspec

from kubejam.explore.judging.baseline import Baseline, WriteName
from kubejam.explore.trace import Trace, Write

Kind = Literal["crash", "lost-reply", "failed-write", "missed-event", "stale-read"]
KINDS: tuple[Kind, ...] = get_args(Kind)

CONFLICT = 409
_STEPS_BEHIND = 2
"""A stale cache stays frozen for up to this many further steps, or else until the last one."""


class Plan(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Kind
    step: int
    """The step in which the fault begins."""
    last_step: int
    """The step in which the controller meets it."""
    write: WriteName | None = None
    repeat: int = 0
    """How many writes of the same name come before the one that is meant, in its step."""
    status: int = 0


def describe(plan: Plan, baseline: Baseline) -> str:
    """Return the fault in a sentence."""

    def step(number: int) -> str:
        return f"step {number} ({baseline.runs[0].steps[number].title})" if number else "start-up"

    write = f"{plan.write}, number {plan.repeat + 1} of its kind," if plan.repeat else str(plan.write)
    during = f"During {step(plan.step)}"
    match plan.kind:
        case "crash":
            return f"{during}, the controller is killed just after its {write} is committed."
        case "lost-reply":
            return f"{during}, the controller's {write} is committed, but the reply is lost."
        case "failed-write":
            failure = "meets a conflict" if plan.status == CONFLICT else f"gets a {plan.status}"
            return f"{during}, the controller's {write} {failure}."
        case "missed-event":
            steps = " and ".join(map(step, range(plan.step, plan.last_step + 1)))
            return f"The controller is cut off during {steps}, and its watches expire."
        case "stale-read":
            moment = f"its {write} in {step(plan.step)}" if plan.write else step(plan.step)
            restart = f"After {step(plan.last_step)}, the controller restarts"
            return f"{restart} against a cache that shows the time just before {moment}."


def derive_plans(baseline: Baseline) -> tuple[list[Plan], int]:
    """Return the plans, and the number that were dropped because they cannot matter.

    The kinds take turns, so that a budget that ends early has tried some of each.
    """
    run, writes = _usual_writes(baseline)
    candidates = [*_at_writes(writes), *_missed_events(run), *_stale_reads(run, writes)]
    plans = [plan for plan, matters in candidates if matters]
    by_kind = ([plan for plan in plans if plan.kind == kind] for kind in KINDS)
    return list(filter(None, chain.from_iterable(zip_longest(*by_kind)))), len(candidates) - len(plans)


_Point = tuple[int, WriteName, int]
"""The step of a write, its name, and how many of that name came before it in the step."""
_Candidates = Iterator[tuple[Plan, bool]]


def _usual_writes(baseline: Baseline) -> tuple[Trace, dict[_Point, Write]]:
    """Return the most typical healthy run, and the writes that most of the healthy runs have made."""
    points = [_points(run, baseline) for run in baseline.runs]
    votes = Counter(chain.from_iterable(points))
    usual = {point for point, count in votes.items() if 2 * count > len(points)}
    typical = min(range(len(points)), key=lambda index: len(usual ^ points[index].keys()))
    merged = points[typical] | {p: w for each in points for p, w in each.items() if p not in points[typical]}
    return baseline.runs[typical], {point: write for point, write in merged.items() if point in usual}


def _points(run: Trace, baseline: Baseline) -> dict[_Point, Write]:
    seen: Counter[tuple[int, WriteName]] = Counter()
    points = {}
    for write in run.writes:
        name = baseline.name_of(write)
        points[write.step, name, seen[write.step, name]] = write
        seen[write.step, name] += 1
    return points


def _at_writes(writes: dict[_Point, Write]) -> _Candidates:
    """Of a series of like writes, such as the creation of ten pods, the first two and the last are tried."""
    for (step, name, repeat), write in writes.items():
        matters = repeat < 2 or (step, name, repeat + 1) not in writes
        yield Plan("crash", step, step, name, repeat), matters
        yield Plan("lost-reply", step, step, name, repeat), matters
        for status in (500, 429, CONFLICT) if write.conditional else (500, 429):
            yield Plan("failed-write", step, step, name, repeat, status), matters


def _missed_events(run: Trace) -> _Candidates:
    """A step can be missed only if it changes something that the controller reads."""
    visible = {
        change.step
        for change in run.changes
        if change.actor != "controller" and change.ref.resource in run.read
    }
    for first in range(1, len(run.steps)):
        for last in range(first, min(first + 2, len(run.steps))):
            yield Plan("missed-event", first, last), {first, last} <= visible


def _stale_reads(run: Trace, writes: dict[_Point, Write]) -> _Candidates:
    """The cache freezes before a step, before the step's first write, or before its first deletion.

    That matters only if something changes afterwards that the controller reads from a cache.
    """
    final = len(run.steps) - 1
    for step in range(final + 1):
        own = [point for point in writes if point[0] == step]
        deletions = [point for point in own if point[1].verb.startswith("delete")]
        moments: dict[tuple[WriteName | None, int], int] = (
            {(None, 0): run.steps[step - 1].end} if step else {}
        )
        moments |= {point[1:]: writes[point].position for point in own[:1] + deletions[:1]}
        for last in sorted({*range(step, min(step + _STEPS_BEHIND, final) + 1), final}):
            for (name, repeat), position in moments.items():
                hidden = run.changes[position : run.steps[last].end]
                matters = any(change.ref.resource in run.read_from_cache for change in hidden)
                yield Plan("stale-read", step, last, name, repeat), matters
