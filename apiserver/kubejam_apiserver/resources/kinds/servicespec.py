"""Checks the spec and the status of a Service."""

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import (
    CIDR,
    IP,
    NOT_AN_ADDRESS,
    check_routable,
    is_dual_stack,
)
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    PORT_NUMBER,
    PROTOCOL,
    QUALIFIED_NAME,
    between,
    by_value,
    check_port,
    each,
    fields,
    first_of,
    forbidden,
    invalid,
    one_of,
    or_else,
    reported_as,
    required,
    unique,
)
from kubejam_apiserver.resources.kinds.metadata import LABELS
from kubejam_wire.kube.objects import Object, dig

WITH_NODE_PORTS = ("NodePort", "LoadBalancer")

_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_ONLY_FOR_BALANCERS = "may only be used when `type` is 'LoadBalancer'"
_TRAFFIC_POLICY = one_of("Cluster", "Local")
_FAMILIES = fields(
    ipFamilies=(each(one_of("IPv4", "IPv6")), unique()),
    ipFamilyPolicy=one_of("PreferDualStack", "RequireDualStack", "SingleStack"),
)


def needs_health_check_port(spec: Object) -> bool:
    return (spec["type"], spec.get("externalTrafficPolicy")) == ("LoadBalancer", "Local")


def is_external(spec: Object) -> bool:
    """Return whether the Service can be reached from outside the cluster."""
    return spec["type"] in WITH_NODE_PORTS or (spec["type"] == "ClusterIP" and "externalIPs" in spec)


def check_cluster_ips(spec: Object) -> Causes:
    """Check that `clusterIP`, `clusterIPs` and `ipFamilies` are well formed and agree."""
    path = "spec.clusterIPs"
    addresses = spec.get("clusterIPs", [])
    if "clusterIP" not in spec:
        if addresses:
            yield causes.invalid(path, addresses, "must be empty when `clusterIP` is not specified")
    elif not addresses:
        yield causes.required(path)
    elif addresses[0] != spec["clusterIP"]:
        yield causes.invalid(path, addresses, "first value must match `clusterIP`")
    yield from _FAMILIES("spec", spec)
    if len(addresses) > 2:
        yield causes.invalid(path, addresses, "may only hold up to 2 values")
    headless = addresses[:1] == ["None"]
    malformed = [cause for cause in each(IP)(path, addresses) if not headless or cause.field != f"{path}[0]"]
    if headless and len(addresses) > 1:
        yield causes.invalid(path, addresses, "'None' must be the first and only value")
    if malformed or headless:
        yield from malformed
    elif len(addresses) > 1 and not is_dual_stack(addresses):
        yield causes.invalid(path, addresses, "may specify no more than one IP for each IP family")
    else:
        for index, (address, family) in enumerate(zip(addresses, spec.get("ipFamilies", ()), strict=False)):
            if family == ("IPv4" if ":" in address else "IPv6"):
                problem = f"expected an {family} value as indicated by `ipFamilies[{index}]`"
                yield causes.invalid(f"{path}[{index}]", address, problem)


def _check_ports(path: str, spec: Object) -> Causes:
    ports = spec.get("ports", ())
    seen = set[object]()
    if not ports and spec.get("clusterIP") != "None" and spec["type"] != "ExternalName":
        yield causes.required(f"{path}.ports")
    for index, port in enumerate(ports):
        at = f"{path}.ports[{index}]"
        name = port.get("name")
        protocol = port["protocol"]
        if len(ports) > 1 and not name:
            yield causes.required(f"{at}.name")
        elif name and name in seen:
            yield causes.duplicate(f"{at}.name", name)
        yield from _PORT(at, port)
        if node_port := port.get("nodePort"):
            if spec["type"] == "ClusterIP":
                yield causes.forbidden(f"{at}.nodePort", "may not be used when `type` is 'ClusterIP'")
            if ("node", node_port, protocol) in seen:
                yield causes.duplicate(f"{at}.nodePort", node_port)
        if (port["port"], protocol) in seen:
            yield causes.duplicate(at, {"protocol": protocol, "port": port["port"]})
        seen |= {name, (port["port"], protocol), ("node", node_port, protocol)}


