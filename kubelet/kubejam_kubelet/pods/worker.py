"""One pod's life on the node: mount, start, run, exit, perhaps restart.

A worker has a task only while it waits for ConfigMaps and Secrets. The rest is timers.
"""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.json import encode

from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_kubelet.addresses import PodAddresses
from kubejam_kubelet.events import EventRecorder
from kubejam_kubelet.objects.manager import Manager, ReadError
from kubejam_kubelet.objects.references import Use, uses
from kubejam_kubelet.pods.plan import Plan, plan
from kubejam_kubelet.pods.state import PodState, gates_open, termination
from kubejam_kubelet.pods.status import Report, StatusManager
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.objects import Object, condition_is_true, dig, pod_is_finished, timestamp
from kubejam_wire.kube.ratelimit import Backoff

_MOUNT_RETRY = Backoff(0.5, 122)
_START_RETRY = 10.0
_CRASH_LOOP = Backoff(10, 300)
_SYNC_PERIOD = 60.0
_KILLED = 137


@dataclass(frozen=True, slots=True)
class PodContext:
    """What the pods of one node share."""

    release: Release
    clock: Clock
    rng: random.Random
    tasks: Tasks
    objects: Manager
    statuses: StatusManager
    events: EventRecorder
    host_ip: str
    addresses: PodAddresses


