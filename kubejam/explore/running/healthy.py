"""A run without a fault. It has no state to wait for, so it waits for quiet after each step."""

from dataclasses import dataclass

from kubejam.explore.running.activity import LONGEST_START
from kubejam.explore.running.program import ProgramFailed
from kubejam.explore.running.run import Run

_MOST_FAILURES = 5
_LONGEST_UNSEEN = 10.0
_LINGER = 10.0


@dataclass(frozen=True, slots=True)
class Healthy:
    quiet: float
    skip: int | None = None
    """A step to leave out."""
    linger_at: int | None = None
    """A step after which to wait for long, as a run with a fault may, and then to stop."""

    async def __call__(self, run: Run) -> None:
        await _await_start(run)
        await self._settle(run)
        for action in run.workload.actions():
            if run.step == self.linger_at:
                return
            run.begin_step(action.title)
            if run.step == self.skip:
                run.end_step()
            else:
                await run.perform(action.perform())
                await self._settle(run)

    async def _settle(self, run: Run) -> None:
        activity = run.activity
        patience = run.settings.patience
        began = activity.now
        if run.step == self.linger_at:
            began += min(_LINGER, patience)
        while True:
            await _tick(run)
            waited = activity.now - began
            if waited > (LONGEST_START if activity.polls else _LONGEST_UNSEEN):
                activity.unseen.clear()
            window = self.quiet + activity.poll_period
            is_quiet = activity.is_quiet(window) and activity.has_read
            if is_quiet and waited >= 0 and not activity.unseen:
                break
            if (waited > patience + window and not is_quiet) or activity.is_looping:
                why = run.restlessness()
                raise _failure(run, f"the controller never goes quiet, even without faults: {why}")
        if run.step and self.skip is None:
            await run.perform(run.workload.check(run.step))
        run.end_step()


async def _await_start(run: Run) -> None:
    """Wait for a watch, or else for a second poll, which shows how long the controller sleeps."""
    activity = run.activity
    limit = run.settings.patience
    while activity.polls and not activity.has_polled and activity.now < limit:
        await _tick(run)
    if not activity.has_read:
        did = "read no object" if activity.has_connected else "made no request with the given KUBECONFIG"
        raise _failure(run, f"the controller has {did} in {limit:g} s")


async def _tick(run: Run) -> None:
    controller = run.controller
    await controller.tick()
    if controller.failures and not run.activity.has_connected:
        raise _failure(run, f"the controller {controller.last_exit} before it made a request")
    if controller.failures >= _MOST_FAILURES:
        raise _failure(run, f"the controller {controller.last_exit} again and again, even without faults")


def _failure(run: Run, message: str) -> ProgramFailed:
    output = run.controller.program.output
    if "address already in use" in output.lower():
        message += "; several copies run at once, so let it choose a free port, or set parallel: 1"
    return ProgramFailed(message, output)
