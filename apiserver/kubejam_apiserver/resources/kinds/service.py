"""Service. Its cluster IP and node ports are handed out by `admission.services`."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import cidr_warnings, ip_warnings
from kubejam_apiserver.resources.kinds import servicespec
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.servicespec import (
    WITH_NODE_PORTS,
    is_external,
    needs_health_check_port,
)
from kubejam_wire.kube.objects import Object


class Service(BuiltinKind):
    fields = {"spec.clusterIP": "", "spec.type": ""}
    created_by_update = True
    returns_deleted = True
    name_rule = staticmethod(names.dns_1035_label)
    checks = staticmethod(servicespec.check_service)
    status_checks = staticmethod(servicespec.STATUS)

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        kind = spec.setdefault("type", "ClusterIP")
        if (affinity := spec.setdefault("sessionAffinity", "None")) == "ClientIP":
            config = spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {})
            config.setdefault("timeoutSeconds", 10800)
        elif affinity == "None":
            spec.pop("sessionAffinityConfig", None)
        for port in spec.get("ports", ()):
            port["targetPort"] = port["targetPort"] or port["port"]
        if is_external(spec):
            spec.setdefault("externalTrafficPolicy", "Cluster")
        if kind != "ExternalName":
            spec.setdefault("internalTrafficPolicy", "Cluster")
        if kind == "LoadBalancer":
            spec.setdefault("allocateLoadBalancerNodePorts", True)
            for ingress in obj["status"]["loadBalancer"].get("ingress", ()):
                if "ip" in ingress:
                    ingress.setdefault("ipMode", "VIP")

    def prepare_create(self, obj: Object) -> None:
        spec = obj["spec"]
        if "clusterIP" in spec:
            spec.setdefault("clusterIPs", [spec["clusterIP"]])
        if spec["type"] == "ExternalName":
            spec.pop("internalTrafficPolicy", None)

    def prepare_update(self, obj: Object, old: Object) -> None:
        spec = obj["spec"]
        was = old["spec"]
        _keep_allocated(spec, was)
        _drop_unneeded(spec, was)
        if spec["type"] != "LoadBalancer":
            obj["status"] = old["status"] | {"loadBalancer": {}}

    def validate_status(self, obj: Object, old: Object) -> Causes:
        if obj["status"]["loadBalancer"] and obj["spec"]["type"] != "LoadBalancer":
            problem = "may only be used when `spec.type` is 'LoadBalancer'"
            yield causes.forbidden("status.loadBalancer.ingress", problem)
        else:
            yield from super().validate_status(obj, old)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        spec = obj["spec"]
        was = old["spec"]
        types = {spec["type"], was["type"]}
        addresses = (spec.get("clusterIP"), was.get("clusterIP"))
        fixed = ("clusterIPs",) if "None" in addresses else ("clusterIPs", "ipFamilies")
        for field in fixed if "ExternalName" not in types else ():
            if field in was and spec.get(field, [])[:1] != was[field][:1]:
                yield causes.invalid(f"spec.{field}[0]", spec.get(field), "may not change once set")
        if types == {"LoadBalancer"} and spec.get("loadBalancerClass") != was.get("loadBalancerClass"):
            yield causes.invalid(
                "spec.loadBalancerClass", spec.get("loadBalancerClass"), "may not change once set"
            )
        checked = needs_health_check_port(spec) and needs_health_check_port(was)
        if checked and spec.get("healthCheckNodePort") != was.get("healthCheckNodePort"):
            yield causes.forbidden("spec.healthCheckNodePort", "field is immutable")

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        spec = obj["spec"]
        if "service.kubernetes.io/topology-aware-hints" in obj["metadata"].get("annotations", ()):
            advice = "please use service.kubernetes.io/topology-mode instead"
            yield f"annotation service.kubernetes.io/topology-aware-hints is deprecated, {advice}"
        if spec.get("clusterIP") == "None":
            for field in spec.keys() & {"loadBalancerIP", "externalIPs"}:
                yield f"spec.{field} is ignored for headless services"
            if spec["sessionAffinity"] != "None":
                yield "spec.SessionAffinity is ignored for headless services"
        for index, address in enumerate(spec.get("externalIPs", ())):
            yield from ip_warnings(f"spec.externalIPs[{index}]", address)
        yield from ip_warnings("spec.loadBalancerIP", spec.get("loadBalancerIP", ""))
        for index, block in enumerate(spec.get("loadBalancerSourceRanges", ())):
            yield from cidr_warnings(f"spec.loadBalancerSourceRanges[{index}]", block)
        if spec["type"] == "ExternalName" and "externalIPs" in spec:
            yield 'spec.externalIPs is ignored when spec.type is "ExternalName"'
        if spec["type"] != "ExternalName" and "externalName" in spec:
            yield 'spec.externalName is ignored when spec.type is not "ExternalName"'


def _keep_allocated(spec: Object, was: Object) -> None:
    """Carry over the address and the ports that the server handed out, if the update leaves them out."""
    if "ExternalName" not in (spec["type"], was["type"]):
        for field in was.keys() & {"clusterIP", "clusterIPs", "ipFamilyPolicy"}:
            spec.setdefault(field, was[field])
    families = was.get("ipFamilies", [])
    if len(families) > 1 and (spec.get("ipFamilyPolicy"), spec.get("ipFamilies")) == (
        "SingleStack",
        families,
    ):
        spec["ipFamilies"] = families[:1]
    if spec.get("clusterIP") == was.get("clusterIP"):
        if "clusterIPs" in was:
            spec.setdefault("clusterIPs", was["clusterIPs"])
    elif spec.get("clusterIPs") == was.get("clusterIPs"):  # The client knows only the older field.
        spec.pop("clusterIPs", None)
        if "clusterIP" in spec:
            spec["clusterIPs"] = [spec["clusterIP"]]
    if spec["type"] in WITH_NODE_PORTS and spec.get("allocateLoadBalancerNodePorts", True):
        held = {port.get("name"): port.get("nodePort") for port in was.get("ports", ())}
        asked = _node_ports(spec)
        for port in spec.get("ports", ()):
            if (number := held.get(port.get("name"))) and number not in asked:
                port.setdefault("nodePort", number)
    if needs_health_check_port(spec) and "healthCheckNodePort" in was:
        spec.setdefault("healthCheckNodePort", was["healthCheckNodePort"])


def _drop_unneeded(spec: Object, was: Object) -> None:
    """Drop the fields that only the old type needed, unless the update changes them."""
    lost: list[str] = []
    if spec["type"] == "ExternalName":
        lost += ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")
        spec.pop("internalTrafficPolicy", None)
    if not is_external(spec):
        lost.append("externalTrafficPolicy")
    if spec["type"] != "LoadBalancer":
        lost += ("allocateLoadBalancerNodePorts", "loadBalancerClass")
    if not needs_health_check_port(spec):
        lost.append("healthCheckNodePort")
    for field in lost:
        if spec.get(field) == was.get(field):
            spec.pop(field, None)
    if spec["type"] not in WITH_NODE_PORTS and _node_ports(spec) <= _node_ports(was):
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)


def _node_ports(spec: Object) -> set[int]:
    return {port["nodePort"] for port in spec.get("ports", ()) if "nodePort" in port}


KINDS = {"services": Service()}
