"""Endpoints and EndpointSlice."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import IP, check_routable, ip_warnings, parse_ip
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    LABEL_VALUE,
    PORT_NUMBER,
    PROTOCOL,
    QUALIFIED_NAME,
    Check,
    all_of,
    by_value,
    each,
    fields,
    first_of,
    max_items,
    one_of,
    required,
    unique,
    unless_empty,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, without
from kubejam_wire.kube.objects import Object


def _check_subset(path: str, subset: Object) -> Causes:
    if "addresses" not in subset and "notReadyAddresses" not in subset:
        yield causes.required(path, "must specify `addresses` or `notReadyAddresses`")
    if len(subset.get("ports", ())) > 1:
        yield from each(fields(name=required()))(f"{path}.ports", subset["ports"])


_ADDRESSES = each(fields(ip=(IP, check_routable), hostname=DNS_LABEL, nodeName=DNS_SUBDOMAIN))
_SUBSET = fields(
    _check_subset,
    addresses=_ADDRESSES,
    notReadyAddresses=_ADDRESSES,
    ports=each(fields(name=DNS_LABEL, port=PORT_NUMBER, protocol=PROTOCOL, appProtocol=QUALIFIED_NAME)),
)


def _check_domain(path: str, name: str) -> Causes:
    name = name.removesuffix(".")
    if not name:
        yield causes.required(path)
    elif problems := names.dns_subdomain(name):
        yield causes.invalid(path, name, ",".join(problems))
    elif "." not in name:
        yield causes.invalid(path, name, "should be a domain with at least two segments separated by dots")
    else:
        yield from each(DNS_LABEL, indexed=False)(path, name.split("."))


def _addresses_of(version: int) -> Check:
    def run(path: str, addresses: list[str]) -> Causes:
        for index, text in enumerate(addresses):
            if (address := parse_ip(text)) and address.version != version:
                yield causes.invalid(path, text, f"must be an IPv{version} address")
            else:
                yield from first_of(IP, check_routable)(f"{path}[{index}]", text)

    return run


_ADDRESSES_BY_TYPE = {"FQDN": each(_check_domain), "IPv4": _addresses_of(4), "IPv6": _addresses_of(6)}
_ENDPOINT = fields(
    addresses=required(max_items(100), detail="must contain at least 1 address"),
    nodeName=DNS_SUBDOMAIN,
    hostname=DNS_LABEL,
    hints=fields(
        forZones=first_of(max_items(8), all_of(unique("name"), each(fields(name=LABEL_VALUE)))),
        forNodes=first_of(max_items(8), all_of(unique("name"), each(fields(name=DNS_SUBDOMAIN)))),
    ),
)
_SLICE = fields(
    by_value(
        "addressType",
        {kind: fields(endpoints=each(fields(addresses=check))) for kind, check in _ADDRESSES_BY_TYPE.items()},
    ),
    addressType=required(one_of(*_ADDRESSES_BY_TYPE)),
    endpoints=first_of(max_items(1000), each(_ENDPOINT)),
    ports=(
        each(fields(name=unless_empty(DNS_LABEL), protocol=PROTOCOL, appProtocol=QUALIFIED_NAME)),
        unique("name"),
    ),
)


class EndpointSlice(BuiltinKind):
    has_generation = True
    checks = staticmethod(_SLICE)
    immutable = ("addressType",)
    disabled = ("endpoints.deprecatedTopology",)

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        unchanged = ("endpoints",) if obj["endpoints"] == old["endpoints"] else ()
        return super().validate_change(without(obj, *unchanged), old, subresource)

    def starts_generation(self, obj: Object, old: Object) -> bool:
        return super().starts_generation(obj, old) or obj["metadata"].get("labels") != old["metadata"].get(
            "labels"
        )

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if obj["addressType"] == "FQDN" and old is None:
            yield "spec.addressType: FQDN endpoints are deprecated"
        for index, endpoint in enumerate(obj["endpoints"] or ()):
            for position, address in enumerate(endpoint["addresses"] or ()):
                yield from ip_warnings(f"endpoints[{index}].addresses[{position}]", address)


KINDS = {
    "endpoints": BuiltinKind(created_by_update=True, checks=fields(subsets=each(_SUBSET))),
    "endpointslices": EndpointSlice(),
}
