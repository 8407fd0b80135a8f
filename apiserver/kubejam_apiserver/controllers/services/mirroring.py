"""Mirrors into EndpointSlices the Endpoints that users write for a Service without a selector."""

from kubejam_apiserver.controllers.actions import fetch
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.services.backends import family_of
from kubejam_apiserver.controllers.services.slices import SLICES, Groups, SliceWriter, ports_of
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_wire.kube.objects import Object

_SKIP = "endpointslice.kubernetes.io/skip-mirror"
_ENDPOINTS_PER_SLICE = 1000


class EndpointSliceMirroring(Controller):
    async def start(self) -> None:
        self._services = await self.env.informer("services", Selecting)
        self._endpoints = await self.env.informer("endpoints", Summary)
        slices = await self.env.informer(SLICES, Summary)
        self._writer = SliceWriter(slices, "endpointslicemirroring-controller.k8s.io", _ENDPOINTS_PER_SLICE)
        queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._services.subscribe(lambda key, old, new: queue.add(key))
        self._endpoints.subscribe(lambda key, old, new: queue.add(key))

    async def _sync(self, key: Key) -> None:
        service = self._services.objects.get(key)
        endpoints = service and not service.spec.selector and await fetch(self._endpoints.collection, key)
        if not endpoints or (labels := endpoints["metadata"].get("labels", {})).get(_SKIP) == "true":
            await self._writer.delete_all(key)
        else:
            await self._writer.write(endpoints, labels, _groups(endpoints))


def _groups(endpoints: Object) -> Groups:
    groups: Groups = {}
    for subset in endpoints.get("subsets", ()):
        for field, ready in (("addresses", True), ("notReadyAddresses", False)):
            for address in subset.get(field, ()):
                endpoint = {name: address.get(name) for name in ("hostname", "nodeName", "targetRef")}
                endpoint |= {"addresses": [address["ip"]], "conditions": {"ready": ready}}
                groups.setdefault((family_of(address["ip"]), ports_of(subset)), []).append(endpoint)
    return groups
