"""Keeps one worker for each pod that the node's pod watch reports."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kubejam_kubelet.events import Subject
from kubejam_kubelet.pods.context import PodContext
from kubejam_kubelet.pods.status_manager import RETRY_AFTER, awaits_deletion, delete_at_once
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError
from kubejam_wire.kube.objects import Object

if TYPE_CHECKING:
    from kubejam_kubelet.pods.worker import PodWorker


class Pods:
    def __init__(
        self, context: PodContext, required_toleration: str | None, admission_delay: float = 0
    ) -> None:
        """A pod that does not tolerate `required_toleration` by key is never run, but it can be deleted."""
        self.workers: dict[str, PodWorker] = {}
        self._context = context
        self._admission_delay = admission_delay
        self._arriving: dict[str, Object] = {}
        self._deleting: set[str] = set()
        self._required_toleration = required_toleration

    def find(self, namespace: str, name: str) -> PodWorker | None:
        workers = self.workers.values()
        return next((w for w in workers if w.subject.name == name and w.subject.namespace == namespace), None)

    def replace(self, items: list[Object]) -> None:
        self._arriving.clear()
        for uid in self.workers.keys() - {pod["metadata"]["uid"] for pod in items}:
            self.workers.pop(uid).remove()
        for pod in items:
            self.apply("MODIFIED", pod)

    def apply(self, event_type: str, pod: Object) -> None:
        meta = pod["metadata"]
        uid = meta["uid"]
        if event_type == "DELETED":
            self._arriving.pop(uid, None)
            if uid in self.workers:
                self.workers.pop(uid).remove()
        elif uid in self._arriving:
            self._arriving[uid] = pod
        elif event_type == "ADDED" and self._admission_delay:
            self._arriving[uid] = pod
            self._context.clock.call_later(self._admission_delay, lambda: self._admit(uid))
        elif self._meant_for_us(pod):
            if uid in self.workers:
                self.workers[uid].update(pod)
            else:
                from kubejam_kubelet.pods.worker import PodWorker  # A start without pods does not need it.

                self.workers[uid] = PodWorker(self._context, pod)
        elif awaits_deletion(meta) and uid not in self._deleting:
            self._deleting.add(uid)
            self._context.tasks.spawn(self._confirm_deletion(Subject(meta["namespace"], meta["name"], uid)))

    def _admit(self, uid: str) -> None:
        if pod := self._arriving.pop(uid, None):
            self.apply("MODIFIED", pod)

    async def _confirm_deletion(self, pod: Subject) -> None:
        """The pod has no containers to stop. Without this, it would be Terminating for ever."""
        while True:
            try:
                await delete_at_once(self._context.client, pod)
                break
            except REQUEST_ERRORS as error:
                if isinstance(error, ApiError) and error.code in (403, 404, 409):
                    break
            await self._context.clock.sleep(RETRY_AFTER)
        self._deleting.discard(pod.uid)

    def _meant_for_us(self, pod: Object) -> bool:
        keys = (toleration.get("key") for toleration in pod["spec"].get("tolerations") or ())
        return self._required_toleration is None or self._required_toleration in keys