class PodWorker:
    def __init__(self, context: PodContext, pod: Object) -> None:
        meta = pod["metadata"]
        self._context = context
        self._identity = {key: meta[key] for key in ("namespace", "name", "uid")}
        self._state = _recovered_state(context.host_ip, pod)
        self._report = Report(meta["namespace"], meta["name"], meta["uid"], self._state)
        if self._state.pod_ip and not self._finished:
            context.addresses.held.add(self._state.pod_ip)
        self._admitted = context.clock.now()
        self._deadline: asyncio.TimerHandle | None = None
        self._uses: list[Use] = []
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._task: asyncio.Task[None] | None = None
        self._deleting = False
        self._fingerprint: int | None = None
        self._plan: Plan | ValueError

    def __repr__(self) -> str:
        return f"<PodWorker {self._report.namespace}/{self._report.name} {self._state.phase}>"

    def update(self, pod: Object) -> None:
        """The pod as the API has it, the first time and after every change."""
        meta, first = pod["metadata"], self._fingerprint is None
        fingerprint = hash(encode([pod["spec"], meta.get("labels"), meta.get("annotations")]))
        if fingerprint != self._fingerprint:  # A change of status alone is not a pod update.
            self._fingerprint = fingerprint
            self._read_spec(pod)
        if pod_is_finished(pod) and not self._finished:  # Someone else has decided so.
            self._finish(pod["status"]["phase"])
        if "deletionTimestamp" in meta:
            if not self._deleting:
                self._deleting = True
                self._kill()
        elif first and not self._finished:
            self._task = self._context.tasks.spawn(self._start())
        elif self._state.ready and gates_open(pod) != condition_is_true(pod, "Ready"):
            self._publish()  # The node controller has marked it, or a readiness gate has moved.

    @property
    def phase(self) -> str:
        return self._state.phase

    @property
    def will_finish(self) -> bool:
        """Whether only a timer stands between the pod and its end."""
        exits = "exit" in self._timers and isinstance(self._plan, Plan) and not self._plan.restarts
        return exits or self._deadline is not None

    def remove(self) -> None:
        self._retire()
        self._context.objects.unregister(self._report.uid)
        self._context.statuses.forget(self._report.uid)

    @property
    def _finished(self) -> bool:
        return self._state.phase in ("Succeeded", "Failed")

    def _read_spec(self, pod: Object) -> None:
        context, self._uses = self._context, uses(pod)
        try:
            self._plan = plan(pod)
        except ValueError as error:
            self._plan = error
        if not (self._finished and context.release.releases_finished_pods):
            references = frozenset(use.reference for use in self._uses)
            context.objects.register(self._report.uid, references)
        if "activeDeadlineSeconds" in pod["spec"] and not self._finished:
            if self._deadline is not None:
                self._deadline.cancel()
            left = self._admitted + pod["spec"]["activeDeadlineSeconds"] - context.clock.now()
            self._deadline = context.clock.call_later(left, self._miss_deadline)

    def _miss_deadline(self) -> None:
        self._terminate(_KILLED)
        self._finish("Failed")
        self._state.reason = "DeadlineExceeded"
        self._publish()

    async def _start(self) -> None:
        if self._state.phase == "Pending":
            self._publish()
        volumes: dict[str, list[Use]] = {}
        for use in self._uses:
            if use.volume is not None:
                volumes.setdefault(use.volume, []).append(use)
        await asyncio.gather(*(self._mount(name, needed) for name, needed in volumes.items()))
        while True:
            problem = await self._first_problem([use for use in self._uses if use.volume is None])
            if problem is None and isinstance(self._plan, Plan):
                self._task = None
                self._run(self._plan)
                return
            self._wait("CreateContainerConfigError", problem or str(self._plan))
            self._event("Warning", "Failed", f"Error: {problem or self._plan}")
            await self._context.clock.sleep(_START_RETRY)

    async def _mount(self, volume: str, needed: list[Use]) -> None:
        failures = 0
        while problem := await self._first_problem(needed):
            message = f'MountVolume.SetUp failed for volume "{volume}" : {problem}'
            self._event("Warning", "FailedMount", message)
            await self._context.clock.sleep(_MOUNT_RETRY.delay(failures))
            failures += 1

    async def _first_problem(self, needed: list[Use]) -> str | None:
        for use in needed:
            try:
                version = await self._context.objects.read(use.reference)
            except ReadError as error:
                if use.volume is not None or use.at_start_only:
                    return str(error)
                continue
            kind, _, name = use.reference
            if use.optional:
                continue
            if version is None:
                return f'{kind} "{name}" not found'
            for key in set(use.keys).difference(version.keys):
                return f'couldn\'t find key {key} in {kind} "{name}"'
        return None

    def _run(self, plan: Plan) -> None:
        state = self._state
        if "running" not in state.container:
            state.container = {"running": {"startedAt": timestamp()}}
            self._event("Normal", "Started", "Started containers")
        state.phase, state.pod_ip = "Running", state.pod_ip or self._context.addresses.take()
        if plan.ready_after and not state.ready:
            self._after("ready", plan.ready_after, self._become_ready)
        else:
            state.ready = True
        if plan.run_for is not None:
            self._after("exit", plan.run_for, lambda: self._exit(plan))
        self._schedule_sync()
        self._publish()

    def _become_ready(self) -> None:
        self._state.ready = True
        self._publish()

    def _exit(self, plan: Plan) -> None:
        state = self._state
        self._terminate(plan.exit_code)
        if not plan.restarts:
            self._finish("Failed" if plan.exit_code else "Succeeded")
            self._publish()
            return
        self._stop()
        state.last_exit = state.container["terminated"]
        delay = _CRASH_LOOP.delay(state.restart_count - 1) if state.restart_count else 0
        if delay:
            self._wait("CrashLoopBackOff", f"back-off {delay:g}s restarting failed container")
            self._event("Warning", "BackOff", "Back-off restarting failed container")
        self._after("restart", delay, lambda: self._restart(plan))

    def _restart(self, plan: Plan) -> None:
        self._state.restart_count += 1
        self._run(self._plan if isinstance(self._plan, Plan) else plan)

    def _kill(self) -> None:
        """Containers stop at once when asked. The status manager then deletes the pod."""
        if not self._finished:
            exit_code = 0 if "running" in self._state.container else _KILLED
            self._terminate(exit_code)
            self._finish("Failed" if exit_code else "Succeeded")
        self._publish()

    def _terminate(self, exit_code: int) -> None:
        state, now = self._state, timestamp()
        started = dig(state.container, "running", "startedAt") or now
        state.container, state.ready = {"terminated": termination(exit_code, started, now)}, False

    def _retire(self) -> None:
        self._stop()
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
        if self._state.pod_ip and not self._finished:
            self._context.addresses.held.discard(self._state.pod_ip)

    def _finish(self, phase: str) -> None:
        self._retire()
        self._state.phase, self._state.ready = phase, False
        if self._context.release.releases_finished_pods:
            self._context.objects.unregister(self._report.uid)

    def _schedule_sync(self) -> None:
        if any(not use.at_start_only for use in self._uses):
            delay = _SYNC_PERIOD * (1 + self._context.rng.random() / 2)
            self._after("sync", delay, self._begin_sync)

    def _begin_sync(self) -> None:
        self._task = self._context.tasks.spawn(self._sync())

    async def _sync(self) -> None:
        """Volumes and pull secrets are read again, which is what keeps their watches in use."""
        for use in self._uses:
            if not use.at_start_only:
                with suppress(ReadError):
                    await self._context.objects.read(use.reference)
        self._task = None
        self._schedule_sync()

    def _wait(self, reason: str, message: str) -> None:
        waiting = {"waiting": {"reason": reason, "message": message}}
        if self._state.container != waiting:
            self._state.container, self._state.ready = waiting, False
            self._publish()

    def _after(self, name: str, seconds: float, callback: Callable[[], None]) -> None:
        self._timers[name] = self._context.clock.call_later(seconds, callback)

    def _stop(self) -> None:
        while self._timers:
            self._timers.popitem()[1].cancel()
        if self._task is not None:
            self._task.cancel()
            self._task = None

    def _publish(self) -> None:
        self._context.statuses.report(self._report)

    def _event(self, kind: str, reason: str, message: str) -> None:
        self._context.events.record(self._identity, kind, reason, message)


def _recovered_state(host_ip: str, pod: Object) -> PodState:
    """A kubelet that restarts finds its containers as the API last heard of them."""
    status, state = pod.get("status") or {}, PodState(host_ip)
    if status.get("phase", "Pending") != "Pending":
        container = (status.get("containerStatuses") or [{}])[0]
        state.phase, state.pod_ip = status["phase"], status.get("podIP")
        state.container = container.get("state") or state.container
        state.restart_count = container.get("restartCount", 0)
        state.ready = container.get("ready", False)
    return state
