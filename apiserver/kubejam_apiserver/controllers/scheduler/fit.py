"""Judges the nodes that are candidates for one pod: which have room for it, and which is best."""

from collections.abc import Callable, Mapping, Sequence

from kubejam_apiserver.controllers.node_selector import NodeSelector
from kubejam_apiserver.controllers.scheduler.placement import Obstacle, Placement
from kubejam_apiserver.controllers.scheduler.topology import Topology, has_topology_rules
from kubejam_apiserver.controllers.scheduler.usage import Demands, Usage
from kubejam_apiserver.controllers.summaries import PREFERRED, Key, Node
from kubejam_apiserver.pod_resources import thousandths
from kubejam_apiserver.resources.taints import tolerated
from kubejam_wire.kube.objects import Object, dig

_PORTS_TAKEN = Obstacle(("node(s) didn't have free ports for the requested pod ports",), "node", True)
_COMPARED_WITH_PREFERENCES = 100
_COMPARED_OTHERWISE = 10


class Fit:
    """It is made for one attempt, and must not be kept across a wait."""

    def __init__(
        self,
        pod: Demands,
        spec: Object,
        placement: Placement,
        nodes: Mapping[Key, Node],
        usage: Usage,
        volume_obstacle: Callable[[Node], Obstacle | None] | None,
    ) -> None:
        self._pod = pod
        self._placement = placement
        self._usage = usage
        self._volume_obstacle = volume_obstacle
        self._topology = Topology(pod.meta, spec, placement, nodes, usage)
        preferred = dig(spec, "affinity", "nodeAffinity", PREFERRED) or ()
        self._preferred = [(entry["weight"], NodeSelector([entry["preference"]])) for entry in preferred]
        has_preferences = self._preferred or has_topology_rules(spec)
        self.nodes_to_compare = _COMPARED_WITH_PREFERENCES if has_preferences else _COMPARED_OTHERWISE

    def obstacle(self, node: Node) -> Obstacle | None:
        """Return the first obstacle, in the order in which the real scheduler's plugins look."""
        taken = self._usage.on(node.metadata.name).host_ports
        if any(port.conflicts_with(other) for port in self._pod.host_ports for other in taken):
            return _PORTS_TAKEN
        obstacle = self._shortage(node) or (self._volume_obstacle and self._volume_obstacle(node))
        return obstacle or self._topology.obstacle(node)

    def best(self, nodes: Sequence[Node]) -> Node:
        """Return the node with the highest score. The criteria have the real scheduler's weights."""
        scores = [self._free_share(node) for node in nodes]
        for weight, criterion in (
            (-3, self._soft_taints),
            (2, self._preference),
            (2, self._topology.attraction),
            (-2, self._crowding),
        ):
            values = [criterion(node) for node in nodes]
            low = min(values)
            high = max(values)
            for index, value in enumerate(values if high > low else ()):
                scores[index] += weight * (value - low) / (high - low)
        return nodes[scores.index(max(scores))]

    def _shortage(self, node: Node) -> Obstacle | None:
        usage = self._usage.on(node.metadata.name)
        reasons = ["Too many pods"] if len(usage.pods) >= _allocatable(node, "pods") // 1000 else []
        could_ever_fit = True
        for resource, amount in self._pod.requests.items():
            allocatable = _allocatable(node, resource)
            if amount > allocatable - usage.requests[resource]:
                reasons.append(f"Insufficient {resource}")
                could_ever_fit &= amount <= allocatable
        return Obstacle(tuple(reasons), "node", could_ever_fit) if reasons else None

    def _free_share(self, node: Node) -> float:
        usage = self._usage.on(node.metadata.name)
        used = {name: usage.requests[name] + self._pod.requests[name] for name in ("cpu", "memory")}
        used["pods"] = len(usage.pods) * 1000
        return sum(1 - amount / max(1, _allocatable(node, name)) for name, amount in used.items()) / len(used)

    def _soft_taints(self, node: Node) -> float:
        soft = (taint for taint in node.spec.taints if taint["effect"] == "PreferNoSchedule")
        return sum(not tolerated(taint, self._placement.tolerations) for taint in soft)

    def _preference(self, node: Node) -> float:
        return sum(weight for weight, selector in self._preferred if selector.matches(node))

    def _crowding(self, node: Node) -> float:
        """A pod without soft spread constraints keeps away from the other pods of its controller."""
        if (crowding := self._topology.crowding(node)) is not None:
            return crowding
        controller = self._pod.meta.controller
        return self._usage.on(node.metadata.name).controllers[controller.uid] if controller else 0


def _allocatable(node: Node, resource: str) -> int:
    return thousandths(node.status.allocatable.get(resource, "0"))
