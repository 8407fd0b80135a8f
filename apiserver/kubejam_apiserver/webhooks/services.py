"""Reads the names of Services, and the addresses that users give to stand in for them."""

import re

from kubejam_apiserver import names

_ADDRESS = re.compile(r"(?:[-.\w]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", re.ASCII)


def read_service(text: str) -> tuple[str, str]:
    """Return the namespace and the name in `NAMESPACE/NAME`, or raise ValueError."""
    namespace, _, name = text.partition("/")
    if names.dns_label(namespace) or names.dns_label(name):
        raise ValueError(f"{text!r} does not name a Service; write NAMESPACE/NAME, such as system/webhook")
    return namespace, name


def check_route(service: str, address: str) -> tuple[str, str]:
    """Return `NAMESPACE/NAME` and `HOST:PORT` as they are, or raise ValueError."""
    read_service(service)
    if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts[1]) < 65536:
        raise ValueError(f"{address!r} is not an address; write HOST:PORT, such as 127.0.0.1:9443")
    return service, address


def read_route(text: str) -> tuple[str, str]:
    """Read `NAMESPACE/NAME=HOST:PORT`, or raise ValueError."""
    service, equals, address = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} has no address; write NAMESPACE/NAME=HOST:PORT")
    return check_route(service, address)
