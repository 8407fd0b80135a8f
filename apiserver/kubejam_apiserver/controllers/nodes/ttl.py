"""Tells kubelets how long they may cache ConfigMaps and Secrets. The larger the cluster, the longer."""

from kubejam_apiserver.controllers.actions import annotate, edit
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Node
from kubejam_wire.kube.objects import TTL_ANNOTATION

_STEPS = ((100, 0), (500, 15), (1000, 30), (2000, 60))
"""Each pair is a number of nodes, and the seconds for a cluster that has no more than that."""
_LONGEST = 300


def ttl_for(nodes: int) -> int:
    return next((seconds for most, seconds in _STEPS if nodes <= most), _LONGEST)


class NodeTtl(Controller):
    async def start(self) -> None:
        self._ttl = "0"
        self._nodes = await self.env.informer("nodes", Node)
        self._queue = self.env.queue(self._annotate)
        self._nodes.subscribe(self._on_node)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        ttl = str(ttl_for(len(self._nodes.objects)))
        if ttl != self._ttl:
            self._ttl = ttl
            for other in self._nodes.objects:
                self._queue.add(other)
        elif new is not None and new.metadata.annotations.get(TTL_ANNOTATION) != ttl:
            self._queue.add(key)

    async def _annotate(self, key: Key) -> None:
        await edit(self._nodes.collection, key, lambda node: annotate(node, {TTL_ANNOTATION: self._ttl}))
