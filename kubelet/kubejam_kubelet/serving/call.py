"""A request to one kubelet, and the pod and container that its path names."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.pods.container import Container
from kubejam_kubelet.pods.run import Run
from kubejam_kubelet.pods.worker import PodWorker
from kubejam_wire.server.exchange import Exchange

TEXT = ("content-type", "text/plain; charset=utf-8")


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Call:
    exchange: Exchange
    kubelet: Kubelet
    namespace: str
    pod_name: str
    subject: str
    """The last part of the path, which is the name of a container or the number of a port."""
    query: dict[str, list[str]]

    def parameter(self, name: str) -> str:
        return self.query.get(name, [""])[0]

    def flag(self, name: str) -> bool:
        return self.parameter(name) in ("1", "true")

    def pod(self) -> PodWorker:
        if pod := self.kubelet.pods.find(self.namespace, self.pod_name):
            return pod
        raise Refusal(404, "pod does not exist")

    def running_container(self) -> tuple[Container, Run]:
        container = self.pod().container(self.subject)
        if container is None or container.run is None or not container.running:
            raise Refusal(500, f'container not found ("{self.subject}")')
        return container, container.run


@contextmanager
def _listening(run: Run, listener: Callable[[], None]) -> Iterator[None]:
    run.listen(listener)
    try:
        yield
    finally:
        run.unlisten(listener)


async def until(condition: Callable[[], bool], *runs: Run) -> None:
    """Wait for a condition, checking it whenever one of the runs writes a line or ends."""
    changed = asyncio.Event()
    with ExitStack() as stack:
        for run in runs:
            stack.enter_context(_listening(run, changed.set))
        while not condition():
            await changed.wait()
            changed.clear()
