"""Binds pods to nodes in turn, up to each node's allocatable number of active pods.

A pod that fits nowhere is parked. It is tried again only against a node that has changed or has
freed a slot, so a long backlog costs nothing while it waits.
"""

from collections import Counter, OrderedDict

from kubejam_apiserver.controllers.actions import edit, fetch, ignoring
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.scheduler.placement import Placement
from kubejam_apiserver.controllers.summaries import Key, Node, Pod
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.registry.binding import bind
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_wire.kube.objects import Object

NAME = "default-scheduler"


class Scheduler(Controller):
    async def start(self) -> None:
        self._nodes: OrderedDict[str, Node] = OrderedDict()
        """The node that has waited longest for a pod comes first."""
        self._capacity: dict[str, int] = {}
        self._load: Counter[str] = Counter()
        self._parked: dict[Key, Placement] = {}
        self._new_pods = self.env.queue(self._schedule)
        self._changed_nodes = self.env.queue(self._offer_to_parked)
        self._pods = await self.env.informer("pods", Pod)
        (await self.env.informer("nodes", Node)).subscribe(self._on_node)
        self._pods.subscribe(self._on_pod)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        name = key[1]
        if new is None:
            del self._nodes[name], self._capacity[name]
            return
        self._nodes[name] = new
        if old is None or _offer(old) != _offer(new):
            self._capacity[name] = int(parse_quantity(new.status.allocatable.get("pods", "0")))
            self._changed_nodes.add(name)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        before, after = _occupied_node(old), _occupied_node(new)
        if after and after != before:
            self._load[after] += 1
        if before and after != before:
            self._load[before] -= 1
            if not self._load[before]:
                del self._load[before]
            self._changed_nodes.add(before)
        if _needs_node(new):
            self._new_pods.add(key)
        else:
            self._parked.pop(key, None)

    async def _schedule(self, key: Key) -> None:
        pod = await fetch(self._pods.collection, key)
        if pod is None or not _needs_node(self._pods.objects.get(key)):
            return
        placement, obstacles = Placement(pod["spec"]), Counter[str]()
        pinned = self._nodes.get(self._pods.objects[key].node)
        for node in [pinned] if pinned else self._nodes.values():
            if (obstacle := self._obstacle(placement, node)) is None:
                await self._bind(key, node.metadata.name)
                return
            obstacles[obstacle] += 1
        newly_parked = key not in self._parked
        self._parked[key] = placement
        if newly_parked:
            await self._report(pod, key, obstacles)

    async def _offer_to_parked(self, name: str) -> None:
        node = self._nodes.get(name)
        if node is None or not self._has_room(name):
            return
        fitting = (key for key, placement in self._parked.items() if not placement.obstacle(node))
        if key := next(fitting, None):
            del self._parked[key]
            await self._bind(key, name)
            self._changed_nodes.add(name)

    def _has_room(self, name: str) -> bool:
        return self._load[name] < self._capacity[name]

    def _obstacle(self, placement: Placement, node: Node) -> str | None:
        full = not self._has_room(node.metadata.name)
        return placement.obstacle(node) or ("Too many pods" if full else None)

    async def _bind(self, key: Key, node: str) -> None:
        self._nodes.move_to_end(node)
        with ignoring(404, 409):
            binding = {"metadata": {"name": key[1]}, "target": {"name": node}}
            await bind(self._pods.collection, key[0], binding)

    async def _report(self, pod: Object, key: Key, obstacles: Counter[str]) -> None:
        reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(obstacles.items()))
        message = f"0/{len(self._nodes)} nodes are available: {reasons}."
        if not obstacles:
            message = "no nodes available to schedule pods"

        def mark(current: Object) -> None:
            if not current["spec"].get("nodeName"):
                why = {"reason": "Unschedulable", "message": message}
                set_condition(current["status"], "PodScheduled", "False", **why)

        await edit(self._pods.collection, key, mark, "status")
        await self.env.recorder(NAME).warning(pod, "FailedScheduling", message)


def _offer(node: Node) -> object:
    return node.spec, node.metadata.labels, node.status.allocatable


def _occupied_node(pod: Pod | None) -> str:
    return "" if pod is None or pod.finished else pod.spec.node_name


def _needs_node(pod: Pod | None) -> bool:
    if pod is None or pod.spec.node_name or pod.spec.scheduling_gates:
        return False
    return pod.active and pod.spec.scheduler_name == NAME
