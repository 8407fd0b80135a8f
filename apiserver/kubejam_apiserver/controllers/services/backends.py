"""The pods behind a Service, and the base class of the controllers that publish them."""

from abc import abstractmethod
from collections.abc import Iterator

import msgspec

from kubejam_apiserver.controllers import labels
from kubejam_apiserver.controllers.actions import fetch
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.summaries import BasePod, Key, Part, PodStatus
from kubejam_wire.kube.objects import Object

HEADLESS = "service.kubernetes.io/headless"

Port = tuple[str, int | None, str, str | None]
"""The name, number, protocol and application protocol of a port."""


class _ContainerPort(Part, frozen=True):
    container_port: int = 0
    name: str = ""
    protocol: str = "TCP"


class _Container(Part, frozen=True):
    ports: tuple[_ContainerPort, ...] = ()
    restart_policy: str = ""


class _Spec(Part, frozen=True):
    node_name: str = ""
    hostname: str = ""
    subdomain: str = ""
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Address(Part, frozen=True):
    ip: str = ""


class _Status(PodStatus, frozen=True):
    pod_ips: tuple[_Address, ...] = msgspec.field(default=(), name="podIPs")
    pod_ip: str = msgspec.field(default="", name="podIP")


class Backend(BasePod, frozen=True):
    """The summary of a pod as something that a Service can send traffic to."""

    spec: _Spec
    status: _Status

    @property
    def ips(self) -> list[str]:
        """The addresses at which the pod can be reached. A finished pod has none."""
        listed = [address.ip for address in self.status.pod_ips] or [self.status.pod_ip]
        return [] if self.finished else [ip for ip in listed if ip]

    def ip_in(self, family: str) -> str | None:
        return next((ip for ip in self.ips if family_of(ip) == family), None)

    def ports_for(self, service: Object) -> tuple[Port, ...]:
        """Return the Service's ports with this pod's numbers. One whose name the pod lacks is left out."""
        return tuple(
            (port.get("name", ""), number, port["protocol"], port.get("appProtocol"))
            for port in service["spec"].get("ports", ())
            if (number := self._number_of(port))
        )

    def describe(self, service: Object) -> Object:
        """Return the fields that an address in Endpoints and an endpoint in a slice have in common."""
        meta = self.metadata
        is_named = self.spec.subdomain == service["metadata"]["name"]
        return {
            "hostname": (is_named and self.spec.hostname) or None,
            "nodeName": self.spec.node_name or None,
            "targetRef": {"kind": "Pod", "namespace": meta.namespace, "name": meta.name, "uid": meta.uid},
        }

    def _number_of(self, port: Object) -> int | None:
        target = port.get("targetPort") or port["port"]
        if isinstance(target, int):
            return target
        named = (own for own in self._ports() if (own.name, own.protocol) == (target, port["protocol"]))
        return next((own.container_port for own in named), None)

    def _ports(self) -> Iterator[_ContainerPort]:
        sidecars = (each for each in self.spec.init_containers if each.restart_policy == "Always")
        for container in (*self.spec.containers, *sidecars):
            yield from container.ports


def family_of(ip: str) -> str:
    return "IPv6" if ":" in ip else "IPv4"


def families_of(service: Object) -> list[str]:
    return service["spec"].get("ipFamilies") or ["IPv4"]


def port_objects(ports: tuple[Port, ...]) -> list[Object]:
    return [dict(zip(("name", "port", "protocol", "appProtocol"), port, strict=True)) for port in ports]


def inherited_labels(service: Object) -> dict[str, str]:
    own = {key: value for key, value in service["metadata"].get("labels", {}).items() if key != HEADLESS}
    return own | ({HEADLESS: ""} if service["spec"].get("clusterIP") == "None" else {})


class BackendPublisher(Controller):
    """Syncs a Service that has a selector whenever it changes, or one of its pods does."""

    @abstractmethod
    async def publish(self, service: Object, backends: list[Backend]) -> None: ...

    @abstractmethod
    async def withdraw(self, key: Key) -> None:
        """Clean up after a Service that does not exist."""

    async def start(self) -> None:
        self.services = await self.env.informer("services", Selecting)
        self._pods = await self.env.informer("pods", Backend)
        self.queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self.services.subscribe(lambda key, old, new: self.queue.add(key))
        self._pods.subscribe(self._on_pod)

    def _on_pod(self, key: Key, old: Backend | None, new: Backend | None) -> None:
        if old and new and (old.metadata, old.ready, old.ips) == (new.metadata, new.ready, new.ips):
            return
        for pod in (old, new):
            for service in labels.selecting(self.services, pod.metadata) if pod and pod.ips else ():
                self.queue.add(service)

    async def _sync(self, key: Key) -> None:
        service = await fetch(self.services.collection, key)
        summary = self.services.objects.get(key)
        if service is None:
            await self.withdraw(key)
        elif summary and summary.spec.selector and service["spec"].get("type") != "ExternalName":
            pods = labels.selected(self._pods.index(labels.by_label), summary)
            self.queue.pace(key, len(pods))
            await self.publish(service, sorted(pods, key=lambda pod: pod.ips))
