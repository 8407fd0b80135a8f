"""Keeps one worker for each pod that the node's pod watch reports."""

from kubejam_kubelet.pods.context import PodContext
from kubejam_kubelet.pods.worker import PodWorker
from kubejam_wire.kube.objects import Object


class Pods:
    def __init__(self, context: PodContext, required_toleration: str | None) -> None:
        """A pod that does not tolerate `required_toleration` by key is never touched."""
        self.workers: dict[str, PodWorker] = {}
        self._context = context
        self._required_toleration = required_toleration

    def find(self, namespace: str, name: str) -> PodWorker | None:
        workers = self.workers.values()
        return next((w for w in workers if w.subject.name == name and w.subject.namespace == namespace), None)

    def replace(self, items: list[Object]) -> None:
        for uid in self.workers.keys() - {pod["metadata"]["uid"] for pod in items}:
            self.workers.pop(uid).remove()
        for pod in items:
            self.apply("MODIFIED", pod)

    def apply(self, event_type: str, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        if event_type == "DELETED":
            if uid in self.workers:
                self.workers.pop(uid).remove()
        elif self._meant_for_us(pod):
            if uid in self.workers:
                self.workers[uid].update(pod)
            else:
                self.workers[uid] = PodWorker(self._context, pod)

    def _meant_for_us(self, pod: Object) -> bool:
        keys = (toleration.get("key") for toleration in pod["spec"].get("tolerations") or ())
        return self._required_toleration is None or self._required_toleration in keys
