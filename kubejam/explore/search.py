"""The exploration: learn from healthy runs, try every plan, and confirm what differs.

A plan's first run gives up on a state that differs after a few seconds. The plan is then run
again with the full patience, beside a control run that has no fault. It is a finding only if the
same things differ again, and the control run does not show them too.
"""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from kubejam.explore.judging.baseline import Baseline
from kubejam.explore.plans import KINDS, Plan, derive_plans, describe
from kubejam.explore.results import Finding, Outcome, Result
from kubejam.explore.running.faults import FAULTS
from kubejam.explore.running.faulty import BRIEF_PATIENCE, Faulty
from kubejam.explore.running.healthy import Healthy
from kubejam.explore.running.run import Run, Runner
from kubejam.explore.spec import Spec
from kubejam.explore.trace import FEWER, Difference, Trace
from kubejam_base import realtime
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks, together

_QUIET_FACTORS = (2.0, 1.3, 1.0)
"""Each healthy run waits for a different time, so that whatever depends on time differs between them."""
_STAGGER = 0.6
_MOST_RUNS = 6
_RUNS_PER_CORE = 6
_MOST_AT_ONCE = 16

_Signature = tuple[str, frozenset[object]]


async def explore(spec: Spec, result: Result, replay: Plan | None = None) -> None:
    """Fill in `result` as the work goes on, so that a display can follow it."""
    began = realtime.monotonic()
    parallel = spec.settings.parallel
    slots = asyncio.Semaphore(parallel or min(_RUNS_PER_CORE * _cores(), _MOST_AT_ONCE))
    # Confirming is mostly waiting, so by default it does not hold up the other plans.
    waiting_slots = slots if parallel else asyncio.Semaphore(_MOST_AT_ONCE)
    runner = Runner(spec)
    baseline = None
    with suppress(TimeoutError):
        async with asyncio.timeout(spec.settings.budget):
            baseline = await _learn(runner, slots)
            result.healthy = baseline.runs[-1]
            if baseline.is_usable:
                await _Search(runner, baseline, result, slots, waiting_slots).try_plans(replay)
    if baseline is None:
        result.obstacle = "the budget ended during the healthy runs"
    else:
        result.varying = list(baseline.varying.values())
        if not (baseline.is_usable or result.findings):  # Control runs may have added to the disagreement.
            result.obstacle = "the healthy runs disagree too much"
    result.findings.sort(key=lambda finding: (KINDS.index(finding.plan.kind), finding.plan.step))
    result.seconds = realtime.monotonic() - began


