"""A run with one fault. It ends at the first step after which the state stays unlike the healthy one."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from kubejam.explore.judging.baseline import Baseline
from kubejam.explore.judging.state import State
from kubejam.explore.plans import Plan
from kubejam.explore.running.activity import LONGEST_START
from kubejam.explore.running.faults import FAULTS
from kubejam.explore.running.program import ProgramFailed
from kubejam.explore.running.run import Run
from kubejam.explore.running.workload import Action
from kubejam.explore.trace import WHOLE_RUN, Difference
from kubejam_base import realtime
from kubejam_base.errors import BadInput

BRIEF_PATIENCE = 2.0

_GLANCE = 0.08
"""A state that is right, after as many writes as usual, needs only this much quiet."""
_SLOW_STEP = 3.0
_CHECK_PAUSE = 1.0
_KOPF_RETRY = re.compile(r"""delayed['"]: ?['"](\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)""")
_LONGEST_ANNOUNCED_RETRY = 300


class Faulty:
    def __init__(
        self,
        run: Run,
        plan: Plan,
        baseline: Baseline,
        excused: Callable[[Difference], bool],
        *,
        thorough: bool,
    ) -> None:
        """A `thorough` run waits for full quiet after every step, and gives back-off the full patience."""
        self._run = run
        self._baseline = baseline
        self._thorough = thorough
        self._patience = run.settings.patience if thorough else min(run.settings.patience, BRIEF_PATIENCE)
        self._has_returned = False
        """Whether the controller's watches have been open at some time since the fault."""
        self._failed_check: tuple[float, list[Difference]] = 0.0, []
        """When to run the check again, and how it has failed."""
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
        """Return nothing as soon as the state is right, and what differs once the patience has run out."""
        run = self._run
        activity = run.activity
        began = activity.now
        while True:
            if not await self._await_quiet():
                text = f"the controller never goes quiet: {run.restlessness()}"
                return [Difference(WHOLE_RUN, ("quiet",), "", text), *self._differences()]
            idle = activity.now - activity.last_progress
            longest = self._patience + self._window()
            is_overdue = idle > longest or activity.now - began > 4 * longest
            differences = self._differences()
            if not differences:
                if self._fault.awaits_reaction or not (self._has_caught_up() or is_overdue):
                    continue
                if not (differences := await self._check()):
                    return []
            run.trace.longest_difference = max(run.trace.longest_difference, idle)
            is_final = any(each.lasting for each in differences) and activity.is_quiet(self._full_window)
            if is_final or (is_overdue and not self._has_announced_retry()):
                return differences

    async def _await_quiet(self) -> bool:
        """Let time pass until the controller is up and quiet. Return False if that does not happen."""
        run = self._run
        activity = run.activity
        controller = run.controller
        most_writes = 200 + 10 * self._baseline.fewest_writes(run.step)
        usual = max(healthy.steps[run.step].busy for healthy in self._baseline.runs)
        began = activity.now
        while run.writes_in_step <= most_writes and not activity.is_looping:
            await controller.tick()
            if self._fault.fired_at is not None and not self._has_returned and self._has_caught_up():
                self._has_returned = True
                activity.restart_timer()  # Only now can it act on what it has missed.
            if not activity.has_read and activity.now - controller.started < LONGEST_START:
                if controller.failures < 2:
                    began = activity.now
            elif activity.is_quiet(self._window()):
                return True
            if activity.now - began > self._patience + usual + 3 * self._full_window:
                break
        return False

    @property
    def _full_window(self) -> float:
        return self._baseline.quiet + self._run.activity.poll_period

    def _window(self) -> float:
        """Return how much quiet the step needs. A fault's effects, and the end, get the full time."""
        run = self._run
        fault = self._fault
        has_fired = fault.fired_at is not None
        meets_fault = run.step == fault.plan.last_step and (has_fired or not fault.OUTDATES_VIEW)
        is_last = has_fired and run.step == self._baseline.last_step
        is_usual = run.writes_in_step >= self._baseline.fewest_writes(run.step)
        if self._thorough or meets_fault or is_last or not is_usual:
            return self._full_window
        if run.step == fault.plan.step - 1:  # Work left in its queue would make up for the fault.
            return self._full_window / 2
        is_silent = run.activity.now - run.activity.last_request >= _GLANCE
        return _GLANCE if is_silent else 4 * _GLANCE

    def _has_caught_up(self) -> bool:
        """Say whether the controller's watches are back, and it has had a chance to see the step."""
        activity = self._run.activity
        if not activity.has_read or (activity.polls and activity.unseen):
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
        if not (run.settings.check and run.step) or self._fault.fired_at is None:
            return []
        if run.activity.now >= self._failed_check[0]:
            try:
                await run.perform(run.workload.check(run.step))
                return []
            except ProgramFailed as error:
                self._failed_check = run.activity.now + _CHECK_PAUSE, [_failure("check", error)]
        return self._failed_check[1]

    def _has_announced_retry(self) -> bool:
        """kopf waits a minute after a handler has failed, and notes in the object when it will try again."""
        if not self._thorough or self._run.activity.now > _LONGEST_ANNOUNCED_RETRY:
            return False
        times = _KOPF_RETRY.findall(str(self._run.parts.recorder.objects))
        seconds = (datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in times)
        return any(-LONGEST_START < each - realtime.time() < _LONGEST_ANNOUNCED_RETRY for each in seconds)


def _failure(aspect: str, error: Exception) -> Difference:
    last_line = error.output.strip().rpartition("\n")[2] if isinstance(error, ProgramFailed) else ""
    return Difference(WHOLE_RUN, (aspect,), "", f"{error}: {last_line}" if last_line else str(error))
