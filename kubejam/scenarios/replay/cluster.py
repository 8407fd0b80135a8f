"""The running parts of a scenario. Each apiserver, node and client can be stopped and started by name."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from kubejam.cluster.objects import Objects
from kubejam.manifests import unpack_manifests
from kubejam.scenarios.file.plan import APISERVER, Plan
from kubejam.scenarios.file.references import located
from kubejam.scenarios.file.values import numbered
from kubejam.scenarios.replay.clients import Call, EmulatedClient
from kubejam.scenarios.replay.commands import Commands, Exit
from kubejam.scenarios.replay.pods import standing_objects
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.front.backend import Undo
from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_kubelet.behaviour.rules import Rules
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.node.health import HeartbeatHealth
from kubejam_kubelet.releases import DEFAULT_RELEASE, find_release
from kubejam_wire.kube.names import ApiResource, find_resource

_REGISTER_AGAIN_AFTER = 7.0
_POLL = 0.05
_LONGEST_SETTLING = 30.0
"""In real seconds. A rule or a pod's behaviour may keep the start from ever being complete."""


class Exited(NamedTuple):
    member: str
    time: float
    ending: Exit


class ScenarioCluster:
    def __init__(self, plan: Plan, folder: Path, server: ControlPlane, stack: AsyncExitStack) -> None:
        """Nothing but the server runs yet. Whatever is started later stops with the stack."""
        self.plan = plan
        self.folder = folder
        self.server = server
        self.clock: Clock = server.clock
        self.members = plan.members()
        self.objects = Objects(server)
        self.commands = Commands(server, folder)
        self.clients: dict[str, EmulatedClient] = {}
        self.heartbeats: list[tuple[str, HeartbeatHealth]] = []
        """The node and the heartbeat of each kubelet that has ever run."""
        self.on_call: list[Callable[[Call], None]] = []
        self.exits: list[Exited] = []
        self.failure: BaseException | None = None
        """The first error of any background work. It ends the run."""
        access = server.access()
        self.fleet = Fleet(
            access,
            self.clock,
            find_release(DEFAULT_RELEASE),
            0,
            behaviour=Rules(plan.pod_behaviour),
            own_names=True,
            before_start=self._note_kubelet,
        )
        self._tasks = Tasks()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._outages: dict[str, Undo] = {}
        stack.callback(self.commands.close)
        stack.push_async_exit(self.fleet)
        stack.push_async_callback(self._tasks.aclose)
        for name, nodes in plan.fleet.items():
            release = nodes.behaviour()
            self.fleet.nodes |= {node.name: (node, release) for node in native_nodes(nodes.nodes, name)}
        for name, clients in plan.clients.items():
            for number, member in enumerate(() if clients.command else self.members[name]):
                self.clients[member] = EmulatedClient(member, number, clients, access, self.clock, self._tell)

    @property
    def readable(self) -> bool:
        """Whether `objects` can be used. It cannot while the only apiserver is down."""
        own = self.server.cluster.own
        return own.running and not own.outages

    async def until_readable(self) -> None:
        while not self.readable:
            await asyncio.sleep(_POLL)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def noting_failure() -> None:
            try:
                await work
            except Exception as error:
                self.failure = self.failure or error

        task = self._tasks.spawn(noting_failure())
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it has begun.
        return task

    async def start_groups(self) -> None:
        """Start the nodes with their pods, and then the clients. Return when they have settled."""
        plan = self.plan
        nodes = {n: g for name, g in plan.fleet.items() if g.started for n in self.members[name]}
        for name, group in plan.fleet.items():
            with located("fleet", name):
                objects = [obj for node in self.members[name] for obj in standing_objects(node, group)]
                await self.objects.apply(unpack_manifests(objects), "default")
        for node in nodes:
            await self.start(node)
        await self._settle(lambda: all(self._runs_pods(n, group.pods_per_node) for n, group in nodes.items()))
        clients = [member for name, g in plan.clients.items() if g.started for member in self.members[name]]
        for member in clients:
            await self.start(member)
        await self._settle(lambda: all(self.clients[m].watching for m in clients if m in self.clients))

    async def start(self, member: str) -> None:
        """Start an apiserver, a node or a client, unless it is running."""
        group, _, number = member.rpartition("-")
        if group == APISERVER:
            self._outages.pop(member, lambda: None)()
        elif group in self.plan.fleet:
            if member not in self._running:
                self._running[member] = self.spawn(self._register(member))
        elif member not in self._running or self._running[member].done():
            self._running[member] = self.spawn(self._run_client(group, member, int(number)))

    async def stop(self, member: str) -> None:
        group, _, number = member.rpartition("-")
        if group == APISERVER and member not in self._outages:
            self._outages[member] = self.server.cluster.shut_down(int(number))
        if task := self._running.pop(member, None):
            task.cancel()
            await asyncio.wait([task])
        if group in self.plan.fleet:
            await self.fleet.stop(member)

    async def _register(self, node: str) -> None:
        """Start a kubelet, which keeps trying while the server is down or refuses it."""
        while True:
            with suppress(CannotRun):
                return await self.fleet.resume(node, settle=True)
            await self.clock.sleep(_REGISTER_AGAIN_AFTER)

    async def _run_client(self, name: str, member: str, number: int) -> None:
        group = self.plan.clients[name]
        if group.command:
            ending = await self.commands.run(numbered([*group.command], number))
            self.exits.append(Exited(member, self.clock.now(), ending))
            return
        with located("clients", name):
            resources = {
                each.resource: self._find(each.resource) for each in (*group.watches, *group.requests)
            }
        await self.clients[member].run(resources)

    def _find(self, name: str) -> ApiResource:
        if resource := find_resource(self.objects.served(), name):
            return resource
        raise BadInput(f'the server has no resource "{name}"; put its definition in the workload')

    def _runs_pods(self, node: str, pods: int) -> bool:
        if not self._running[node].done():
            return False
        workers = self.fleet.kubelets[node].pods.workers.values()
        return sum(worker.phase != "Pending" for worker in workers) >= pods

    async def _settle(self, settled: Callable[[], bool]) -> None:
        deadline = realtime.monotonic() + _LONGEST_SETTLING
        while self.failure is None and not settled() and realtime.monotonic() < deadline:
            await asyncio.sleep(_POLL)

    def _note_kubelet(self, kubelet: Kubelet) -> None:
        self.heartbeats.append((kubelet.identity.name, kubelet.heartbeat))

    def _tell(self, call: Call) -> None:
        for listener in self.on_call:
            listener(call)
