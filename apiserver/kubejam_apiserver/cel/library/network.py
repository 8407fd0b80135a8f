"""Functions on URLs, IP addresses and CIDR ranges."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qs, quote

from kubejam_apiserver import formats
from kubejam_apiserver.cel.library.signatures import Functions, succeeds
from kubejam_apiserver.cel.values import Opaque

_MAPPED = 'IPv4-mapped IPv6 address "{}" is not allowed'
_LINK_LOCAL_MULTICAST = ipaddress.IPv4Network("224.0.0.0/24")
_BROADCAST = ipaddress.IPv4Address("255.255.255.255")


@dataclass(frozen=True, slots=True)
class _Url(Opaque):
    type_name = "kubernetes.URL"
    parts: SplitResult

    @property
    def host(self) -> str:
        return self.parts.netloc.rpartition("@")[2]

    def escaped_path(self) -> str:
        return quote(self.parts.path, safe="/%!$&'()*+,;=:@[]") if self.parts.path.startswith("/") else ""


@dataclass(frozen=True, slots=True)
class _Ip(Opaque):
    type_name = "net.IP"
    address: ipaddress.IPv4Address | ipaddress.IPv6Address

    def is_link_local_multicast(self) -> bool:
        if self.address.version == 4:
            return self.address in _LINK_LOCAL_MULTICAST
        return int(self.address) >> 112 & 0xFF0F == 0xFF02

    def is_global_unicast(self) -> bool:
        address = self.address
        special = (
            address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
        )
        return not special and address != _BROADCAST


@dataclass(frozen=True, slots=True)
class _Cidr(Opaque):
    type_name = "net.CIDR"
    ip: _Ip
    length: int

    def masked(self) -> "_Cidr":
        return _Cidr(_Ip(ipaddress.ip_network((self.ip.address, self.length), strict=False)[0]), self.length)

    def contains_ip(self, ip: _Ip) -> bool:
        return ip.address in ipaddress.ip_network((self.ip.address, self.length), strict=False)

    def contains_cidr(self, other: "_Cidr") -> bool:
        return other.length >= self.length and self.contains_ip(other.ip)


def _url(text: str) -> _Url:
    try:
        return _Url(formats.parse_request_uri(text))
    except ValueError as error:
        raise ValueError(f'URL parse error during conversion from string: parse "{text}": {error}') from None


def _ip(text: str) -> _Ip:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        problem = f'ParseAddr("{text}"): unable to parse IP'
        raise ValueError(
            f'IP Address "{text}" parse error during conversion from string: {problem}'
        ) from None
    if "%" in text:
        raise ValueError(f'IP address "{text}" with zone value is not allowed')
    if address.version == 6 and address.ipv4_mapped:
        raise ValueError(_MAPPED.format(text))
    return _Ip(address)


def _cidr(text: str) -> _Cidr:
    prefix = "network address parse error during conversion from string"
    address, slash, length = text.rpartition("/")
    if not slash:
        raise ValueError(f"{prefix}: {prefix}: netip.ParsePrefix(\"{text}\"): no '/'")
    try:
        ip = _ip(address)
    except ValueError as error:
        raise ValueError(f"{prefix}: {error}") from None
    if not re.fullmatch("0|[1-9][0-9]{0,2}", length) or int(length) > ip.address.max_prefixlen:
        raise ValueError(f'{prefix}: netip.ParsePrefix("{text}"): prefix length out of range')
    return _Cidr(ip, int(length))


FUNCTIONS: Functions = {
    "url(string) -> kubernetes.URL": _url,
    "isURL(string) -> bool": succeeds(_url),
    "<kubernetes.URL>.getScheme() -> string": lambda url: url.parts.scheme,
    "<kubernetes.URL>.getHost() -> string": lambda url: url.host,
    "<kubernetes.URL>.getHostname() -> string": lambda url: formats.split_port(url.host)[0],
    "<kubernetes.URL>.getPort() -> string": lambda url: formats.split_port(url.host)[1],
    "<kubernetes.URL>.getEscapedPath() -> string": _Url.escaped_path,
    "<kubernetes.URL>.getQuery() -> map(string, list(string))": lambda url: parse_qs(url.parts.query, True),
    "ip(string) -> net.IP": _ip,
    "isIP(string) -> bool": succeeds(_ip),
    "ip.isCanonical(string) -> bool": lambda text: str(_ip(text).address) == text,
    "string(net.IP) -> string": lambda ip: str(ip.address),
    "<net.IP>.family() -> int": lambda ip: ip.address.version,
    "<net.IP>.isUnspecified() -> bool": lambda ip: ip.address.is_unspecified,
    "<net.IP>.isLoopback() -> bool": lambda ip: ip.address.is_loopback,
    "<net.IP>.isLinkLocalMulticast() -> bool": _Ip.is_link_local_multicast,
    "<net.IP>.isLinkLocalUnicast() -> bool": lambda ip: ip.address.is_link_local,
    "<net.IP>.isGlobalUnicast() -> bool": _Ip.is_global_unicast,
    "cidr(string) -> net.CIDR": _cidr,
    "isCIDR(string) -> bool": succeeds(_cidr),
    "string(net.CIDR) -> string": lambda cidr: f"{cidr.ip.address}/{cidr.length}",
    "<net.CIDR>.containsIP(net.IP) -> bool": _Cidr.contains_ip,
    "<net.CIDR>.containsIP(string) -> bool": lambda cidr, text: cidr.contains_ip(_ip(text)),
    "<net.CIDR>.containsCIDR(net.CIDR) -> bool": _Cidr.contains_cidr,
    "<net.CIDR>.containsCIDR(string) -> bool": lambda cidr, text: cidr.contains_cidr(_cidr(text)),
    "<net.CIDR>.ip() -> net.IP": lambda cidr: cidr.ip,
    "<net.CIDR>.masked() -> net.CIDR": _Cidr.masked,
    "<net.CIDR>.prefixLength() -> int": lambda cidr: cidr.length,
}
