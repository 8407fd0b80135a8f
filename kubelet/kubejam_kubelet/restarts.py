"""Notices that a kubejam server has restarted without its data.

A server without an etcd of its own comes back empty, and its resourceVersions start again. It would
accept a watch from an old resourceVersion and send nothing, so every node must start afresh.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from kubejam_base.errors import BadInput, CannotRun
from kubejam_kubelet.naming import EMBEDDED_LABEL
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, connect
from kubejam_wire.kube.runs import describe_server

RETRY_AFTER = 0.5

_REQUEST_TIMEOUT = 15.0


@dataclass(frozen=True, slots=True)
class EmulatedCluster:
    """One run of a kubejam server. Two are equal if a fleet can carry on from one to the other."""

    cluster_id: str
    """The UID of kube-system, which tools commonly use to identify a cluster."""
    speed: float
    credentials: object = field(repr=False)
    """The address and the token at the time when the cluster was found."""
    access: Access = field(compare=False)
    embedded_nodes: frozenset[str] = field(compare=False)


async def find_cluster(access: Access) -> EmulatedCluster:
    async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
        server = await describe_server(client)
        if not server.emulated:
            raise CannotRun(f"{access.server} no longer says that its cluster is emulated")
        try:
            namespace = await client.get("/api/v1/namespaces/kube-system")
            embedded = await client.list("/api/v1/nodes", {"labelSelector": EMBEDDED_LABEL})
        except REQUEST_ERRORS as error:
            raise CannotRun(f"cannot look at the cluster: {error}") from error
    names = frozenset(node["metadata"]["name"] for node in embedded["items"])
    credentials = access.server, access.headers()
    return EmulatedCluster(namespace["metadata"]["uid"], server.speed, credentials, access, names)


async def wait_for_replacement(
    load_access: Callable[[], Access], cluster: EmulatedCluster, may_have_changed: asyncio.Event
) -> EmulatedCluster:
    """Return the cluster that has taken the place of this one. The server is asked when the event is set.

    The kubeconfig is read again each time, because a server that restarts may write a new one.
    """
    while True:
        await may_have_changed.wait()
        may_have_changed.clear()
        try:
            if (found := await find_cluster(load_access())) != cluster:
                return found
        except (BadInput, CannotRun):
            may_have_changed.set()
        await asyncio.sleep(RETRY_AFTER)
