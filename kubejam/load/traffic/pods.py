"""The pods of a shard's nodes. They are bound by name, so no scheduler or controller is needed."""

import random
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass

from kubejam.load.cluster.requests import create, current_version
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation
from kubejam.load.measure.watching import Writes
from kubejam.load.plan import Plan
from kubejam.load.profile import Fleet
from kubejam.load.traffic.requests import WriteCall
from kubejam.load.traffic.sender import USER_AGENT, RequestMaker, Sender
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_kubelet.behaviour.annotations import RUN_FOR
from kubejam_kubelet.naming import FAKE_TAINT
from kubejam_wire.kube.client import REQUEST_ERRORS, Client
from kubejam_wire.kube.objects import Object, dig
from kubejam_wire.kube.reflector import Reflector, ReflectorContext, ReflectorSettings
from kubejam_wire.kube.runs import RUN_LABEL

_SHARD_LABEL = "kubejam/shard"


@dataclass(frozen=True, slots=True)
class _Mount:
    plural: str
    name: str
    immutable: bool


@dataclass(eq=False, slots=True)
class _Pod:
    """A pod counts as an open operation from when its creation was due until a watch sees it run."""

    meter: Meter
    name: str
    node: str
    mounts: list[_Mount]
    due: float
    background: bool = True

    @property
    def mutable(self) -> list[_Mount]:
        return [mount for mount in self.mounts if not mount.immutable]

    def give_up(self, now: float) -> None:
        meter = self.meter
        if not meter.open.pop(self, True) and meter.counts(self.due, now, background=True):
            meter.record_endless(meter.tally.figure("pod_start"), self.due, now)


class _Update(WriteCall):
    __slots__ = ()

    tolerated = (404,)  # Churn can take the object first.


