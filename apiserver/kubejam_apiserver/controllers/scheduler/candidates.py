"""The nodes whose labels and taints allow a pod, worked out once for all pods that ask for the same."""

from collections import Counter, OrderedDict, deque
from collections.abc import Hashable
from itertools import count
from typing import NamedTuple

import msgspec

from kubejam_apiserver.controllers.informer import Informer
from kubejam_apiserver.controllers.scheduler.placement import NOT_SELECTED, Obstacle, Placement
from kubejam_apiserver.controllers.summaries import Node, pinned_node
from kubejam_wire.kube.objects import Object, dig

_REMEMBERED = 256
_NOT_THE_PINNED_NODE = Obstacle(("node(s) didn't satisfy plugin(s) [NodeAffinity]",))


class Candidates(NamedTuple):
    placement: Placement
    names: deque[str]
    """The scheduler rotates them, so that the next pod starts where the last one stopped."""
    excluded: Counter[Obstacle]
    """How many of the other nodes each obstacle rules out."""


class CandidateCache:
    def __init__(self, nodes: Informer[Node]) -> None:
        self._nodes = nodes
        self._cache: OrderedDict[bytes, Candidates] = OrderedDict()
        self._last_used: dict[str, int] = {}
        self._uses = count(1)

    def forget(self, node: str) -> None:
        """Start afresh, because a node has changed."""
        self._cache.clear()
        self._last_used.pop(node, None)

    def note_use(self, node: str) -> None:
        self._last_used[node] = next(self._uses)

    def for_pod(self, spec: Object) -> Candidates:
        asked = spec.get("nodeSelector"), dig(spec, "affinity", "nodeAffinity"), spec.get("tolerations")
        key = msgspec.json.encode(asked)
        candidates = self._cache[key] = self._cache.get(key) or self._find(spec)
        self._cache.move_to_end(key)
        if len(self._cache) > _REMEMBERED:
            self._cache.popitem(last=False)
        return candidates

    def _find(self, spec: Object) -> Candidates:
        placement = Placement(spec)
        excluded = Counter[Obstacle]()
        nodes = self._nodes.objects
        if pinned := pinned_node(spec.get("affinity")):
            node = nodes.get(("", pinned))
            obstacle = node and placement.obstacle(node)
            excluded[_NOT_THE_PINNED_NODE] = len(nodes) - bool(node)
            excluded.update([obstacle] if obstacle else [])
            return Candidates(placement, deque([pinned] if node and not obstacle else []), +excluded)

        labels = placement.possible_labels()
        if labels is not None:
            by_label = self._nodes.index(_by_label)
            nodes = {key: node for label in labels for key, node in by_label[label].items()}
        names = [name for (_, name), node in nodes.items() if not placement.obstacle(node)]
        names.sort(key=lambda name: self._last_used.get(name, 0))
        # Nodes that have the same taints are judged together, and the rest were not selected.
        for alike in self._nodes.index(_by_taints).groups():
            if obstacle := placement.repulsion(next(iter(alike.values()))):
                excluded[obstacle] += len(alike)
        excluded[NOT_SELECTED] = len(self._nodes.objects) - len(names) - excluded.total()
        return Candidates(placement, deque(names), +excluded)


def _by_label(node: Node) -> list[Hashable]:
    return list(node.metadata.labels.items())


def _by_taints(node: Node) -> list[Hashable]:
    taints = tuple((taint["key"], taint.get("value"), taint["effect"]) for taint in node.spec.taints)
    return [(node.spec.unschedulable, node.ready, taints)]
