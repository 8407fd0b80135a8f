"""NetworkPolicy, ServiceCIDR and IPAddress."""

from collections.abc import Iterator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import (
    CIDR,
    NOT_A_CIDR,
    canonical_ip,
    cidr_warnings,
    is_dual_stack,
    parse_cidr,
)
from kubejam_apiserver.resources.checks import (
    DNS_SUBDOMAIN,
    PATH_SEGMENT,
    PORT_NUMBER,
    all_of,
    check_port,
    each,
    fields,
    first_of,
    forbidden,
    missing,
    must,
    one_of,
    present,
    required,
    when,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR, USER_METADATA
from kubejam_wire.kube.objects import Object

_PEER_LISTS = {"ingress": "from", "egress": "to"}


def _check_port_range(path: str, port: Object) -> Causes:
    if "endPort" not in port:
        return
    at = f"{path}.endPort"
    start = port.get("port")
    end = port["endPort"]
    if start is None:
        yield causes.invalid(at, end, "may not be specified when `port` is not specified")
    elif isinstance(start, str):
        yield causes.invalid(at, end, "may not be specified when `port` is non-numeric")
    else:
        if end < start:
            yield causes.invalid(at, start, "must be greater than or equal to `port`")
        yield from PORT_NUMBER(at, end)


def _check_ip_block(path: str, block: Object) -> Causes:
    yield from required(CIDR)(f"{path}.cidr", block["cidr"])
    if (whole := parse_cidr(block["cidr"])) is None:
        return
    for index, text in enumerate(block.get("except", ())):
        if (part := parse_cidr(text)) is None:
            yield causes.invalid(f"{path}.except[{index}]", text, NOT_A_CIDR)
        elif part.ip not in whole.network or part.network.prefixlen <= whole.network.prefixlen:
            yield causes.invalid(f"{path}.except[{index}]", text, "must be a strict subset of `cidr`")


_PEERS = each(
    fields(podSelector=LABEL_SELECTOR, namespaceSelector=LABEL_SELECTOR, ipBlock=_check_ip_block),
    when(lambda peer: not peer, missing("must specify a peer")),
    when(
        lambda peer: "ipBlock" in peer and len(peer) > 1,
        forbidden("may not specify both ipBlock and another peer"),
    ),
)
_PORTS = each(fields(_check_port_range, protocol=one_of("TCP", "UDP", "SCTP"), port=check_port))
_POLICY_SPEC = fields(
    podSelector=LABEL_SELECTOR,
    **{direction: each(fields(ports=_PORTS, **{peers: _PEERS})) for direction, peers in _PEER_LISTS.items()},
    policyTypes=first_of(
        must(lambda types: len(types) <= 2, "may not specify more than two policyTypes"),
        each(one_of("Ingress", "Egress")),
    ),
)


class NetworkPolicy(BuiltinKind):
    has_generation = True
    checks = staticmethod(fields(spec=_POLICY_SPEC))

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        for direction, peers in _PEER_LISTS.items():
            for index, rule in enumerate(obj["spec"].get(direction, ())):
                for position, peer in enumerate(rule.get(peers, ())):
                    if "ipBlock" in peer:
                        at = f"spec.{direction}[{index}].{peers}[{position}].ipBlock.cidr"
                        yield from cidr_warnings(at, peer["ipBlock"]["cidr"])


def _check_network(path: str, text: str) -> Causes:
    if (block := parse_cidr(text)) is None:
        yield causes.invalid(path, text, NOT_A_CIDR)
    elif str(block.network) != text:
        yield causes.invalid(path, text, f'must be in canonical form ("{block.network}")')


_CIDRS = first_of(
    must(lambda blocks: len(blocks) <= 2, "may only hold up to 2 values"),
    all_of(
        each(_check_network),
        must(
            lambda blocks: len(blocks) == 1 or is_dual_stack(blocks) or not all(map(parse_cidr, blocks)),
            "may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64",
        ),
    ),
)


class ServiceCIDR(BuiltinKind):
    keeps_status_on_create = True
    metadata_fixed_in_status = USER_METADATA
    unowned = {"": ()}

    def validate_create(self, obj: Object) -> Causes:
        yield from required(_CIDRS, detail="at least one CIDR required")(
            "spec.cidrs", obj["spec"].get("cidrs")
        )

    def validate_update(self, obj: Object, old: Object) -> Causes:
        """The only change allowed is a second block, of the other IP family."""
        blocks = obj["spec"].get("cidrs", [])
        before = old["spec"].get("cidrs", [])
        if len(blocks) != len(before) and (len(before), len(blocks)) != (1, 2):
            yield from causes.check_unchanged("spec.cidrs", blocks, before)
            return
        for index, (block, was) in enumerate(zip(blocks, before, strict=False)):
            yield from causes.check_unchanged(f"spec.cidrs[{index}]", block, was)
        if len(blocks) > len(before):
            yield from _CIDRS("spec.cidrs", [*before, blocks[1]])


_PARENT = fields(
    group=DNS_SUBDOMAIN, resource=required(PATH_SEGMENT), name=required(PATH_SEGMENT), namespace=PATH_SEGMENT
)

KINDS = {
    "ipaddresses": BuiltinKind(
        name_rule=canonical_ip,
        checks=fields(spec=fields(parentRef=present(_PARENT))),
        immutable=("spec.parentRef",),
    ),
    "networkpolicies": NetworkPolicy(),
    "servicecidrs": ServiceCIDR(),
}