class Pods:
    """Creates and replaces the pods. It is also the store of the reflector that sees them start."""

    def __init__(
        self,
        plan: Plan,
        fleet: Fleet,
        shard: int,
        client: Client,
        sender: Sender,
        writes: Writes,
        rng: random.Random,
    ) -> None:
        self.starting: dict[str, _Pod] = {}
        self.removed_by_others = 0
        self._plan = plan
        self._fleet = fleet
        self._client = client
        self._watching_client = Client(sender.access, client.pool, Clock(), user_agent=USER_AGENT)
        self._request = RequestMaker(sender.access)
        self._sender = sender
        self._meter = sender.meter
        self._writes = writes
        self._rng = rng
        self._labels = {_SHARD_LABEL: str(shard)}
        self._factories = {plural: plan.fleet_factory(plural, shard) for plural in {"pods", *fleet.mounts}}
        self._oldest_first: deque[_Pod] = deque()
        self._started: set[str] = set()
        self._mutable: deque[_Mount] = deque()
        self._made = Counter[str]()
        self._tasks = Tasks()
        self._wanted: set[str] = set()
        """The pods that the run has created and has not replaced."""
        self._reflector: Reflector | None = None

    async def add(self, node: str) -> None:
        await self._create(self._new_pod(node, time.monotonic()))

    async def watch(self, client: Client) -> None:
        """Start to watch the shard's pods, unless an earlier step has."""
        if self._reflector is None:
            path = self._factories["pods"].path
            labels = f"{RUN_LABEL}={self._plan.run},{_SHARD_LABEL}={self._labels[_SHARD_LABEL]}"
            context = ReflectorContext(self._watching_client, ReflectorSettings(), self._tasks, self._rng)
            self._reflector = Reflector(context, path, "", self, label_selector=labels)
            self._reflector.start(await current_version(client, path))

    def replace(self, items: list[Object]) -> None:
        for name in self._started - {pod["metadata"]["name"] for pod in items}:
            self._gone(name)
        for pod in items:
            self.apply("MODIFIED", pod)

    def apply(self, event_type: str, pod: Object) -> None:
        name = pod["metadata"]["name"]
        phase = dig(pod, "status", "phase")
        if event_type == "DELETED" or phase == "Failed":
            self._gone(name)
        elif name in self.starting and phase in ("Running", "Succeeded"):
            started = self.starting.pop(name)
            self._started.add(name)
            self._meter.started_pods = len(self._started)
            if not self._meter.open.pop(started, True):
                self._meter.record_figure("pod_start", started.due, time.monotonic())

    def churn(self, due: float) -> None:
        """Replace the oldest pod, and what it mounts, with a new one on its node."""
        if self._oldest_first:
            old = self._oldest_first.popleft()
            self._wanted.discard(old.name)
            for mount in old.mutable:
                self._mutable.remove(mount)
            self._tasks.spawn(self._replace(old, self._new_pod(old.node, due)))
        elif due >= self._meter.since:  # Every pod is being replaced already.
            self._meter.record_endless(self._meter.tally.figure("pod_start"), due, time.monotonic())

    def update(self, due: float) -> None:
        if self._mutable:
            mount = self._rng.choice(self._mutable)
            operation = Operation("fleet", "patch", mount.plural)
            path = self._path(mount.plural, mount.name)
            call = _Update(self._meter, operation, due, self._writes, path)
            self._sender.send(call, call.patch(self._request))

    async def aclose(self) -> None:
        if self._reflector is not None:
            self._reflector.stop()
        await self._tasks.aclose()

    def _new_pod(self, node: str, due: float) -> _Pod:
        name = self._factories["pods"].new_name()
        mounts = [
            _Mount(plural, f"{name}-{index}", self._next_is_immutable(plural))
            for index, plural in enumerate(self._fleet.mounts)
        ]
        pod = self.starting[name] = _Pod(self._meter, name, node, mounts, due)
        self._meter.open[pod] = None
        self._wanted.add(name)
        return pod

    def _next_is_immutable(self, plural: str) -> bool:
        self._made[plural] += 1
        made = self._made[plural]
        share = self._fleet.immutable
        return int(made * share) > int((made - 1) * share)

    async def _create(self, pod: _Pod) -> None:
        try:
            for mount in pod.mounts:
                factory = self._factories[mount.plural]
                await create(
                    self._client, factory.path, factory.make(mount.name) | {"immutable": mount.immutable}
                )
            await create(self._client, self._factories["pods"].path, self._manifest(pod))
        finally:
            self._oldest_first.append(pod)
            self._mutable += pod.mutable

    async def _replace(self, old: _Pod, new: _Pod) -> None:
        """Delete one pod and create another. Errors are ignored here, because the tally has them."""
        with suppress(*REQUEST_ERRORS):
            await self._client.delete(self._path("pods", old.name))
        try:
            await self._create(new)
        except (BadInput, CannotRun):
            self._lose(new.name)
        for mount in old.mounts:
            with suppress(*REQUEST_ERRORS):
                await self._client.delete(self._path(mount.plural, mount.name))

    def _gone(self, name: str) -> None:
        if name in self._wanted:
            self._wanted.remove(name)
            self.removed_by_others += 1
        self._started.discard(name)
        self._meter.started_pods = len(self._started)
        self._lose(name)

    def _lose(self, name: str) -> None:
        if pod := self.starting.pop(name, None):
            pod.give_up(time.monotonic())

    def _path(self, plural: str, name: str) -> str:
        return f"{self._factories[plural].path}/{name}"

    def _manifest(self, pod: _Pod) -> Object:
        run_for = self._fleet.run_for
        manifest = self._factories["pods"].make(
            pod.name, {} if run_for is None else {RUN_FOR: run_for.written()}
        )
        manifest["metadata"]["labels"] = manifest["metadata"]["labels"] | self._labels
        sources = [
            {"configMap": {"name": mount.name}}
            if mount.plural == "configmaps"
            else {"secret": {"secretName": mount.name}}
            for mount in pod.mounts
        ]
        spec: Object = self._plan.pod_spec() | {
            "nodeName": pod.node,
            "tolerations": [{"key": FAKE_TAINT, "operator": "Exists"}],
            "restartPolicy": "Always" if run_for is None else "Never",
            "volumes": [{"name": f"v{index}", **source} for index, source in enumerate(sources)],
        }
        spec["containers"][0]["volumeMounts"] = [
            {"name": f"v{i}", "mountPath": f"/v{i}"} for i in range(len(sources))
        ]
        return manifest | {"spec": spec}
