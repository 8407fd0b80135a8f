"""Deletes the pods of a node that has a NoExecute taint, once they no longer tolerate it."""

import math

from kubejam_apiserver.controllers.actions import disrupt, fetch
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.summaries import Key, Node, Pod, by_node
from kubejam_apiserver.resources.taints import tolerates
from kubejam_wire.kube.objects import Object


class TaintEviction(Controller):
    async def start(self) -> None:
        self._pods = await self.env.informer("pods", Pod)
        self._nodes = await self.env.informer("nodes", Node)
        self._queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._events = self.env.recorder("taint-eviction-controller")
        self._nodes.subscribe(self._on_node)
        self._pods.subscribe(self._on_pod)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if _evicting_taints(old) != _evicting_taints(new):
            for pod in self._pods.index(by_node)[key[1]]:
                self._queue.add(pod)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            self._queue.cancel_timer(key)
        elif _evicting_taints(self._nodes.objects.get(("", new.spec.node_name))):
            self._queue.add(key)

    async def _sync(self, key: Key) -> None:
        pod = await fetch(self._pods.collection, key)
        summary = self._pods.objects.get(key)
        if summary is None or pod is None or summary.metadata.deletion_timestamp:
            return
        meta = summary.metadata
        taints = _evicting_taints(self._nodes.objects.get(("", summary.spec.node_name)))
        tolerated_for = min((_seconds_tolerated(pod, taint) for taint in taints), default=math.inf)
        if tolerated_for == math.inf:
            self.env.clock.forget(meta.uid, "taint")
            return
        # A taint without `timeAdded` counts from when this controller first sees it.
        added = min((taint["timeAdded"] for taint in taints if "timeAdded" in taint), default=None)
        left = tolerated_for - self.env.clock.since(
            meta.uid, "taint", added and max(added, meta.creation_timestamp)
        )
        if left > 0:
            self._queue.add_after(key, left)
            return
        await self._events.normal(pod, "TaintManagerEviction", f"Marking for deletion Pod {key[0]}/{key[1]}")
        message = "Taint manager: deleting due to NoExecute taint"
        await disrupt(self._pods.collection, summary, "DeletionByTaintManager", message)


def _evicting_taints(node: Node | None) -> list[Object]:
    return [taint for taint in node.spec.taints if taint["effect"] == "NoExecute"] if node else []


def _seconds_tolerated(pod: Object, taint: Object) -> float:
    matching = (each for each in pod["spec"].get("tolerations", ()) if tolerates(each, taint))
    return float(next((each.get("tolerationSeconds", math.inf) for each in matching), 0))
