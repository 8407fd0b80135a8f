"""The columns of Services, their endpoints, and the other networking kinds."""

from kubejam_apiserver.resources.columns.column import (
    AGE,
    NAME,
    NONE,
    UNSET,
    Column,
    at,
    first_few,
    joined,
    labels_text,
    wide,
)
from kubejam_apiserver.selectors import format_label_selector
from kubejam_wire.kube.objects import Object, dig


def _balancer_addresses(obj: Object) -> list[str]:
    entries = dig(obj, "status", "loadBalancer", "ingress") or ()
    return sorted({entry.get("ip") or entry.get("hostname", "") for entry in entries})


def _external_address(service: Object) -> str:
    spec = service["spec"]
    if spec["type"] == "ExternalName":
        return str(spec["externalName"])
    if spec["type"] == "LoadBalancer":
        return joined([*_balancer_addresses(service), *spec.get("externalIPs", ())], "<pending>")
    return joined(spec.get("externalIPs", ()))


def _service_ports(service: Object) -> str:
    return joined(
        ":".join(str(port[key]) for key in ("port", "nodePort") if key in port) + f"/{port['protocol']}"
        for port in service["spec"].get("ports", ())
    )


def _endpoints(endpoints: Object) -> str:
    listed = []
    for subset in endpoints.get("subsets", ()):
        hosts = [address["ip"] for address in subset.get("addresses", ())]
        for port in subset.get("ports", ()):
            listed += [
                f"[{host}]:{port['port']}" if ":" in host else f"{host}:{port['port']}" for host in hosts
            ]
        if "ports" not in subset:
            listed += hosts
    return first_few(listed, "" if "subsets" in endpoints else NONE)


def _slice_ports(endpoints: Object) -> str:
    return first_few(
        [str(port.get("port", port.get("name", "*"))) for port in endpoints.get("ports") or ()], UNSET
    )


def _slice_addresses(endpoints: Object) -> str:
    return first_few(
        [address for each in endpoints["endpoints"] or () for address in each["addresses"] or ()], UNSET
    )


def _class_parameters(ingress_class: Object) -> str:
    given = ingress_class["spec"].get("parameters")
    return (
        f"{joined(filter(None, (given['kind'], given.get('apiGroup'))), separator='.')}/{given['name']}"
        if given
        else NONE
    )


def _parent(address: Object) -> str:
    parent = address["spec"].get("parentRef", {})
    resource = ".".join(filter(None, (parent.get("resource"), parent.get("group"))))
    return joined(filter(None, (resource, parent.get("namespace"), parent.get("name"))), separator="/")


NETWORK: dict[str, tuple[Column, ...]] = {
    "services": (
        NAME,
        Column("Type", at("spec.type")),
        Column("Cluster-IP", at("spec.clusterIP", NONE)),
        Column("External-IP", _external_address),
        Column("Port(s)", _service_ports),
        AGE,
        wide("Selector", lambda obj: labels_text(obj["spec"].get("selector"))),
    ),
    "ingresses.networking.k8s.io": (
        NAME,
        Column("Class", at("spec.ingressClassName", NONE)),
        Column(
            "Hosts", lambda obj: joined((r["host"] for r in obj["spec"].get("rules", ()) if "host" in r), "*")
        ),
        Column("Address", lambda obj: joined(_balancer_addresses(obj), "")),
        Column("Ports", lambda obj: "80, 443" if "tls" in obj["spec"] else "80"),
        AGE,
    ),
    "networkpolicies.networking.k8s.io": (
        NAME,
        Column("Pod-Selector", lambda obj: format_label_selector(obj["spec"]["podSelector"]) or NONE),
        AGE,
    ),
    "endpoints": (NAME, Column("Endpoints", _endpoints), AGE),
    "endpointslices.discovery.k8s.io": (
        NAME,
        Column("AddressType", at("addressType")),
        Column("Ports", _slice_ports),
        Column("Endpoints", _slice_addresses),
        AGE,
    ),
    "ingressclasses.networking.k8s.io": (
        NAME,
        Column("Controller", at("spec.controller")),
        Column("Parameters", _class_parameters),
        AGE,
    ),
    "ipaddresses.networking.k8s.io": (NAME, Column("ParentRef", _parent)),
    "servicecidrs.networking.k8s.io": (
        NAME,
        Column("CIDRs", lambda obj: joined(obj["spec"].get("cidrs", ()))),
        AGE,
    ),
}
