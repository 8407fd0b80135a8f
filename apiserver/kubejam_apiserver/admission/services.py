"""Hands out cluster IPs and node ports. What is in use follows from the stored Services."""

import ipaddress
from collections.abc import Hashable, Iterator
from itertools import chain, count, cycle, islice
from typing import TypeVar

from kubejam_apiserver import causes, names, status
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.kinds.service import WITH_NODE_PORTS, needs_health_check_port
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

T = TypeVar("T", str, int)

NETWORK = ipaddress.IPv4Network("10.96.0.0/16")

# The low end of each range is left for users who ask for a number of their own.
_ADDRESS_OFFSETS = range(257, NETWORK.num_addresses - 1)
_NODE_PORTS = range(30000, 32768)
_FREE_NODE_PORTS = _NODE_PORTS[86:]


class ServiceAllocation(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")
    RESOURCES = ("services",)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._following = False
        self._holdings: dict[tuple[str, str], set[Hashable]] = {}
        self._used: set[Hashable] = set()
        self._next_address = (str(NETWORK[n]) for _ in count() for n in _ADDRESS_OFFSETS)
        self._next_port = cycle(_FREE_NODE_PORTS)

    async def allocate(self, attributes: Attributes) -> None:
        if attributes.subresource:
            return
        services = await self._registry.collection(attributes.resource)
        if not self._following:
            self._following = True
            services.storage.follow(self._on_service)
        spec = attributes.obj["spec"]
        old = attributes.old
        if spec["type"] != "ExternalName":
            own = _holdings(old["spec"]) if old else set()
            fresh_address = old is None or "clusterIP" not in old["spec"]
            problems = chain(
                self._assign_address(spec) if fresh_address else (), self._assign_ports(spec, own)
            )
            status.refuse_invalid("", "Service", attributes.name, problems)

    def _on_service(self, event_type: str, record: Record) -> None:
        key = record.namespace, record.name
        self._used -= self._holdings.pop(key, set())
        if event_type != "DELETED":
            self._holdings[key] = _holdings(record.decode()["spec"])
            self._used |= self._holdings[key]

    def _assign_address(self, spec: Object) -> Causes:
        address = spec.get("clusterIP") or self._free(self._next_address, len(_ADDRESS_OFFSETS))
        spec["clusterIP"], spec["clusterIPs"] = address, [address]
        unrestricted = address == "None" and "selector" not in spec
        policy = spec.setdefault("ipFamilyPolicy", "RequireDualStack" if unrestricted else "SingleStack")
        both = unrestricted and policy != "SingleStack"
        spec.setdefault("ipFamilies", ["IPv4", "IPv6"] if both else ["IPv4"])
        if not unrestricted and policy == "RequireDualStack":
            yield causes.invalid(
                "spec.ipFamilyPolicy", policy, "this cluster is not configured for dual-stack"
            )
        for index, family in enumerate(() if unrestricted else spec["ipFamilies"]):
            if family != "IPv4":
                yield causes.invalid(f"spec.ipFamilies[{index}]", family, "not configured on this cluster")
        if address == "None":
            return
        if problems := names.ip_address(address):
            yield causes.invalid("spec.clusterIPs[0]", address, problems[0])
        elif ipaddress.ip_address(address) not in NETWORK:
            problem = f"failed to allocate IP {address}: the range of valid IPs is {NETWORK}"
            yield causes.invalid("spec.clusterIPs", [address], problem)
        elif address in self._used:
            problem = f"failed to allocate IP {address}: provided IP is already allocated"
            yield causes.invalid("spec.clusterIPs", [address], problem)

    def _assign_ports(self, spec: Object, own: set[Hashable]) -> Causes:
        if needs_health_check_port(spec) and "healthCheckNodePort" not in spec:
            spec["healthCheckNodePort"] = self._free(self._next_port, len(_FREE_NODE_PORTS))
        for index, port in enumerate(spec.get("ports", ()) if spec["type"] in WITH_NODE_PORTS else ()):
            field, number = f"spec.ports[{index}].nodePort", port.get("nodePort")
            if number is None:
                if spec.get("allocateLoadBalancerNodePorts", True):
                    port["nodePort"] = self._free(self._next_port, len(_FREE_NODE_PORTS))
            elif number not in _NODE_PORTS:
                problem = "provided port is not in the valid range. The range of valid ports is "
                yield causes.invalid(field, number, f"{problem}{_NODE_PORTS[0]}-{_NODE_PORTS[-1]}")
            elif number in self._used and number not in own:
                yield causes.invalid(field, number, "provided port is already allocated")

    def _free(self, candidates: Iterator[T], how_many: int) -> T:
        for candidate in islice(candidates, how_many):
            if candidate not in self._used:
                return candidate
        raise status.StatusError(500, "InternalError", "failed to allocate: range is full")


def _holdings(spec: Object) -> set[Hashable]:
    held = {spec.get("clusterIP"), *(port.get("nodePort") for port in spec.get("ports", ()))}
    return (held | {spec.get("healthCheckNodePort")}) - {None, "None"}
