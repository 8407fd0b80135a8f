"""Hands out cluster IPs and node ports. It learns which are in use by watching the stored Services."""

import ipaddress
from collections.abc import Hashable, Iterator
from itertools import count, cycle, islice
from typing import TypeVar

from kubejam_apiserver import causes, status
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.addresses import parse_ip
from kubejam_apiserver.resources.kinds.servicespec import (
    WITH_NODE_PORTS,
    check_cluster_ips,
    needs_health_check_port,
)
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
        was = old["spec"] if old else {}
        if spec["type"] == "ExternalName" or spec == was:
            return
        for step in (_choose_families(spec), self._assign_address(spec, was), self._assign_ports(spec, was)):
            status.refuse_invalid("", "Service", attributes.name, step)

    def _on_service(self, event_type: str, record: Record) -> None:
        key = record.namespace, record.name
        self._used -= self._holdings.pop(key, set())
        if event_type != "DELETED":
            self._holdings[key] = _holdings(record.decode()["spec"])
            self._used |= self._holdings[key]

    def _assign_address(self, spec: Object, was: Object) -> Causes:
        address = spec.get("clusterIP")
        if address is None:
            spec["clusterIP"] = self._free(self._next_address, len(_ADDRESS_OFFSETS))
            spec["clusterIPs"] = [spec["clusterIP"]]
        elif address != "None" and "clusterIP" not in was:
            failure = f"failed to allocate IP {address}"
            if (parsed := parse_ip(address)) is None or parsed not in NETWORK:
                problem = f"{failure}: the provided network does not match the current range"
                yield causes.invalid("spec.clusterIPs", [address], problem)
            elif address in self._used:
                yield causes.invalid(
                    "spec.clusterIPs", [address], f"{failure}: provided IP is already allocated"
                )

    def _assign_ports(self, spec: Object, was: Object) -> Causes:
        """Give each port a node port. Ports that differ only in protocol share one."""
        own = _holdings(was)
        ports = spec.get("ports", ()) if spec["type"] in WITH_NODE_PORTS else ()
        shared = {port["port"]: port["nodePort"] for port in reversed(ports) if "nodePort" in port}
        taken: dict[int, int] = {}
        for index, port in enumerate(ports):
            if "nodePort" not in port:
                if not spec.get("allocateLoadBalancerNodePorts", True):
                    continue
                if port["port"] not in shared or was:
                    shared[port["port"]] = self._free(self._next_port, len(_FREE_NODE_PORTS))
                port["nodePort"] = shared[port["port"]]
            number = port["nodePort"]
            repeated = taken.setdefault(number, port["port"]) != port["port"] and not was
            if (
                problem := "provided port is already allocated"
                if repeated
                else self._port_problem(number, own)
            ):
                yield causes.invalid(f"spec.ports[{index}].nodePort", number, problem)
                return
        if needs_health_check_port(spec) and "healthCheckNodePort" not in was:
            if "healthCheckNodePort" not in spec:
                spec["healthCheckNodePort"] = self._free(self._next_port, len(_FREE_NODE_PORTS))
            if problem := self._port_problem(spec["healthCheckNodePort"], own):
                yield causes.invalid("spec.healthCheckNodePort", spec["healthCheckNodePort"], problem)

    def _port_problem(self, number: int, own: set[Hashable]) -> str | None:
        if number not in _NODE_PORTS:
            valid = f"{_NODE_PORTS[0]}-{_NODE_PORTS[-1]}"
            return f"provided port is not in the valid range. The range of valid ports is {valid}"
        return "provided port is already allocated" if number in self._used and number not in own else None

    def _free(self, candidates: Iterator[T], how_many: int) -> T:
        for candidate in islice(candidates, how_many):
            if candidate not in self._used:
                return candidate
        raise status.StatusError(500, "InternalError", "failed to allocate: range is full")


def _choose_families(spec: Object) -> Causes:
    """Fill in the IP families. Only a headless Service without a selector may name another than IPv4."""
    unrestricted = spec.get("clusterIP") == "None" and "selector" not in spec
    policy = spec.setdefault("ipFamilyPolicy", "RequireDualStack" if unrestricted else "SingleStack")
    if problems := list(check_cluster_ips(spec)):
        yield from problems
        return
    families = spec.get("ipFamilies", [])
    for field, what in (("clusterIPs", "cluster IPs"), ("ipFamilies", "IP families")):
        if policy == "SingleStack" and len(spec.get(field, ())) > 1:
            problem = f"must be 'RequireDualStack' or 'PreferDualStack' when multiple {what} are specified"
            problems.append(causes.invalid("spec.ipFamilyPolicy", policy, problem))
    for index, address in enumerate(spec.get("clusterIPs", ())):
        if index >= len(families) and ":" in address:
            problem = "IPv6 is not configured on this cluster"
            problems.append(causes.invalid(f"spec.clusterIPs[{index}]", spec["clusterIPs"], problem))
    yield from problems
    spec["ipFamilies"] = families = families or ["IPv4"]
    if unrestricted and policy != "SingleStack":
        spec["ipFamilies"] = list(dict.fromkeys([*families, "IPv4", "IPv6"]))
    if unrestricted or problems:
        return
    if policy == "RequireDualStack":
        yield causes.invalid(
            "spec.ipFamilyPolicy", policy, "this cluster is not configured for dual-stack services"
        )
    if "IPv6" in families:
        yield causes.invalid(
            f"spec.ipFamilies[{families.index('IPv6')}]", "IPv6", "not configured on this cluster"
        )


def _holdings(spec: Object) -> set[Hashable]:
    held = {spec.get("clusterIP"), *(port.get("nodePort") for port in spec.get("ports", ()))}
    return (held | {spec.get("healthCheckNodePort")}) - {None, "None"}
