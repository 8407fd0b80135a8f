"""What is read from the server at each scrape, and costs nothing in between."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kubejam_apiserver.routes.discovery import VERSION
from kubejam_wire.metrics import Family, gauge, stream_families

if TYPE_CHECKING:
    from kubejam_apiserver.server import ApiServer

_OWN = "kubejam_apiserver"


def connections(server: ApiServer) -> Iterator[Family]:
    links = server.listener.links
    http2 = [
        (len(link.http.exchanges), link.http.max_streams) for link in links if link.http.version == "HTTP/2"
    ]
    yield from stream_families(_OWN, http2)
    yield gauge(f"{_OWN}_stream_limit", "Streams that a connection may have.", server.settings.max_streams)
    yield gauge(f"{_OWN}_http1_connections", "Open HTTP/1.1 connections.", len(links) - len(http2))


def build_info() -> Family:
    labels = tuple(re.sub("[A-Z]", r"_\g<0>", key).lower() for key in VERSION)
    help = "Always 1, with the fields of /version as labels."
    return Family("gauge", "kubernetes_build_info", help, labels, {tuple(VERSION.values()): 1})
