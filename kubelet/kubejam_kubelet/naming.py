"""The names, labels and taints of nodes, on an emulated cluster and on a real one."""

import re
from collections.abc import Container, Iterable
from itertools import count, islice

from kubejam_base.errors import BadInput
from kubejam_kubelet.addresses import with_addresses
from kubejam_kubelet.node.heartbeat import LEASES
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.node.registration import CSI_NODES
from kubejam_wire.kube.runs import RUN_LABEL

FAKE_TAINT = "kubejam/fake"
EMBEDDED_LABEL = "kubejam/embedded"
"""Marks the nodes that run inside the server's own process. No other kubelet may take them over."""
CREATED_IN = ("/api/v1/nodes", CSI_NODES, LEASES, "/api/v1/events")
"""The collections in which a node creates objects."""

_PREFIX = re.compile(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?")
_KEEP_OUT = {
    "node.kubernetes.io/exclude-from-external-load-balancers": "true",
    "node.kubernetes.io/exclude-disruption": "true",
}


def checked_prefix(prefix: str) -> str:
    """Return the prefix without a final hyphen, or refuse it if it cannot start a node's name."""
    stem = prefix.removesuffix("-")
    if not _PREFIX.fullmatch(stem):
        raise BadInput(f'the name prefix "{prefix}" must be at most 40 of a-z, 0-9 and inner hyphens')
    return stem


def native_nodes(
    number: int, prefix: str = "node", *, embedded: bool = False, taken: Container[str] = ()
) -> list[Identity]:
    """Return nodes for an emulated cluster: `node-0`, `node-1` and so on, without the `taken` names."""
    free = (name for index in count() if (name := f"{prefix}-{index}") not in taken)
    return named_nodes(islice(free, number), embedded=embedded)


def named_nodes(names: Iterable[str], *, embedded: bool) -> list[Identity]:
    labels = {EMBEDDED_LABEL: "true"} if embedded else {}
    return [
        Identity(*node, node_labels=labels, may_adopt=True, embedded=embedded)
        for node in with_addresses(names)
    ]


def guest_nodes(number: int, prefix: str, run: str, *, protobuf: bool = False) -> list[Identity]:
    """Return nodes for a real cluster. They are tainted, and carry the run in their names and labels."""
    names = (f"{prefix}-{run}-{index}" for index in range(number))
    return [
        Identity(*node, {RUN_LABEL: run}, _KEEP_OUT, FAKE_TAINT, protobuf=protobuf)
        for node in with_addresses(names)
    ]
