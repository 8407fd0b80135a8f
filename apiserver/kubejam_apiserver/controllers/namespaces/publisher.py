"""The base class of controllers that keep one object in every namespace."""

from kubejam_apiserver.controllers.actions import create, edit, fetch
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Summary
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object


class Publisher(Controller):
    resource: str
    name: str

    def content(self) -> Object:
        """Return the top-level fields that the object must have."""
        return {}

    async def start(self) -> None:
        self._collection = await self.env.registry.named(self.resource)
        self._namespaces = await self.env.informer("namespaces", Summary)
        self._queue = self.env.queue(self._publish)
        self._namespaces.subscribe(lambda key, old, new: self._queue.add(key[1]))
        self.env.follow(self._collection, self._on_object)

    def _on_object(self, event_type: str, record: Record) -> None:
        if record.name == self.name and event_type != "ADDED":
            self._queue.add(record.namespace)

    async def _publish(self, namespace: str) -> None:
        summary = self._namespaces.objects.get(("", namespace))
        if summary is None or summary.metadata.deletion_timestamp:
            return
        key = namespace, self.name
        content = self.content()
        if (existing := await fetch(self._collection, key)) is None:
            await create(self._collection, namespace, {"metadata": {"name": self.name}} | content)
        elif existing | content != existing:
            await edit(self._collection, key, lambda obj: obj.update(content))
