"""Gives each Service of type LoadBalancer an address, as a cloud provider would. Nothing answers there.

The address follows from the Service's cluster IP, so no two are the same and none has to be
remembered. It lies in 198.18.0.0/15, which is reserved for tests and is not routed.
"""

from kubejam_apiserver.controllers.actions import fetch, update_status
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.summaries import Key
from kubejam_wire.kube.objects import dig

_PREFIX = "198.18."


class LoadBalancers(Controller):
    async def start(self) -> None:
        self._services = await self.env.informer("services", Selecting)
        self._events = self.env.recorder("service-controller")
        queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._services.subscribe(lambda key, old, new: queue.add(key))

    async def _sync(self, key: Key) -> None:
        service = await fetch(self._services.collection, key)
        if service is None or service["spec"].get("type") != "LoadBalancer":
            return
        spec = service["spec"]
        if "loadBalancerClass" in spec or dig(service, "status", "loadBalancer", "ingress"):
            return
        ip = spec.get("loadBalancerIP") or _PREFIX + spec["clusterIP"].split(".", 2)[-1]
        balancer = {"loadBalancer": {"ingress": [{"ip": ip, "ipMode": "VIP"}]}}
        await update_status(self._services.collection, service, service["status"] | balancer)
        await self._events.normal(service, "EnsuredLoadBalancer", "Ensured load balancer")
