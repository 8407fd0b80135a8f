"""One pod's life on the node. The worker mounts its volumes, and starts and stops its containers in order.

Init containers and sidecars start one after another, and then the regular containers together.
When the pod ends, its sidecars stop last, in reverse order. A pod that just runs has no task.
"""

import asyncio
from typing import NamedTuple

from msgspec.json import encode

from kubejam_kubelet.events import NORMAL, Subject
from kubejam_kubelet.pods import status
from kubejam_kubelet.pods.container import Container
from kubejam_kubelet.pods.context import PodContext
from kubejam_kubelet.pods.run import KILLED
from kubejam_kubelet.pods.spec import Role, read_containers, read_pod
from kubejam_kubelet.pods.state import CREATING, DEADLINE_EXCEEDED, DEADLINE_MESSAGE, INITIALIZING, PodState
from kubejam_kubelet.pods.status_manager import awaits_deletion
from kubejam_kubelet.pods.volumes import mount_volumes, refresh
from kubejam_wire.kube.objects import Object, condition_is_true, pod_is_finished

_SYNC_PERIOD = 60.0
_REMOVAL_TIME = 1.0


class _Shutdown(NamedTuple):
    deadline: float
    exit_code: int
    """The exit code of a container that stops in time."""


class PodWorker(PodState):
    __slots__ = (
        "_admitted",
        "_deadline",
        "_fingerprint",
        "_grace_period",
        "_shutdown",
        "_sync",
        "containers",
    )

    def __init__(self, context: PodContext, pod: Object) -> None:
        meta = pod["metadata"]
        super().__init__(context, Subject(meta["namespace"], meta["name"], meta["uid"]), read_pod(pod))
        self.containers: tuple[Container, ...] = ()
        self._admitted = context.clock.now()
        self._deadline: asyncio.TimerHandle | None = None
        self._sync: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._shutdown: _Shutdown | None = None
        self._grace_period: int | None = None
        """The grace period of the pod's deletion, once that has begun."""
        self._fingerprint = _fingerprint(pod)
        self.generation = meta.get("generation", 0)
        self._read_containers(pod)
        self._recover(pod)
        self._register(pod)
        if "deletionTimestamp" in meta:
            self._delete(pod)
        elif not self.finished:
            if pod["status"].get("phase", "Pending") == "Pending":
                context.statuses.report_step(self, pod)
            self._sync = context.tasks.spawn(self._set_up(pod["spec"]))

    def __repr__(self) -> str:
        return f"<PodWorker {self.subject.namespace}/{self.subject.name} {self.phase}>"

    @property
    def phase(self) -> str:
        return status.phase_of(self, self.containers)

    @property
    def finished(self) -> bool:
        return self.final_phase is not None

    @property
    def will_finish(self) -> bool:
        """Whether a timer is running that leads to the pod's end."""
        return self._deadline is not None or any(container.exit_due for container in self.containers)

    def container(self, name: str) -> Container | None:
        return next((container for container in self.containers if container.spec.name == name), None)

    def loopback_port(self, port: int) -> int | None:
        """Return the port that a rule names for a port of one of the running containers."""
        found = (self.context.rules.loopback_port(c.target, port) for c in self.containers if c.running)
        return next(filter(None, found), None)

    def status(self, pod: Object) -> Object:
        return status.status_of(self, self.containers, pod)

    def update(self, pod: Object) -> None:
        """Take in a change of the pod in the API."""
        meta = pod["metadata"]
        old_generation = self.generation
        self.generation = meta.get("generation", 0)
        if pod_is_finished(pod) and not self.finished:  # Someone else has ended the pod.
            self._finish(pod["status"]["phase"])
        if (fingerprint := _fingerprint(pod)) != self._fingerprint:
            self._fingerprint = fingerprint
            self.spec = read_pod(pod)
            self._register(pod)
            if self._read_containers(pod):
                self.changed()
        if "deletionTimestamp" in meta:
            self._delete(pod)
        if not self.finished and (self.generation != old_generation or self._readiness_is_stale(pod)):
            self.context.statuses.report(self)

    def remove(self) -> None:
        """Forget the pod, because it is gone from the API or the kubelet is stopping."""
        self._release()
        self.context.objects.unregister(self.subject.uid)
        self.context.statuses.forget(self.subject.uid)

    def changed(self) -> None:
        if self.finished:
            return
        if self._shutdown is not None:
            self._stop_next(self._shutdown)
        elif self.pod_ip:
            self._start_next()
        self.context.statuses.report(self)

    def _read_containers(self, pod: Object) -> bool:
        """Return whether a container is new, or has a new image."""
        before = [container.spec for container in self.containers]
        for spec in read_containers(pod["spec"]):
            if container := self.container(spec.name):
                container.update(spec)
            else:
                waiting = INITIALIZING if pod["spec"].get("initContainers") else CREATING
                self.containers += (Container(self, spec, waiting),)
        return before != [container.spec for container in self.containers]

    def _recover(self, pod: Object) -> None:
        for container in self.containers:
            status.recover(container, pod)
        self.initialized = self.phase == "Running" or all(c.lets_next_start for c in self.containers)
        self.pod_ip = pod["status"].get("podIP")
        if pod_is_finished(pod):
            self.final_phase = pod["status"]["phase"]
            for container in self.containers:
                container.abort()
        elif self.pod_ip:
            self.context.addresses.held.add(self.pod_ip)

    def _register(self, pod: Object) -> None:
        """Hold the objects that the pod refers to, and set the timer of its deadline."""
        context = self.context
        if not (self.finished and context.release.releases_finished_pods):
            context.objects.register(self.subject.uid, frozenset(use.reference for use in self.spec.uses))
        if "activeDeadlineSeconds" in pod["spec"] and not self.finished and self._shutdown is None:
            if self._deadline is not None:
                self._deadline.cancel()
            left = self._admitted + pod["spec"]["activeDeadlineSeconds"] - context.clock.now()
            self._deadline = context.clock.call_later(left, self._miss_deadline)

    def _readiness_is_stale(self, pod: Object) -> bool:
        """The node controller has marked the pod as not Ready, or a readiness gate has moved."""
        if status.unready(self.containers):
            return False
        return bool(status.closed_gates(pod)) == condition_is_true(pod, "Ready")

    async def _set_up(self, spec: Object) -> None:
        context = self.context
        await mount_volumes(context, self.subject, spec, self.spec.uses)
        pull_secrets = [use for use in self.spec.uses if use.volume is None and use.container is None]
        await refresh(context.objects, pull_secrets)
        self.pod_ip = self.pod_ip or (
            context.host_ip if spec.get("hostNetwork") else context.addresses.take()
        )
        self._schedule_sync()
        self.changed()

    def _start_next(self) -> None:
        self.initialized = self.initialized or all(c.lets_next_start for c in self.containers)
        blocked = False
        for container in self.containers:
            if not container.begun and (not blocked or container.spec.role is Role.EPHEMERAL):
                container.begin()
            blocked = blocked or not (self.initialized or container.lets_next_start)
        init_failed = any(c.exited and not c.succeeded for c in self._with_role(Role.INIT))
        if init_failed or all(container.exited for container in self._with_role(Role.REGULAR)):
            self._shut_down(self.spec.grace_period)

    def _delete(self, pod: Object) -> None:
        grace_period = pod["metadata"].get("deletionGracePeriodSeconds") or 0
        earlier = self._grace_period
        self._grace_period = grace_period
        if self.finished:
            if earlier is None and awaits_deletion(pod["metadata"]):
                # Without a grace period the server removes the pod itself, unless its delete was cut off.
                delay = 0 if grace_period else _REMOVAL_TIME
                self._sync = self.context.clock.call_later(delay, lambda: self.context.statuses.report(self))
        elif self._shutdown is None:
            self.context.statuses.report_step(self, pod)
            self._shut_down(grace_period)
        elif grace_period != earlier:  # A second deletion may shorten the grace period.
            for container in self.containers:
                if container.running:
                    container.kill_after(grace_period)

    def _miss_deadline(self) -> None:
        self._deadline = None
        if self._shutdown is None:
            self.missed_deadline = True
            self.context.events.record(self.subject, NORMAL, DEADLINE_EXCEEDED, DEADLINE_MESSAGE)
            self._shut_down(self.spec.grace_period, KILLED)

    def _shut_down(self, grace_period: float, exit_code: int = 0) -> None:
        if self._shutdown is None:
            self._shutdown = _Shutdown(self.context.clock.now() + grace_period, exit_code)
            self._cancel_sync()
            for container in self.containers:
                container.retire()
            self.changed()

    def _stop_next(self, shutdown: _Shutdown) -> None:
        """A container that stops at once calls this again, from inside the loop."""
        running = [container for container in self.containers if container.running]
        if not running:
            succeeded = all(container.succeeded for container in self._with_role(Role.REGULAR))
            self._finish("Succeeded" if succeeded and not self.missed_deadline else "Failed")
        for container in [c for c in running if c.spec.role is not Role.SIDECAR] or running[-1:]:
            if container.running and not container.stopping:
                container.stop(shutdown.deadline - self.context.clock.now(), shutdown.exit_code)

    def _finish(self, phase: str) -> None:
        self._release()
        self.final_phase = phase
        if self.context.release.releases_finished_pods:
            self.context.objects.unregister(self.subject.uid)

    def _release(self) -> None:
        self._cancel_sync()
        for container in self.containers:
            container.abort()
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
        if self.pod_ip and not self.finished:
            self.context.addresses.held.discard(self.pod_ip)

    def _with_role(self, role: Role) -> list[Container]:
        return [container for container in self.containers if container.spec.role is role]

    def _schedule_sync(self) -> None:
        self._sync = None
        if any(use.container is None for use in self.spec.uses):
            delay = _SYNC_PERIOD * (1 + self.context.rng.random() / 2)
            self._sync = self.context.clock.call_later(delay, self._begin_sync)

    def _begin_sync(self) -> None:
        self._sync = self.context.tasks.spawn(self._read_volumes_again())

    async def _read_volumes_again(self) -> None:
        await refresh(self.context.objects, [use for use in self.spec.uses if use.container is None])
        self._schedule_sync()

    def _cancel_sync(self) -> None:
        if self._sync is not None:
            self._sync.cancel()
            self._sync = None


def _fingerprint(pod: Object) -> int:
    """A change of the status alone is not an update of the pod."""
    meta = pod["metadata"]
    return hash(encode([pod["spec"], meta.get("labels"), meta.get("annotations")]))
