"""Service. Its addresses and node ports are handed out by admission."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import CoreKind
from kubejam_apiserver.resources.kinds.containers import PROTOCOLS, check_label, check_port
from kubejam_apiserver.resources.kinds.metadata import check_syntax, validate_labels
from kubejam_wire.kube.objects import Object, dig

WITH_NODE_PORTS = ("NodePort", "LoadBalancer")

_ADDRESS_FIELDS = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")
_FOR_LOAD_BALANCERS = {
    "loadBalancerClass": "loadBalancerClass",
    "loadBalancerSourceRanges": "LoadBalancerSourceRanges",
}
_CHOICES = {
    "type": ("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"),
    "sessionAffinity": ("ClientIP", "None"),
    "externalTrafficPolicy": ("Cluster", "Local"),
    "internalTrafficPolicy": ("Cluster", "Local"),
    "ipFamilyPolicy": ("PreferDualStack", "RequireDualStack", "SingleStack"),
}


class Service(CoreKind):
    fields = {"spec.clusterIP": "", "spec.type": ""}
    created_by_update = True
    returns_deleted = True
    name_rule = staticmethod(names.dns_1035_label)

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        kind = spec.setdefault("type", "ClusterIP")
        if spec.setdefault("sessionAffinity", "None") == "ClientIP":
            config = spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {})
            config.setdefault("timeoutSeconds", 10800)
        else:
            spec.pop("sessionAffinityConfig", None)
        for port in spec.get("ports", ()):
            port["targetPort"] = port["targetPort"] or port["port"]
        if _reachable_from_outside(spec):
            spec.setdefault("externalTrafficPolicy", "Cluster")
        if kind != "ExternalName":
            spec.setdefault("internalTrafficPolicy", "Cluster")
        if kind == "LoadBalancer":
            spec.setdefault("allocateLoadBalancerNodePorts", True)
            for ingress in obj["status"]["loadBalancer"].get("ingress", ()):
                if "ip" in ingress:
                    ingress.setdefault("ipMode", "VIP")

    def prepare_create(self, obj: Object) -> None:
        if obj["spec"]["type"] == "ExternalName":
            obj["spec"].pop("internalTrafficPolicy", None)

    def prepare_update(self, obj: Object, old: Object) -> None:
        """What was handed out stays while the type needs it, and goes with a change of type."""
        spec, was = obj["spec"], old["spec"]

        def drop_if_unchanged(*fields: str) -> None:
            for field in fields:
                if spec.get(field) == was.get(field):
                    spec.pop(field, None)

        if spec["type"] == "ExternalName":
            drop_if_unchanged(*_ADDRESS_FIELDS)
            spec.pop("internalTrafficPolicy", None)
        else:
            for field in was.keys() & _ADDRESS_FIELDS:
                spec.setdefault(field, was[field])
        if not _reachable_from_outside(spec):
            drop_if_unchanged("externalTrafficPolicy")
        if spec["type"] != "LoadBalancer":
            drop_if_unchanged("allocateLoadBalancerNodePorts", "loadBalancerClass")
            obj["status"] = old["status"] | {"loadBalancer": {}}
        if not needs_health_check_port(spec):
            drop_if_unchanged("healthCheckNodePort")
        elif "healthCheckNodePort" in was:
            spec.setdefault("healthCheckNodePort", was["healthCheckNodePort"])
        _carry_node_ports(spec, was)

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        spec = obj["spec"]
        address, kind = spec.get("clusterIP"), spec["type"]
        if "ports" not in spec and address != "None" and kind != "ExternalName":
            yield causes.required("spec.ports")
        if kind == "ExternalName":
            yield from _validate_external_name(spec)
        elif address == "None" and kind in WITH_NODE_PORTS:
            problem = f"may not be set to 'None' for {kind} services"
            yield causes.invalid("spec.clusterIPs[0]", address, problem)
        yield from _validate_ports(spec)
        yield from validate_labels("spec.selector", spec.get("selector"))
        for field, choices in _CHOICES.items():
            yield from causes.check_choice(f"spec.{field}", spec.get(field), choices)
        for index, external in enumerate(spec.get("externalIPs", ())):
            yield from check_syntax(f"spec.externalIPs[{index}]", external, names.ip_address)
        if "externalTrafficPolicy" in spec and not _reachable_from_outside(spec):
            problem = "may only be set for externally-accessible services"
            yield causes.invalid("spec.externalTrafficPolicy", spec["externalTrafficPolicy"], problem)
        for field, blamed in _FOR_LOAD_BALANCERS.items():
            if field in spec and kind != "LoadBalancer":
                yield causes.forbidden(f"spec.{blamed}", "may only be used when `type` is 'LoadBalancer'")
        seconds = dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds")
        if seconds is not None and not 0 < seconds <= 86400:
            field = "spec.sessionAffinityConfig.clientIP.timeoutSeconds"
            yield causes.invalid(field, seconds, "must be between 1 and 86400")

    def validate_status(self, obj: Object, old: Object) -> Causes:
        if obj["status"]["loadBalancer"] and obj["spec"]["type"] != "LoadBalancer":
            yield causes.forbidden(
                "status.loadBalancer.ingress", "may only be used when `spec.type` is 'LoadBalancer'"
            )

    def validate_update(self, obj: Object, old: Object) -> Causes:
        address, was = obj["spec"].get("clusterIP"), old["spec"].get("clusterIP")
        if address and was and address != was:
            yield causes.invalid("spec.clusterIPs[0]", [address], "may not change once set")


def needs_health_check_port(spec: Object) -> bool:
    return (spec["type"], spec.get("externalTrafficPolicy")) == ("LoadBalancer", "Local")


def _reachable_from_outside(spec: Object) -> bool:
    return spec["type"] in WITH_NODE_PORTS or (spec["type"] == "ClusterIP" and "externalIPs" in spec)


def _carry_node_ports(spec: Object, was: Object) -> None:
    ports = spec.get("ports", ())
    held = {port.get("name"): port["nodePort"] for port in was.get("ports", ()) if "nodePort" in port}
    asked = {port["nodePort"] for port in ports if "nodePort" in port}
    for port in ports:
        if spec["type"] not in WITH_NODE_PORTS:
            if asked <= set(held.values()):
                port.pop("nodePort", None)
        elif port.get("name") in held and held[port.get("name")] not in asked:
            port.setdefault("nodePort", held[port.get("name")])


def _validate_external_name(spec: Object) -> Causes:
    if "clusterIP" in spec:
        yield causes.forbidden("spec.clusterIPs", "may not be set for ExternalName services")
    if name := spec.get("externalName", "").removesuffix("."):
        yield from check_syntax("spec.externalName", name, names.dns_subdomain)
    else:
        yield causes.required("spec.externalName")


def _validate_ports(spec: Object) -> Causes:
    ports, seen = spec.get("ports", ()), set[object]()
    for index, port in enumerate(ports):
        path, name = f"spec.ports[{index}]", port.get("name")
        if name or len(ports) > 1:
            yield from check_label(f"{path}.name", name)
        if name and name in seen:
            yield causes.duplicate(f"{path}.name", name)
        yield from check_port(f"{path}.port", port["port"])
        yield from causes.check_choice(f"{path}.protocol", port["protocol"], PROTOCOLS)
        yield from check_port(f"{path}.targetPort", port["targetPort"])
        if "nodePort" in port and spec["type"] == "ClusterIP":
            yield causes.forbidden(f"{path}.nodePort", "may not be used when `type` is 'ClusterIP'")
        if (port["port"], port["protocol"]) in seen:
            yield causes.duplicate(path, {"protocol": port["protocol"], "port": port["port"]})
        seen |= {name, (port["port"], port["protocol"])}
