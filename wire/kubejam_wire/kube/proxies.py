"""Chooses the proxy for a server by the rules of Go, which kubectl follows."""

import ipaddress
import logging
import os
import ssl
from collections.abc import Callable
from urllib.parse import unquote_to_bytes, urlsplit

from kubejam_base.errors import BadInput
from kubejam_wire.client.proxy import Proxy

log = logging.getLogger(__name__)

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}

Trust = Callable[[], ssl.SSLContext]


def parse_proxy(text: str, source: str, trust: Trust) -> Proxy:
    """Read a proxy's URL. `trust` makes the cluster's TLS context, which kubectl uses for a proxy too."""
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        default_port = _PORTS[url.scheme]
        port = url.port or default_port
        if not url.hostname:
            raise ValueError(source)
    except (KeyError, ValueError):  # The text may hold a password, so it is not repeated.
        raise BadInput(f"{source} must be an http://, https:// or socks5:// URL with a host") from None
    tls = None
    if url.scheme == "https":
        tls = trust()
        tls.load_default_certs()
        tls.set_alpn_protocols(["http/1.1"])
    login = (unquote_to_bytes(url.username), unquote_to_bytes(url.password or "")) if url.username else None
    return Proxy(url.hostname, port, url.scheme.startswith("socks"), tls, login)


def proxy_from_environment(host: str, port: int, trust: Trust) -> Proxy | None:
    text = _variable("HTTPS_PROXY")
    if not text or any(_covers(entry.strip(), host, port) for entry in _variable("NO_PROXY").split(",")):
        return None
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        log.info("HTTPS_PROXY does not apply to %s, as in kubectl; the kubeconfig's proxy-url would", host)
        return None
    return parse_proxy(text, "HTTPS_PROXY", trust)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, host: str, port: int) -> bool:
    """Return whether an entry of NO_PROXY names this server."""
    if entry == "*":
        return True
    address = _address(host)
    try:
        network = ipaddress.ip_network(entry, strict=False)
        return address is not None and address in network
    except ValueError:
        name, colon, wanted_port = entry.lower().rpartition(":")
    if not colon:
        name = wanted_port
    elif wanted_port not in ("", str(port)):
        return False
    if address is not None:
        return address == _address(name.strip("[]"))
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return bool(name) and f".{host}".endswith(f".{name}")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
