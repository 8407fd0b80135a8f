"""Keeps an Endpoints object for each Service that has a selector."""

from itertools import islice

from kubejam_apiserver.controllers.actions import create, delete, edit, fetch, key_of
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.services.backends import (
    Backend,
    BackendPublisher,
    Port,
    families_of,
    inherited_labels,
    port_objects,
)
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_wire.kube.objects import Object

_MANAGED = {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
_OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"
_MOST_ADDRESSES = 1000


class Endpoints(BackendPublisher):
    async def start(self) -> None:
        self._endpoints = await self.env.informer("endpoints", Summary)
        self._abandoned: set[Key] = set()
        """The Endpoints whose Service was deleted. They go with it even if a user made them."""
        await super().start()
        self.services.subscribe(self._on_service)
        self._endpoints.subscribe(self._on_endpoints)

    def _on_service(self, key: Key, old: Selecting | None, new: Selecting | None) -> None:
        if new is None and key in self._endpoints.objects:
            self._abandoned.add(key)

    def _on_endpoints(self, key: Key, old: Summary | None, new: Summary | None) -> None:
        if new is None:
            self._abandoned.discard(key)
        if old is None or new is None:
            self.queue.add(key)

    async def withdraw(self, key: Key) -> None:
        summary = self._endpoints.objects.get(key)
        if summary and (key in self._abandoned or _MANAGED.items() <= summary.metadata.labels.items()):
            await delete(self._endpoints.collection, summary)

    async def publish(self, service: Object, backends: list[Backend]) -> None:
        collection = self._endpoints.collection
        key = key_of(service)
        subsets, is_truncated = _subsets(service, backends)

        def fill(endpoints: Object) -> Object:
            meta = endpoints["metadata"]
            annotations = {k: v for k, v in meta.get("annotations", {}).items() if k != _OVER_CAPACITY}
            annotations |= {_OVER_CAPACITY: "truncated"} if is_truncated else {}
            own = {"labels": inherited_labels(service) | _MANAGED, "annotations": annotations}
            return endpoints | {"metadata": meta | own, "subsets": subsets}

        if (stored := await fetch(collection, key)) is None:
            await create(collection, key[0], fill({"metadata": {"name": key[1]}}))
        elif collection.decode(fill(stored)) != stored:
            await edit(collection, key, lambda current: current.update(fill(current)))


def _subsets(service: Object, backends: list[Backend]) -> tuple[list[Object], bool]:
    """Group the pods' addresses by their ports. Also say whether there were too many to list."""
    spec = service["spec"]
    family = families_of(service)[0]
    lists_all = spec.get("publishNotReadyAddresses")
    may_lack_ports = spec.get("clusterIP") == "None" and not spec.get("ports")
    listed = [pod for pod in backends if pod.ip_in(family) and (lists_all or pod.active)]
    subsets: dict[tuple[Port, ...], Object] = {}
    for pod in islice(sorted(listed, key=lambda pod: not (lists_all or pod.ready)), _MOST_ADDRESSES):
        if (ports := pod.ports_for(service)) or may_lack_ports:
            subset = subsets.setdefault(ports, {"ports": port_objects(ports)})
            addresses = subset.setdefault("addresses" if lists_all or pod.ready else "notReadyAddresses", [])
            addresses.append({"ip": pod.ip_in(family), **pod.describe(service)})
    return list(subsets.values()), len(listed) > _MOST_ADDRESSES
