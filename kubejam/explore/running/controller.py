"""Keeps the controller's process running, as a kubelet would."""

import asyncio

from kubejam.explore.running.activity import Activity
from kubejam.explore.running.program import Program
from kubejam.explore.running.recorder import Recorder
from kubejam_base import realtime

_TICK = 0.025
_IDLE_TICK = 0.1
_LATE = 0.05
_FIRST_DELAY = 0.1
_LONGEST_DELAY = 1.0


class Controller:
    def __init__(self, program: Program, recorder: Recorder, activity: Activity) -> None:
        self.program = program
        self.failures = 0
        """How often it has exited with an error, or without a request, since this was last set to 0."""
        self.last_exit = ""
        self.started = 0.0
        """When its last start after a failure or a kill was, on the activity's clock."""
        self._recorder = recorder
        self._activity = activity
        self._killed = False
        self._restart_at: float | None = None

    def kill(self) -> None:
        self.program.group.kill()
        self._killed = True
        self._expect_fresh_start()

    async def tick(self) -> None:
        """Let a little time pass, and restart the process if it has ended."""
        activity = self._activity
        interval = _TICK if activity.now - activity.last_progress < 0.3 and activity.has_read else _IDLE_TICK
        before = realtime.monotonic()
        await asyncio.sleep(interval)
        elapsed = realtime.monotonic() - before
        is_late = elapsed > interval + _LATE  # Then the server may be keeping the controller waiting.
        activity.advance(elapsed, working=is_late or self.program.group.is_working)
        if self._restart_at is not None:
            if activity.now >= self._restart_at:
                self._restart_at = None
                self._recorder.release_locks()
                self._recorder.note("process", "the controller starts again")
                self.program.restart()
                activity.is_down = False
        elif (code := self.program.group.process.poll()) is not None:
            self._on_exit(code)

    def _on_exit(self, code: int) -> None:
        """A controller that does one pass and exits with 0 is polling, so that is no failure."""
        self.program.group.close()
        if not self._killed:
            self.last_exit = f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"
            self._recorder.note("process", f"the controller {self.last_exit}")
            self.failures += bool(code or not self._activity.has_read)
        if code:
            self._expect_fresh_start()
        self._killed = False
        self._restart_at = self._activity.now + min(_FIRST_DELAY * max(1, self.failures), _LONGEST_DELAY)

    def _expect_fresh_start(self) -> None:
        self._activity.has_read = False
        self._activity.is_down = True
        self._activity.restart_timer()
        self.started = self._activity.now
