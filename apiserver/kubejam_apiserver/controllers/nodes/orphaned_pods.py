"""Deletes the pods of a node that is gone, because no kubelet will ever finish with them."""

from kubejam_apiserver.controllers.actions import disrupt
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Node, Pod, by_node

_QUARANTINE = 40.0
"""A node that comes back within this time keeps its pods."""


class OrphanedPods(Controller):
    async def start(self) -> None:
        self._pods = await self.env.informer("pods", Pod)
        self._nodes = await self.env.informer("nodes", Node)
        self._queue = self.env.queue(self._sync)
        self._nodes.subscribe(self._on_node)
        if "pods" in self.env.found_at_start:  # A node may have been deleted just before a restart.
            for name in {pod.spec.node_name for pod in self._pods.objects.values()} - {""}:
                self._on_node(("", name), None, self._nodes.objects.get(("", name)))

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if new is None:
            self._queue.add_after(key, _QUARANTINE)
        elif old is None:
            self._queue.cancel_timer(key)

    async def _sync(self, key: Key) -> None:
        for pod in list(self._pods.index(by_node)[key[1]].values()):
            if key not in self._nodes.objects:
                message = "PodGC: node no longer exists"
                await disrupt(self._pods.collection, pod, "DeletionByPodGC", message, is_lost=True)
