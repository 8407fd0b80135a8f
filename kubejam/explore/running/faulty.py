"""A run with one fault. It ends at the first step after which the state stays unlike the healthy one."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from kubejam.explore.judging.baseline import Baseline
from kubejam.explore.judging.state import State
from kubejam.explore.plans import Plan
from kubejam.explore.running.faults import FAULTS
from kubejam.explore.running.program import ProgramFailed
from kubejam.explore.running.run import LONGEST_START, Run
from kubejam.explore.running.workload import Action
from kubejam.explore.trace import WHOLE_RUN, Difference
from kubejam_base import realtime
from kubejam_base.errors import BadInput

_GLANCE = 0.08
"""A state that is right, after as many writes as usual, needs only this much quiet."""
_SLOW_STEP = 3.0
_CHECK_PAUSE = 1.0
_KOPF_RETRY = re.compile(r"""delayed['"]: ?['"](\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)""")
_LONGEST_ANNOUNCED_RETRY = 300


class Faulty:
    def __init__(
        self, run: Run, plan: Plan, baseline: Baseline, patience: float, excused: Callable[[Difference], bool]
    ) -> None:
        """`patience` is how long a state that differs may stay unchanged, while the controller backs off."""
        self._run = run
        self._baseline = baseline
        self._patience = patience
        self._excused = excused
        self._fault = FAULTS[plan.kind](plan, baseline, run.parts)
        self._compared: tuple[tuple[int, int], list[Difference]] = (-1, -1), []

    async def play(self) -> None:
        run = self._run
        goes_on = await self._finish_step()
        for action in run.workload.actions():
            if not goes_on or run.step == self._baseline.last_step:
                return
            run.begin_step(action.title)
            await self._fault.before_step(run.step)
            goes_on = await self._perform(action) and await self._finish_step()

    async def _perform(self, action: Action) -> bool:
        run = self._run
        usual = max(healthy.steps[run.step].seconds for healthy in self._baseline.runs)
        began = run.activity.now

        async def on_tick(seconds: float) -> None:
            if seconds > 2 * usual + _SLOW_STEP:
                await self._fault.on_slow_step()
            if run.activity.now - began > 4 * usual + _SLOW_STEP + run.settings.patience:
                raise ProgramFailed(f'the step "{action.title}" does not end', "")

        try:
            await run.perform(action.perform(), on_tick)
        except (BadInput, ProgramFailed) as error:
            # A step may well need something that the controller would have done, had it been connected.
            run.trace.inapplicable = not run.parts.recorder.connected.is_set()
            run.trace.differences = [_failure("step", error)]
            run.end_step()
            return False
        await self._fault.after_action(run.step)
        return not run.trace.inapplicable

    async def _finish_step(self) -> bool:
        """Wait for the step's result, and return whether the run should go on."""
        run = self._run
        fault = self._fault
        if not fault.hides(run.step):
            run.trace.differences = await self._settle()
            if not run.trace.differences and await fault.after_step(run.step):
                run.trace.differences = await self._settle()
        run.end_step()
        return not run.trace.differences and (fault.fired_at is not None or run.step < fault.plan.last_step)

    async def _settle(self) -> list[Difference]:
        run = self._run
        activity = run.activity
        began = activity.now
        last_quiet = began
        next_check = began
        most_writes = 200 + 10 * self._baseline.fewest_writes(run.step)
        failed: list[Difference] = []
        while True:
            await run.controller.tick()
            window = self._window()
            is_starting = not activity.has_read and activity.now - run.controller.started < LONGEST_START
            if is_starting and run.controller.failures < 2:
                last_quiet = activity.now
                continue
            if not activity.is_quiet(window) or is_starting:
                is_endless = activity.now - last_quiet > self._patience + 4 * self._full_window
                if is_endless or run.writes_in_step > most_writes:
                    text = f"the controller never goes quiet: {run.restlessness()}"
                    return [Difference(WHOLE_RUN, ("quiet",), "", text), *self._differences()]
                continue
            last_quiet = activity.now
            idle = activity.now - activity.last_progress
            is_overdue = idle > self._patience + window or activity.now - began > 4 * (
                self._patience + window
            )
            if differences := self._differences():
                run.trace.longest_difference = max(run.trace.longest_difference, idle)
                is_final = any(each.lasting for each in differences) and activity.is_quiet(self._full_window)
                if is_final or (is_overdue and not self._has_announced_retry()):
                    return differences
            elif (is_overdue or self._has_caught_up()) and not self._fault.awaits_reaction:
                if activity.now >= next_check:
                    failed = await self._check()
                    next_check = activity.now + _CHECK_PAUSE
                if not failed or is_overdue:
                    return failed
                run.trace.longest_difference = max(run.trace.longest_difference, idle)

    @property
    def _full_window(self) -> float:
        return self._baseline.quiet + self._run.activity.poll_period

    def _window(self) -> float:
        """Return how much quiet the step needs. A fault's effects, and the end, get the full time."""
        run = self._run
        fault = self._fault
        has_fired = fault.fired_at is not None
        if run.step == fault.plan.last_step and (has_fired or not fault.OUTDATES_VIEW):
            return self._full_window
        is_usual = run.writes_in_step >= self._baseline.fewest_writes(run.step)
        is_last = has_fired and run.step == self._baseline.last_step
        return _GLANCE if is_usual and not is_last else self._full_window

    def _has_caught_up(self) -> bool:
        """Say whether the controller's watches are back, and it has had a chance to see the step."""
        activity = self._run.activity
        if activity.polls and activity.unseen:
            return False
        return self._baseline.watched(self._run.step) <= activity.watched

    def _differences(self) -> list[Difference]:
        trace = self._run.trace
        moment = self._run.step, len(trace.changes)
        if self._compared[0] != moment:
            outdated_from = trace.fault_position if self._fault.OUTDATES_VIEW else None
            state = State(trace.changes, self._baseline.vocabulary, outdated_from)
            may_do_less = outdated_from is not None
            self._compared = moment, self._baseline.differences(moment[0], state, may_do_less=may_do_less)
        return [each for each in self._compared[1] if not self._excused(each)]

    async def _check(self) -> list[Difference]:
        run = self._run
        if run.settings.check and run.step and self._fault.fired_at is not None:
            try:
                await run.perform(run.workload.check(run.step))
            except ProgramFailed as error:
                return [_failure("check", error)]
        return []

    def _has_announced_retry(self) -> bool:
        """kopf waits a minute after a handler has failed, and notes in the object when it will try again."""
        if self._patience < self._run.settings.patience or self._run.activity.now > _LONGEST_ANNOUNCED_RETRY:
            return False
        times = _KOPF_RETRY.findall(str(self._run.parts.recorder.objects))
        seconds = (datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in times)
        return any(-LONGEST_START < each - realtime.time() < _LONGEST_ANNOUNCED_RETRY for each in seconds)


def _failure(aspect: str, error: Exception) -> Difference:
    last_line = error.output.strip().rpartition("\n")[2] if isinstance(error, ProgramFailed) else ""
    return Difference(WHOLE_RUN, (aspect,), "", f"{error}: {last_line}" if last_line else str(error))