async def _learn(runner: Runner, slots: asyncio.Semaphore) -> Baseline:
    """If the runs may have moved on before the controller had finished, repeat them with longer waits."""

    async def run(number: int, quiet: float) -> Trace:
        await asyncio.sleep(number * _STAGGER)
        async with slots:
            return await runner.run(Healthy(quiet * _QUIET_FACTORS[number]), number=number)

    async def learn(quiet: float) -> Baseline:
        return Baseline(await together(run(number, quiet) for number in range(len(_QUIET_FACTORS))), quiet)

    baseline = await learn(runner.spec.settings.quiet)
    for is_first in (True, False):
        pause = max(run.longest_pause for run in baseline.runs)
        if pause > 0.9 * baseline.quiet or (is_first and baseline.unsteady):
            baseline = await learn(1.5 * max(baseline.quiet, pause))
    return baseline


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Search:
    def __init__(
        self,
        runner: Runner,
        baseline: Baseline,
        result: Result,
        slots: asyncio.Semaphore,
        waiting_slots: asyncio.Semaphore,
    ) -> None:
        self._runner = runner
        self._baseline = baseline
        self._result = result
        self._slots = slots
        self._waiting_slots = waiting_slots
        self._tasks = Tasks()
        self._controls: dict[Healthy, asyncio.Task[None]] = {}
        self._done_less: dict[Plan, set[object]] = {}
        """For a plan that hides two steps: the differences that leaving out the first one makes."""
        self._confirmations: dict[_Signature, asyncio.Future[Finding | None]] = {}
        self._findings: dict[_Signature, Finding] = {}

    async def try_plans(self, replay: Plan | None) -> None:
        result = self._result
        plans, result.dropped = derive_plans(self._baseline)
        if replay is not None:
            plans = _standing_for(replay, plans)
            result.dropped = 0
        result.outcomes = dict.fromkeys(plans, Outcome.CUT)
        result.sentences = {plan: describe(plan, self._baseline) for plan in plans}
        try:
            await together(map(self._try, plans))
        finally:
            await self._tasks.aclose()

    async def _try(self, plan: Plan) -> None:
        result = self._result
        trace = await self._run(plan, thorough=False)
        if trace.inapplicable:
            del result.outcomes[plan]
            result.dropped += 1
        elif trace.fault_position is None:
            await self._decide(plan, [])
        elif trace.differences:
            await self._confirm_once(plan, trace)
        else:
            result.outcomes[plan] = Outcome.PASSED

    async def _confirm_once(self, plan: Plan, trace: Trace) -> None:
        """Plans that have shown the same differences share one confirmation, if that succeeds."""
        signature = _signature(plan, trace.differences)
        if (shared := self._confirmations.get(signature)) is None:
            shared = self._confirmations[signature] = asyncio.get_running_loop().create_future()
            shared.set_result(await self._decide(plan, [trace]))
        elif finding := await asyncio.shield(shared):
            finding.plans.append(plan)
            self._result.outcomes[plan] = Outcome.FAILED
        else:
            await self._decide(plan, [trace])

    async def _decide(self, plan: Plan, sightings: list[Trace]) -> Finding | None:
        """Run a plan with the full patience until it is clear. `sightings` are its runs that differed."""
        outcome = Outcome.NOT_FIRED
        misses = 0
        for _ in range(_MOST_RUNS):
            controls = self._start_controls(plan, sightings[-1]) if sightings else []
            trace = await self._run(plan, thorough=True)
            if trace.fault_position is None or trace.inapplicable:
                self._baseline.allow(() if trace.inapplicable else trace.differences)  # No fault caused them.
                misses += 1
            elif not trace.differences:
                # If it was right at once this time, then back-off does not explain the earlier run.
                is_explained = not sightings or trace.longest_difference > BRIEF_PATIENCE / 2
                is_explained |= bool(sightings) and not self._unexcused(plan, sightings[-1])
                outcome = Outcome.PASSED if is_explained else Outcome.UNCONFIRMED
                misses += 2 if is_explained else 1
            else:
                await asyncio.wait([*controls, *self._start_controls(plan, trace)])
                if differences := self._repeated(plan, trace, sightings):
                    return self._add_finding(plan, trace, differences)
                sightings.append(trace)
                outcome = Outcome.UNCONFIRMED
            if misses >= 2:
                break
        self._result.outcomes[plan] = outcome
        return None

    def _repeated(self, plan: Plan, trace: Trace, earlier: list[Trace]) -> list[Difference]:
        """Return what differs again. A race can raise a count, so that must have been seen twice before."""
        differences = self._unexcused(plan, trace)
        needed = 2 if any(each.lasting for each in differences) else 1
        places = [{each.place for each in sighting.differences} for sighting in earlier]
        return [each for each in differences if sum(each.place in seen for seen in places) >= needed]

    def _add_finding(self, plan: Plan, trace: Trace, differences: list[Difference]) -> Finding:
        signature = _signature(plan, differences)
        if signature not in self._findings:
            self._findings[signature] = Finding(plan, trace, differences)
            self._result.findings.append(self._findings[signature])
        self._findings[signature].plans.append(plan)
        self._result.outcomes[plan] = Outcome.FAILED
        return self._findings[signature]

    async def _run(self, plan: Plan, *, thorough: bool) -> Trace:
        async def script(run: Run) -> None:
            await Faulty(run, plan, self._baseline, partial(self._excuses, plan), thorough=thorough).play()

        async with self._waiting_slots if thorough else self._slots:
            return await self._runner.run(script, apiservers=FAULTS[plan.kind].APISERVERS)

    def _excuses(self, plan: Plan, difference: Difference) -> bool:
        return self._baseline.excuses(difference) or difference.identity in self._done_less.get(plan, ())

    def _unexcused(self, plan: Plan, trace: Trace) -> list[Difference]:
        return [each for each in trace.differences if not self._excuses(plan, each)]

    def _start_controls(self, plan: Plan, trace: Trace) -> list[asyncio.Task[None]]:
        """Start the runs without a fault that might explain a run's differences, unless they exist."""
        baseline = self._baseline
        step = len(trace.steps) - 1
        tasks = [self._control(Healthy(baseline.quiet, linger_at=step), range(step + 1), baseline.allow)]
        if plan.kind == "missed-event" and plan.step < plan.last_step and self._runner.spec.function is None:
            # An object that was deleted and made again is another one, which the controller must notice.
            # So after a deletion it may leave something undone, but it may not keep anything old.
            deletes = any(
                c.step == plan.step and c.actor == "workload" and c.new is None for c in trace.changes
            )

            def allow(differences: Iterable[Difference]) -> None:
                allowed = (each for each in differences if not deletes or each.found in (None, FEWER))
                self._done_less.setdefault(plan, set()).update(each.identity for each in allowed)

            steps = range(plan.last_step, baseline.last_step + 1)
            tasks.append(self._control(Healthy(baseline.quiet, skip=plan.step), steps, allow))
        return tasks

    def _control(
        self, script: Healthy, steps: range, allow: Callable[[Iterable[Difference]], None]
    ) -> asyncio.Task[None]:
        async def control() -> None:
            with suppress(BadInput, CannotRun):  # A later step may need the one that is left out.
                async with self._waiting_slots:
                    trace = await self._runner.run(script)
                for step in steps:
                    allow(self._baseline.differences_after(trace, step))

        if script not in self._controls:
            self._controls[script] = self._tasks.spawn(control())
        return self._controls[script]


def _signature(plan: Plan, differences: list[Difference]) -> _Signature:
    return plan.kind, frozenset(each.identity for each in differences)


def _standing_for(saved: Plan, plans: list[Plan]) -> list[Plan]:
    """A fix may have replaced the write that a saved plan names. Then all like plans of its step count."""
    if saved in plans:
        return [saved]
    return [plan for plan in plans if (plan.kind, plan.step) == (saved.kind, saved.step)]