def _check_outside_access(path: str, spec: Object) -> Causes:
    if spec.get("clusterIP") == "None" and spec["type"] in WITH_NODE_PORTS:
        problem = f"may not be set to 'None' for {spec['type']} services"
        yield causes.invalid(f"{path}.clusterIPs[0]", "None", problem)
    if policy := spec.get("externalTrafficPolicy"):
        check = (
            _TRAFFIC_POLICY
            if is_external(spec)
            else invalid("may only be set for externally-accessible services")
        )
        yield from check(f"{path}.externalTrafficPolicy", policy)
    if "healthCheckNodePort" in spec and not needs_health_check_port(spec):
        problem = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'"
        yield causes.invalid(f"{path}.healthCheckNodePort", spec["healthCheckNodePort"], problem)


def _check_source_range(path: str, block: str) -> Causes:
    yield from CIDR(path, block.strip())


_PORT = fields(
    name=DNS_LABEL, port=PORT_NUMBER, protocol=PROTOCOL, targetPort=check_port, appProtocol=QUALIFIED_NAME
)
_NOT_FOR_ALIASES = forbidden("may not be set for ExternalName services")
_ALIAS = fields(
    **dict.fromkeys(("clusterIPs", "ipFamilies", "ipFamilyPolicy"), _NOT_FOR_ALIASES),
    externalName=or_else("", lambda path, name: required(DNS_SUBDOMAIN)(path, name.removesuffix("."))),
)
_NOT_BALANCED = fields(
    loadBalancerSourceRanges=reported_as("LoadBalancerSourceRanges", forbidden(_ONLY_FOR_BALANCERS)),
    allocateLoadBalancerNodePorts=forbidden(_ONLY_FOR_BALANCERS),
    loadBalancerClass=forbidden(_ONLY_FOR_BALANCERS),
)
_SPEC = fields(
    _check_ports,
    _check_outside_access,
    by_value("type", {"ExternalName": _ALIAS}),
    by_value("type", {"LoadBalancer": fields(loadBalancerClass=QUALIFIED_NAME)}, _NOT_BALANCED),
    selector=LABELS,
    sessionAffinity=one_of("ClientIP", "None"),
    sessionAffinityConfig=fields(
        clientIP=fields(timeoutSeconds=between(1, 86400, "must be greater than 0 and less than 86400"))
    ),
    externalIPs=each(first_of(IP, check_routable)),
    type=one_of("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"),
    loadBalancerSourceRanges=reported_as("LoadBalancerSourceRanges", each(_check_source_range)),
    internalTrafficPolicy=_TRAFFIC_POLICY,
    trafficDistribution=one_of("PreferClose", "PreferSameZone", "PreferSameNode"),
)


def check_service(path: str, service: Object) -> Causes:
    spec = service["spec"]
    yield from _SPEC("spec", spec)
    ranges = dig(service, "metadata", "annotations", _SOURCE_RANGES)
    if ranges is not None and "loadBalancerSourceRanges" not in spec:
        at = f"metadata.annotations[{_SOURCE_RANGES}]"
        if spec["type"] != "LoadBalancer":
            yield causes.forbidden(at, _ONLY_FOR_BALANCERS)
        for block in ranges.split(",") if ranges.strip() else ():
            yield from _check_source_range(at, block)


STATUS = fields(
    loadBalancer=fields(
        ingress=each(
            fields(ip=IP, hostname=(DNS_SUBDOMAIN, NOT_AN_ADDRESS)),
            by_value(
                "ip",
                {None: fields(ipMode=forbidden("may not be specified when `ip` is not set"))},
                fields(ipMode=one_of("Proxy", "VIP")),
            ),
        )
    )
)
