"""One container's life: it starts, runs, exits or is stopped, and perhaps restarts after a back-off.

A container has a task only while it starts or stops. While it runs, it has at most a few timers.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from kubejam_base.durations import format_duration
from kubejam_kubelet.behaviour.rule import Behaviour, Reply
from kubejam_kubelet.behaviour.rules import command_without_rule
from kubejam_kubelet.events import NORMAL, WARNING
from kubejam_kubelet.pods.run import KILLED, OOM_KILLED, Run
from kubejam_kubelet.pods.spec import ContainerSpec, Role
from kubejam_kubelet.pods.starting import behaviour_of, prepare
from kubejam_kubelet.pods.state import CREATING, ContainerState, PodState, Waiting
from kubejam_wire.kube.objects import dig
from kubejam_wire.kube.ratelimit import Backoff

ReadStdin = Callable[[], Awaitable[bytes]]
"""Reads a command's input to its end."""

_CRASH_BACKOFF = Backoff(10, 300)
_BACKOFF_RESET = 600.0
_DEFAULT_RUN_TIME = 1.0
_SHORTEST_GRACE_PERIOD = 2.0
_NO_ENDING = Behaviour()


async def no_stdin() -> bytes:
    return b""


class Container(ContainerState):
    __slots__ = (
        "_crashes",
        "_pending",
        "_readiness_forced",
        "_since",
        "begun",
        "exit_due",
        "may_restart",
        "stopping",
    )

    def __init__(self, pod: PodState, spec: ContainerSpec, waiting: Waiting) -> None:
        super().__init__(pod, spec, waiting=waiting)
        self.begun = False
        self.stopping = False
        self.may_restart = True
        self.exit_due = False
        """Whether a timer will end the container for good."""
        self._crashes = 0
        self._since = pod.context.clock.now()
        self._readiness_forced = False
        self._pending: tuple[asyncio.TimerHandle | asyncio.Task[None], ...] = ()

    def __repr__(self) -> str:
        state = self.waiting.reason if self.waiting else "running" if self.running else "exited"
        return f"<Container {self.spec.name} {state}>"

    # What the pod worker asks for.

    def begin(self) -> None:
        """Start the container, or carry on with the run that an earlier kubelet started."""
        self.begun = True
        if self.running:
            self._follow(behaviour_of(self))
        elif self.waiting or (self.run and self._restarts_after(self.run.exit_code)):
            self.waiting = self.waiting or CREATING
            self._spawn(self._start())

    def update(self, spec: ContainerSpec) -> None:
        old = self.spec
        self.spec = spec
        if spec.image == old.image or not self.begun or not self.may_restart or self.stopping:
            return
        self._crashes = 0
        if self.waiting:
            self._cancel_pending()
            self._spawn(self._start())
        elif self.running and spec.role is not Role.INIT:
            message = f"Container {spec.name} definition changed, will be restarted"
            self.stop(self.pod.spec.grace_period, message=message)

    def stop(self, grace_period: float, exit_code: int = 0, message: str | None = None) -> None:
        """Run the preStop hook, send SIGTERM, and send SIGKILL when the grace period is over."""
        self.stopping = True
        self.record(NORMAL, "Killing", message or f"Stopping container {self.spec.name}")
        stop_after = behaviour_of(self).stop_after or 0
        if self.spec.pre_stop or stop_after:
            self._spawn(self._stop_gracefully(grace_period, stop_after, exit_code))
        else:
            self.exit(exit_code)

    def kill_after(self, seconds: float) -> None:
        self._after(max(seconds, _SHORTEST_GRACE_PERIOD), partial(self.exit, KILLED))

    def retire(self) -> None:
        """Never start again. A run that is under way goes on."""
        self.may_restart = False
        if not self.running:
            self._cancel_pending()
            if self.run is not None:
                self.waiting = None

    def abort(self) -> None:
        """End everything at once, without telling the pod."""
        self._cancel_pending()
        self.ready = False
        if self.run is not None and self.running:
            self.run.finish(KILLED)
        self.retire()

    # What happens inside a running container.

    def exit(self, exit_code: int, reason: str | None = None, message: str | None = None) -> None:
        assert self.run is not None
        self._cancel_pending()
        self.run.finish(exit_code, reason, message)
        self.ready = False
        replaced = self.stopping
        self.stopping = False
        if self.may_restart and (replaced or self._restarts_after(exit_code)):
            self._restart(replaced=replaced)
        self.pod.changed()

    def set_ready(self, ready: bool) -> None:
        """Decide the readiness for the rest of this run, whatever the rules say."""
        self._readiness_forced = True
        if ready != self.ready:
            self.ready = ready
            if not ready:
                self.record(
                    WARNING, "Unhealthy", "Readiness probe failed: the container is set to be unready"
                )
            self.pod.changed()

    def write_log(self, text: str) -> None:
        assert self.run is not None
        self.run.write(text)

    async def execute(self, command: Sequence[str], read_stdin: ReadStdin = no_stdin) -> Reply:
        """Return the reply that the rules give to a command, once its `run_for` has passed.

        Only a Python function calls `read_stdin`. For `echo_stdin`, the caller copies the input.
        """
        context = self.pod.context
        target = self.target
        entry = context.rules.command(target, command) or command_without_rule(target, command)
        reply: Reply = await entry.reply(self, command, read_stdin) if entry.reply else entry
        if reply.run_for:
            await context.clock.sleep(reply.run_for)
        return reply

    # The steps.

    async def _start(self, delay: float = 0) -> None:
        if delay:
            await self.pod.context.clock.sleep(delay)
        behaviour = await prepare(self)
        self.earlier_run = self.run
        self.run = run = Run(self.spec.image, self.run.number + 1 if self.run else 0)
        self.waiting = None
        self._since = self.pod.context.clock.now()
        self._readiness_forced = False
        if behaviour.on_start:
            self._write_logs(run, behaviour)
            self.pod.changed()
            if not await behaviour.on_start(self):
                self.exit(1)
                return
        self._pending = tuple(each for each in self._pending if each is not asyncio.current_task())
        self._follow(behaviour, with_logs=not behaviour.on_start)

    def _follow(self, behaviour: Behaviour, *, with_logs: bool = True) -> None:
        """Set the timers of a run that has just started."""
        assert self.run is not None
        if with_logs:
            self._write_logs(self.run, behaviour)
        if behaviour.ready is not False and self.spec.role in (Role.REGULAR, Role.SIDECAR):
            if behaviour.ready_after and not self.ready:
                self._after(behaviour.ready_after, self._become_ready)
            elif not self._readiness_forced:
                self.ready = True
        ending = _NO_ENDING if behaviour.crashes and self.run.number >= behaviour.crashes else behaviour
        if (run_time := self._run_time(ending)) is not None:
            exit_code, reason = (KILLED, OOM_KILLED) if ending.oom_killed else (ending.exit_code or 0, None)
            end = partial(self.exit, exit_code, reason, ending.termination_message)
            self.exit_due = not self._restarts_after(exit_code)
            if not run_time and self.spec.role is Role.INIT:
                end()
                return
            self._after(run_time, end)
        self.pod.changed()

    def _become_ready(self) -> None:
        if not self._readiness_forced:
            self.set_ready(True)

    def _write_logs(self, run: Run, behaviour: Behaviour) -> None:
        for line in behaviour.logs or ():
            if isinstance(line, str) or not line.after:
                run.write(line if isinstance(line, str) else line.text)
            else:
                self._after(line.after, partial(run.write, line.text))

    def _run_time(self, ending: Behaviour) -> float | None:
        """Return how long the container runs. None means until it is stopped."""
        if ending.run_for is not None:
            return ending.run_for
        if ending.exit_code is not None or ending.oom_killed:
            return _DEFAULT_RUN_TIME
        if self.spec.role is Role.INIT:
            return 0
        is_job = self.spec.role is Role.REGULAR and self.spec.restart_policy != "Always"
        return _DEFAULT_RUN_TIME if is_job else None

    def _restarts_after(self, exit_code: int) -> bool:
        policy = self.spec.restart_policy
        return policy == "Always" or (policy == "OnFailure" and exit_code != 0)

    def _restart(self, *, replaced: bool) -> None:
        """The first restart follows at once. Later ones wait, unless the last run was long."""
        if self.pod.context.clock.now() - self._since > _BACKOFF_RESET:
            self._crashes = 0
        delay = _CRASH_BACKOFF.delay(self._crashes - 1) if self._crashes else 0
        self._crashes += not replaced
        self.waiting = CREATING
        if delay:
            name = self.spec.name
            pod = self.pod.full_name
            self.record(WARNING, "BackOff", f"Back-off restarting failed container {name} in pod {pod}")
            message = f"back-off {format_duration(int(delay))} restarting failed container={name} pod={pod}"
            self.waiting = Waiting("CrashLoopBackOff", message)
        self._spawn(self._start(delay))

    async def _stop_gracefully(self, grace_period: float, stop_after: float, exit_code: int) -> None:
        clock = self.pod.context.clock
        began = clock.now()
        if self.spec.pre_stop and grace_period > 0:
            await asyncio.wait([self._spawn(self._pre_stop())], timeout=clock.real(grace_period))
        self._after(stop_after, partial(self.exit, exit_code))
        self.kill_after(grace_period - (clock.now() - began))

    async def _pre_stop(self) -> None:
        """A hook that is neither a sleep nor a command with a rule succeeds at once."""
        context = self.pod.context
        hook = self.spec.pre_stop
        command = dig(hook, "exec", "command")
        if seconds := dig(hook, "sleep", "seconds"):
            await context.clock.sleep(seconds)
        elif command and context.rules.command(self.target, command):
            reply = await self.execute(command)
            if reply.exit_code:
                self.record(WARNING, "FailedPreStopHook", "PreStopHook failed")

    def _after(self, seconds: float, callback: Callable[[], None]) -> None:
        self._pending = (*self._pending, self.pod.context.clock.call_later(seconds, callback))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.pod.context.tasks.spawn(work)
        self._pending = (*self._pending, task)
        return task

    def _cancel_pending(self) -> None:
        pending = self._pending
        self._pending = ()
        self.exit_due = False
        for each in pending:
            each.cancel()
