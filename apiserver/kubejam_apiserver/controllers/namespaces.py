"""Empties a namespace that is being deleted, then lets it go."""

from kubejam_apiserver.controllers.actions import delete_all, edit
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.kinds.cluster import CONTENT_FINALIZER
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

_SETTLE = 0.05  # Lets a burst of deletions pass before the namespace is looked through again.


class NamespaceDeletion(Controller):
    async def start(self) -> None:
        self._terminating: set[str] = set()
        self._queue = self.env.queue(self._empty)
        self._namespaces = await self.env.informer("namespaces", Summary)
        self._namespaces.subscribe(self._on_namespace)
        self.env.registry.observe(self._follow)

    def _follow(self, collection: Collection) -> None:
        if collection.resource.namespaced and collection.resource.rules.cached:
            collection.storage.follow(self._on_content)

    def _on_namespace(self, key: Key, old: Summary | None, new: Summary | None) -> None:
        if new is None:
            self._terminating.discard(key[1])
        elif new.metadata.deletion_timestamp:
            self._terminating.add(key[1])
            self._queue.add(key[1])

    def _on_content(self, event_type: str, record: Record) -> None:
        if event_type == "DELETED" and record.namespace in self._terminating:
            self._queue.add_after(record.namespace, _SETTLE)

    async def _empty(self, namespace: str) -> None:
        if namespace not in self._terminating:
            return
        remaining = {}
        for collection in self.env.registry.opened():
            if collection.resource.namespaced and (left := await delete_all(collection, namespace)):
                remaining[collection.resource.name] = left
        namespaces, key = self._namespaces.collection, ("", namespace)
        if remaining:
            await edit(namespaces, key, lambda obj: _report(obj, remaining), "status")
        else:
            await edit(namespaces, key, _finalize, "finalize")


def _report(namespace: Object, remaining: dict[str, int]) -> None:
    counts = ", ".join(f"{name} has {n} resource instances" for name, n in sorted(remaining.items()))
    why = {"reason": "SomeResourcesRemain", "message": f"Some resources are remaining: {counts}"}
    set_condition(namespace["status"], "NamespaceContentRemaining", "True", **why)


def _finalize(namespace: Object) -> None:
    finalizers = namespace["spec"].get("finalizers", ())
    namespace["spec"]["finalizers"] = [name for name in finalizers if name != CONTENT_FINALIZER]
