"""A test's handle on one container, through which it crashes the container or makes it unready."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol

from kubejam.cluster.arguments import checked
from kubejam.cluster.faults import Call
from kubejam.cluster.plane import Plane
from kubejam_base.errors import BadInput
from kubejam_kubelet.behaviour.rule import ExitCode
from kubejam_kubelet.pods import container as emulated
from kubejam_kubelet.pods.run import KILLED, OOM_KILLED
from kubejam_kubelet.pods.spec import Role

_REPORT_TIMEOUT = 2.0
_REPORT_POLL = 0.001


class ObjectReader(Protocol):
    def get(self, target: str, *, namespace: str = ...) -> Any: ...


class Container:
    """One container of one pod. Each method returns once the pod's status shows the change."""

    def __init__(self, cluster: ObjectReader, call: Call, container: emulated.Container) -> None:
        self.cluster: Any = cluster
        self.name = container.spec.name
        self.image = container.spec.image
        self._call = call
        self._container = container
        self._subject = container.pod.subject

    def __repr__(self) -> str:
        return f'container "{self.name}" of pod {self._subject.namespace}/{self._subject.name}'

    @property
    def pod(self) -> Any:
        """The Pod as it is stored now, or None if it is gone."""
        return self.cluster.get(f"pod/{self._subject.name}", namespace=self._subject.namespace)

    def crash(self, exit_code: int = 1, *, oom_killed: bool = False) -> None:
        """End the container's current run. It restarts if the pod's restart policy says so."""
        checked("exit_code", exit_code, ExitCode)
        ending = (KILLED, OOM_KILLED) if checked("oom_killed", oom_killed, bool) else (exit_code, None)
        self._change(lambda: self._container.exit(*ending))

    def set_ready(self, ready: bool) -> None:
        """Make the container ready or unready, until it is set again or the container restarts."""
        checked("ready", ready, bool)
        self._change(lambda: self._container.set_ready(ready))

    def log(self, text: str) -> None:
        """Add a line, or several, to the container's log."""
        checked("text", text, str)
        self._change(lambda: self._container.write_log(text))

    def _change(self, action: Callable[[], None]) -> None:
        async def change() -> None:
            container = self._container
            if not container.running:
                why = f"it is in {container.waiting.reason}" if container.waiting else "it has ended"
                raise RuntimeError(f"{self!r} is not running: {why}")
            action()
            with suppress(TimeoutError):  # A fault may be holding up the kubelet's requests.
                async with asyncio.timeout(_REPORT_TIMEOUT):
                    while container.pod.context.statuses.is_unsent(self._subject.uid):
                        await asyncio.sleep(_REPORT_POLL)

        self._call(change)


class Exec:
    """A command that a client has run in a container. A rule's `reply` function receives it."""

    def __init__(self, container: Container, command: list[str], read_stdin: Callable[[], bytes]) -> None:
        self.container = container
        self.command = command
        self._read_stdin = read_stdin

    @cached_property
    def stdin(self) -> bytes:
        """The command's whole input. Reading it waits until the client has closed its input."""
        return self._read_stdin()


def find_container(namespace: str, pod: str, name: str | None, plane: Plane) -> emulated.Container:
    """Return a container of a pod such as `pod/web`. Without a name, it is the first regular container."""
    checked("name", name, str | None)
    pod = checked("pod", pod, str).removeprefix("pod/").removeprefix("pods/")
    workers = (kubelet.pods.find(namespace, pod) for kubelet in plane.fleet.kubelets.values())
    if (worker := next(filter(None, workers), None)) is None:
        raise BadInput(f'no node of this cluster has the pod "{namespace}/{pod}"; wait until it is Running')
    for container in worker.containers:
        if container.spec.name == name or (name is None and container.spec.role is Role.REGULAR):
            return container
    names = ", ".join(container.spec.name for container in worker.containers)
    raise BadInput(f'the pod "{pod}" has no container "{name}"; it has: {names}')
