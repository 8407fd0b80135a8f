"""Metrics that are read from the server at each scrape, so that they cost nothing in between."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import cast

from kubejam_apiserver.front.audit.counters import Counters
from kubejam_apiserver.metrics.labels import OTHER, Labeller
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.storage.cache import CachedStorage
from kubejam_apiserver.storage.clients import Clients
from kubejam_apiserver.version import VERSION
from kubejam_base.metrics import Family, Labels, counter, gauge, stream_families
from kubejam_wire.server.link import Link

_OWN = "kubejam_apiserver"


def connections(links: Collection[Link], max_streams: int) -> Iterator[Family]:
    http2 = [
        (len(link.http.exchanges), link.http.max_streams) for link in links if link.http.version == "HTTP/2"
    ]
    yield from stream_families(_OWN, http2)
    yield gauge(f"{_OWN}_stream_limit", "Streams that a connection may have.", max_streams)
    yield gauge(f"{_OWN}_http1_connections", "Open HTTP/1.1 connections.", len(links) - len(http2))


def etcd(clients: Clients) -> Iterator[Family]:
    yield gauge("kubejam_etcd_clients", "The server's etcd clients.", clients.clients)
    yield gauge("kubejam_etcd_connections", "Their open connections.", clients.connections)
    yield gauge("kubejam_etcd_streams", "Their open gRPC streams.", clients.streams)


def objects(registry: Registry, labeller: Labeller) -> Iterator[Family]:
    """Count the objects of each resource that has been used and has a watch cache."""
    by_group: Counter[Labels] = Counter()
    by_name: Counter[Labels] = Counter()
    for collection in registry.opened():
        if collection.resource.rules.cached:
            count = cast(CachedStorage, collection.storage).count
            group, plural, _ = labeller.names(collection.resource)
            by_group[group, plural] += count
            by_name[OTHER if group == OTHER else collection.resource.name,] += count
    yield Family("gauge", "apiserver_resource_objects", "Stored objects.", ("group", "resource"), by_group)
    yield Family("gauge", "apiserver_storage_objects", "The same, by its older name.", ("resource",), by_name)


def audit(counters: Counters) -> Iterator[Family]:
    yield counter("apiserver_audit_event_total", "Audit events sent to a backend.", counters.events)
    yield counter("apiserver_audit_requests_rejected_total", "Requests that audit failed.", counters.rejected)
    for name, help, label, counts in (
        ("apiserver_audit_level_total", "Requests by their audit level.", "level", counters.levels),
        ("apiserver_audit_error_total", "Audit events that were lost.", "plugin", counters.errors),
    ):
        yield Family("counter", name, help, (label,), {(key,): n for key, n in counts.items()})
    yield gauge("kubejam_audit_buffered_events", "Audit events queued or under way.", counters.held_events)
    yield gauge("kubejam_audit_buffered_bytes", "The size of those events.", counters.held_bytes)


def build_info() -> Family:
    labels = tuple(re.sub("[A-Z]", r"_\g<0>", key).lower() for key in VERSION)
    help = "Always 1, with the fields of /version as labels."
    return Family("gauge", "kubernetes_build_info", help, labels, {tuple(VERSION.values()): 1})
