"""The state of a pod and of its containers. The worker changes it, and `status` presents it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

from kubejam_base import realtime
from kubejam_kubelet.behaviour.matching import Target
from kubejam_kubelet.events import Subject
from kubejam_kubelet.pods.context import PodContext
from kubejam_kubelet.pods.run import Run
from kubejam_kubelet.pods.spec import ContainerSpec, PodSpec, Role

DEADLINE_EXCEEDED = "DeadlineExceeded"
DEADLINE_MESSAGE = "Pod was active on the node longer than the specified deadline"


class Waiting(NamedTuple):
    reason: str
    message: str | None = None


CREATING = Waiting("ContainerCreating")
INITIALIZING = Waiting("PodInitializing")


@dataclass(slots=True, eq=False)
class PodState(ABC):
    context: PodContext
    subject: Subject
    spec: PodSpec
    generation: int = 0
    started: float = field(default_factory=realtime.time)
    pod_ip: str | None = None
    """The pod gets its address when its volumes are mounted, and keeps it when it finishes."""
    initialized: bool = False
    final_phase: str | None = None
    missed_deadline: bool = False

    @property
    def full_name(self) -> str:
        """The pod's name as the kubelet writes it in messages."""
        return f"{self.subject.name}_{self.subject.namespace}({self.subject.uid})"

    @abstractmethod
    def changed(self) -> None:
        """A container calls this after each change of its state."""


@dataclass(slots=True, eq=False)
class ContainerState:
    pod: PodState
    spec: ContainerSpec
    run: Run | None = None
    """The current run, or the latest one if the container is not running."""
    earlier_run: Run | None = None
    waiting: Waiting | None = None
    """Why the next run has not started yet."""
    ready: bool = False

    @property
    def running(self) -> bool:
        return self.run is not None and self.run.finished is None

    @property
    def exited(self) -> bool:
        """Whether the container has ended, and will not be restarted."""
        return self.run is not None and self.run.finished is not None and self.waiting is None

    @property
    def succeeded(self) -> bool:
        return self.exited and self.run is not None and self.run.exit_code == 0

    @property
    def lets_next_start(self) -> bool:
        """Whether the containers after it may start. An init container must succeed, and a sidecar run."""
        role = self.spec.role
        return self.succeeded if role is Role.INIT else self.running or role is not Role.SIDECAR

    @property
    def previous_run(self) -> Run | None:
        """The run that `lastState` and `kubectl logs --previous` show."""
        return self.run if self.waiting else self.earlier_run

    @property
    def target(self) -> Target:
        subject = self.pod.subject
        spec = self.spec
        image = self.run.image if self.run and self.running else spec.image
        regular = spec.role is Role.REGULAR
        return Target(subject.namespace, subject.name, self.pod.spec.labels, spec.name, image, regular)

    def record(self, kind: str, reason: str, message: str) -> None:
        """Record an Event about the container."""
        self.pod.context.events.record(self.pod.subject, kind, reason, message, self.spec.field_path)

    def wait(self, reason: str, message: str | None = None) -> None:
        if self.waiting != (reason, message):
            self.waiting = Waiting(reason, message)
            self.pod.changed()
