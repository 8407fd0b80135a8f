"""Keeps the EndpointSlices of each Service that has a selector."""

from kubejam_apiserver.controllers.services.backends import (
    Backend,
    BackendPublisher,
    families_of,
    inherited_labels,
)
from kubejam_apiserver.controllers.services.slices import SLICES, Groups, SliceWriter
from kubejam_apiserver.controllers.summaries import Key, Node, Summary
from kubejam_wire.kube.objects import Object

_ZONE = "topology.kubernetes.io/zone"
_ENDPOINTS_PER_SLICE = 100
_REPAIR_DELAY = 1


class EndpointSlices(BackendPublisher):
    async def start(self) -> None:
        self._nodes = await self.env.informer("nodes", Node)
        slices = await self.env.informer(SLICES, Summary)
        self._writer = SliceWriter(slices, "endpointslice-controller.k8s.io", _ENDPOINTS_PER_SLICE)
        await super().start()
        slices.subscribe(self._on_slice)

    def _on_slice(self, key: Key, old: Summary | None, new: Summary | None) -> None:
        """Repair a slice that someone else has changed. The delay keeps a fight over it slow."""
        for summary in filter(None, (old, new)):
            if service := self._writer.service_of(summary):
                self.queue.add_after(service, _REPAIR_DELAY)

    async def withdraw(self, key: Key) -> None:
        await self._writer.delete_all(key)

    async def publish(self, service: Object, backends: list[Backend]) -> None:
        if "deletionTimestamp" in service["metadata"]:
            return
        groups: Groups = {}
        for family in families_of(service):
            for pod in backends:
                if (ip := pod.ip_in(family)) and (endpoint := self._endpoint(service, pod, ip)):
                    groups.setdefault((family, pod.ports_for(service)), []).append(endpoint)
            if all(address_type != family for address_type, _ in groups):
                groups[family, ()] = []
        await self._writer.write(service, inherited_labels(service), groups)

    def _endpoint(self, service: Object, pod: Backend, ip: str) -> Object | None:
        lists_all = service["spec"].get("publishNotReadyAddresses", False)
        node = self._nodes.objects.get(("", pod.spec.node_name))
        if node is None and not lists_all:
            return None
        terminating = pod.metadata.deletion_timestamp is not None
        ready = lists_all or (pod.ready and not terminating)
        zone = node and node.metadata.labels.get(_ZONE)
        prefers_zone = service["spec"].get("trafficDistribution") in ("PreferClose", "PreferSameZone")
        return {
            "addresses": [ip],
            "conditions": {"ready": ready, "serving": pod.ready, "terminating": terminating},
            "zone": zone,
            "hints": {"forZones": [{"name": zone}]} if prefers_zone and zone and ready else None,
            **pod.describe(service),
        }
