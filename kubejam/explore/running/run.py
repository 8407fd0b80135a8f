"""What every run does: it starts a cluster and the controller, and takes the workload step by step."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import Any

from kubejam.cluster.cluster import Cluster
from kubejam.cluster.identities import write_kubeconfig_for
from kubejam.cluster.plane import Plane
from kubejam.explore.ignoring import Ignored
from kubejam.explore.running.activity import Activity
from kubejam.explore.running.controller import Controller
from kubejam.explore.running.faults import Parts
from kubejam.explore.running.program import Program
from kubejam.explore.running.recorder import Recorder
from kubejam.explore.running.workload import Workload
from kubejam.explore.spec import Spec
from kubejam.explore.trace import StepRecord, Trace
from kubejam.manifests import unpack_manifests
from kubejam_apiserver.users import parse_account, service_account
from kubejam_base import realtime
from kubejam_base.errors import CannotRun

_ACCOUNT = "kubejam-explore"
_SERVICE_ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": _ACCOUNT}}
_BINDING = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "ClusterRoleBinding",
    "metadata": {"name": _ACCOUNT},
    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
    "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": _ACCOUNT}],
}
_MOST_STARTS = 3
_ALWAYS_AT_ONCE = 3
_PROBE = 0.02
_REVISIONS_APART = 1_234_000


class Run:
    def __init__(self, spec: Spec, workload: Workload, parts: Parts) -> None:
        self.settings = spec.settings
        self.workload = workload
        self.parts = parts
        self.activity = parts.activity
        self.controller = parts.controller
        self.trace = parts.recorder.trace
        self._title = "start-up"
        self._step_began = 0.0
        self._action_seconds = 0.0

    @property
    def step(self) -> int:
        return self.parts.recorder.step

    @property
    def writes_in_step(self) -> int:
        return sum(write.step == self.step for write in self.trace.writes)

    def begin_step(self, title: str) -> None:
        self.parts.recorder.step += 1
        self.parts.recorder.note("step", f"step {self.step}: {title}")
        self.controller.failures = 0
        self.activity.changes_in_step.clear()
        self.activity.restart_timer()
        self._title = title
        self._step_began = self.activity.now

    async def perform(
        self, action: Coroutine[Any, Any, None], on_tick: Callable[[float], Awaitable[None]] | None = None
    ) -> None:
        """Carry out an action while the controller is kept running. `on_tick` gets the seconds so far."""
        began = realtime.monotonic()
        task = asyncio.create_task(action)
        try:
            while not task.done():
                await self.controller.tick()
                if on_tick is not None and not task.done():
                    await on_tick(realtime.monotonic() - began)
            task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])
        self._action_seconds = max(self._action_seconds, realtime.monotonic() - began)

    def end_step(self) -> None:
        busy = self.activity.last_progress - self._step_began
        end = len(self.trace.changes)
        self.trace.steps.append(
            StepRecord(self._title, end, self._action_seconds, busy, self.activity.watched)
        )
        self._action_seconds = 0.0

    def restlessness(self) -> str:
        """Say what keeps the controller from going quiet."""
        changes = Counter(change.ref for change in self.trace.changes[-100:] if change.step == self.step)
        if self.controller.failures > 1 or not changes:
            return f"it keeps restarting, and last {self.controller.last_exit}"
        ref, count = changes.most_common(1)[0]
        return f"{ref} keeps changing" if count > 3 else f"{ref.resource} keep coming or going"


Script = Callable[[Run], Awaitable[None]]


class Runner:
    """Gives each run a new cluster. It starts one at a time, and only while this process keeps up."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._starting = asyncio.Lock()
        self._running = 0

    async def run(self, script: Script, *, apiservers: int = 1, number: int = 0) -> Trace:
        """Runs with different `number`s share no resourceVersion, so that a stored one looks random."""
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1) as waiter:  # A cancellation stops the cluster, which frees this thread.
            async with AsyncExitStack() as stack:
                cluster = await self._start(stack, apiservers)
                work = partial(_run, self.spec, script, cluster, cluster._plane, number)
                self._running += 1
                try:
                    trace: Trace = await loop.run_in_executor(waiter, cluster._thread.call, work)
                finally:
                    self._running -= 1
        return trace

    async def _start(self, stack: AsyncExitStack, apiservers: int) -> Cluster:
        async with self._starting:
            for _ in range(_MOST_STARTS):
                while self._running >= _ALWAYS_AT_ONCE and await _is_lagging():
                    pass
                try:
                    return await stack.enter_async_context(self.spec.new_cluster(apiservers))
                except RuntimeError as error:  # A node gives up on a server that gets no processor time.
                    problem = error
        raise CannotRun(f"a cluster does not start: {problem}")


async def _is_lagging() -> bool:
    before = realtime.monotonic()
    await asyncio.sleep(_PROBE)
    return realtime.monotonic() - before > 2 * _PROBE


async def _run(spec: Spec, script: Script, cluster: Cluster, plane: Plane, number: int) -> Trace:
    settings = spec.settings
    server = plane.server
    server.store.store.revision += (number + 1) * _REVISIONS_APART
    await server.compact()  # Its write brings the watch caches to the new revision.
    account = settings.service_account or _ACCOUNT
    if settings.service_account is None:
        identity = [_SERVICE_ACCOUNT, _BINDING] if server.backend.authorizer.enforcing else [_SERVICE_ACCOUNT]
        await plane.objects.apply(unpack_manifests(identity), "default")
    activity = Activity()
    user = service_account(*parse_account(account)).name
    recorder = Recorder(server, user, Ignored(settings.ignore), activity)
    workload = Workload(spec, cluster, plane)
    await workload.set_up()
    variables = {"KUBECONFIG": str(await write_kubeconfig_for(plane, account))}
    with closing(Program(settings.controller, spec.folder, variables)) as program:
        controller = Controller(program, recorder, activity)
        await script(Run(spec, workload, Parts(server, recorder, activity, controller)))
        recorder.trace.output = program.output
    recorder.trace.longest_pause = activity.longest_pause
    return recorder.trace
