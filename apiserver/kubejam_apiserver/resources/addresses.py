"""Parses and checks IP addresses and CIDR blocks.

The older fields of the API accept sloppy forms, such as 010.1.1.1, and only warn of them. The newer
fields accept only the canonical form.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import Check, must

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface

NOT_AN_IP = "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"
NOT_A_CIDR = "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"

_RESERVED = {
    "may not be in the loopback range (127.0.0.0/8, ::1/128)": ("127.0.0.0/8", "::1/128"),
    "may not be in the link-local range (169.254.0.0/16, fe80::/10)": ("169.254.0.0/16", "fe80::/10"),
    "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)": ("224.0.0.0/24", "ff02::/16"),
}


def parse_ip(text: str) -> Address | None:
    """Return the address, or None if the text is not one. Leading zeros are ignored."""
    try:
        address = ipaddress.ip_address(re.sub(r"\b0+(?=\d)", "", text) if text[:1] and "." in text else text)
    except ValueError:
        return None
    return None if "%" in text else getattr(address, "ipv4_mapped", None) or address


def parse_cidr(text: str) -> Interface | None:
    """Return the address with its prefix length, or None if the text is not of that form."""
    host, _, length = text.partition("/")
    address = parse_ip(host)
    if address is None or not re.fullmatch("[0-9]{1,3}", length) or int(length) > address.max_prefixlen:
        return None
    return ipaddress.ip_interface(f"{address}/{int(length)}")


def is_dual_stack(texts: list[str]) -> bool:
    """Return whether the addresses or CIDR blocks are one of each IP family."""
    return len(texts) == 2 and (":" in texts[0]) != (":" in texts[1])


IP = must(parse_ip, NOT_AN_IP)
CIDR = must(parse_cidr, NOT_A_CIDR)
NOT_AN_ADDRESS = must(lambda name: parse_ip(name) is None, "must be a DNS name, not an IP address")


def one_of_each_family(noun: str, parse: Callable[[str], object]) -> Check:
    """Return the check that a list holds at most one IPv4 and one IPv6 address, or block of addresses."""

    def run(path: str, texts: list[str]) -> Causes:
        if len(texts) > 1:
            readable = all(map(parse, texts))
            if not readable:
                yield causes.internal(path, f"failed to check for dual stack with error:invalid {noun}")
            if not readable or not is_dual_stack(texts):
                yield causes.invalid(path, texts, f"may specify no more than one {noun} for each IP family")

    return run


def canonical_ip(text: str) -> list[str]:
    """Return what is wrong with a name that must be an IP address in its one spelling."""
    if (address := parse_ip(text)) is None:
        return [NOT_AN_IP]
    return [] if str(address) == text else [f'must be in canonical form ("{address}")']


def check_routable(path: str, text: str) -> Causes:
    """Refuse an address that cannot be the endpoint of a Service."""
    if (address := parse_ip(text)) is None:
        yield causes.invalid(path, text, "must be a valid IP address")
        return
    if address.is_unspecified:
        yield causes.invalid(path, text, f"may not be unspecified ({text})")
    for problem, blocks in _RESERVED.items():
        if address in ipaddress.ip_network(blocks[address.version == 6]):
            yield causes.invalid(path, text, problem)


def ip_warnings(path: str, text: str) -> Iterator[str]:
    address = parse_ip(text)
    if address is None or str(address) == text:
        return
    if address.version == 4:
        advice = f'will be considered invalid in a future Kubernetes release: use "{address}"'
        yield f'{path}: non-standard IP address "{text}" {advice}'
    else:
        yield f'{path}: IPv6 address "{text}" should be in RFC 5952 canonical format ("{address}")'


def cidr_warnings(path: str, text: str) -> Iterator[str]:
    block = parse_cidr(text)
    if block is not None and block.ip != block.network.network_address:
        meanings = f'"{block.network}" or "{block.ip}/{block.max_prefixlen}"'
        yield f'{path}: CIDR value "{text}" is ambiguous in this context (should be {meanings}?)'
