"""Takes pods off nodes that have a NoExecute taint, and off nodes that are gone."""

import math

from kubejam_apiserver.controllers.actions import delete, fetch, ignoring
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Node, Pod
from kubejam_apiserver.registry.options import Deletion
from kubejam_apiserver.resources.taints import tolerates
from kubejam_wire.kube.objects import Object

_QUARANTINE = 40.0


def _evicting_taints(node: Node | None) -> list[Object]:
    return [taint for taint in node.spec.taints if taint["effect"] == "NoExecute"] if node else []


class TaintEviction(Controller):
    """A pod stays for as long as it tolerates every such taint: 300 s, unless it says otherwise."""

    async def start(self) -> None:
        self._since: dict[Key, float] = {}
        self._queue = self.env.queue(self._sync)
        self._pods = await self.env.informer("pods", Pod)
        self._nodes = await self.env.informer("nodes", Node)
        self._nodes.subscribe(self._on_node)
        self._pods.subscribe(self._on_pod)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if _evicting_taints(old) != _evicting_taints(new):
            for pod_key, pod in self._pods.objects.items():
                if pod.spec.node_name == key[1]:
                    self._queue.add(pod_key)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            self._since.pop(key, None)
        elif _evicting_taints(self._nodes.objects.get(("", new.spec.node_name))):
            self._queue.add(key)

    async def _sync(self, key: Key) -> None:
        summary, pod = self._pods.objects.get(key), await fetch(self._pods.collection, key)
        if summary is None or pod is None or summary.metadata.deletion_timestamp:
            return
        taints = _evicting_taints(self._nodes.objects.get(("", summary.spec.node_name)))
        patience = min((_patience(pod, taint) for taint in taints), default=math.inf)
        if patience == math.inf:
            self._since.pop(key, None)
            return
        now = self.env.clock.now()
        if (left := self._since.setdefault(key, now) + patience - now) > 0:
            self._queue.add_after(key, left)
            return
        message = f"Marking for deletion Pod {key[0]}/{key[1]}"
        await self.env.recorder("taint-eviction-controller").normal(pod, "TaintManagerEviction", message)
        await delete(self._pods.collection, summary)


def _patience(pod: Object, taint: Object) -> float:
    matching = (t for t in pod["spec"].get("tolerations", ()) if tolerates(t, taint))
    return float(next((t.get("tolerationSeconds", math.inf) for t in matching), 0))


class OrphanedPods(Controller):
    """No kubelet will ever finish with the pods of a node that was deleted."""

    async def start(self) -> None:
        self._queue = self.env.queue(self._sync)
        self._pods = await self.env.informer("pods", Pod)
        self._nodes = await self.env.informer("nodes", Node)
        self._nodes.subscribe(self._on_node)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if new is None:
            self._queue.add_after(key, _QUARANTINE)

    async def _sync(self, key: Key) -> None:
        if key not in self._nodes.objects:
            for pod in [pod for pod in self._pods.objects.values() if pod.spec.node_name == key[1]]:
                with ignoring(404, 409):
                    await self._pods.collection.delete(*pod.metadata.key, Deletion(0, uid=pod.metadata.uid))
