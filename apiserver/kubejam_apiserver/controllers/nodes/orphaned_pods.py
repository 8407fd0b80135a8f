"""Ends the pods that no kubelet will ever finish with: their node is gone, or they never had one."""

from kubejam_apiserver.controllers.actions import disrupt, edit
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Node, Pod, by_node

_QUARANTINE = 40.0
"""A node that comes back within this time keeps its pods."""
_UNSCHEDULED_DELAY = 10.0
"""The real controller looks every 20 s, so this is its average."""


class OrphanedPods(Controller):
    async def start(self) -> None:
        self._pods = await self.env.informer("pods", Pod)
        self._nodes = await self.env.informer("nodes", Node)
        self._missing_nodes = self.env.queue(self._delete_pods_of)
        self._unscheduled = self.env.queue(self._mark_failed)
        self._nodes.subscribe(self._on_node)
        # By default a pod may name a node that never existed. After a restart that cannot be told
        # from a node that was deleted.
        self._minds_unknown_nodes = "pods" in self.env.found_at_start or self.env.settings.full_scheduling
        self._pods.subscribe(self._on_pod)
        self._minds_unknown_nodes = self.env.settings.full_scheduling

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if new is None:
            self._missing_nodes.add_after(key, _QUARANTINE)
        elif old is None:
            self._missing_nodes.cancel_timer(key)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            self._unscheduled.cancel_timer(key)
        elif _is_terminating_without_node(new):
            self._unscheduled.add_after(key, _UNSCHEDULED_DELAY)
        elif (
            self._minds_unknown_nodes
            and (node := new.spec.node_name)
            and ("", node) not in self._nodes.objects
        ):
            self._missing_nodes.add_after(("", node), _QUARANTINE)

    async def _delete_pods_of(self, node: Key) -> None:
        for pod in list(self._pods.index(by_node)[node[1]].values()):
            if node not in self._nodes.objects:
                message = "PodGC: node no longer exists"
                await disrupt(self._pods.collection, pod, "DeletionByPodGC", message, is_lost=True)

    async def _mark_failed(self, key: Key) -> None:
        """Give a pod that a finalizer holds a final phase. A Job may be waiting for it."""
        if (pod := self._pods.objects.get(key)) and _is_terminating_without_node(pod):
            await edit(self._pods.collection, key, lambda obj: obj["status"].update(phase="Failed"), "status")


def _is_terminating_without_node(pod: Pod) -> bool:
    return not pod.spec.node_name and not pod.active and not pod.finished
