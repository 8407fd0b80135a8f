"""A kubejam server as its nodes know it. One without an etcd of its own comes back empty.

Its resourceVersions then start again, so a watch from an old one would be accepted and stay silent.
Nothing that the nodes hold is worth keeping: they must all start afresh.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from kubejam_base.errors import BadInput, CannotRun
from kubejam_kubelet.naming import EMBEDDED_LABEL
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, connect
from kubejam_wire.kube.runs import kubejam_clock

RETRY_AFTER = 0.5

_REQUEST_TIMEOUT = 15.0


@dataclass(frozen=True, slots=True)
class Home:
    cluster_id: str
    """The UID of kube-system, which is what tools commonly take for a cluster's."""
    speed: float
    credentials: object = field(repr=False)
    """The address and the token, as they were when it was found."""
    access: Access = field(compare=False)
    embedded_nodes: frozenset[str] = field(compare=False)


async def find_home(access: Access) -> Home:
    async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
        if (clock := await kubejam_clock(client)) is None:
            raise CannotRun(f"{access.server} is no longer a kubejam server")
        try:
            cluster = await client.get("/api/v1/namespaces/kube-system")
            embedded = await client.list("/api/v1/nodes", {"labelSelector": EMBEDDED_LABEL})
        except REQUEST_ERRORS as error:
            raise CannotRun(f"cannot look at the cluster: {error}") from error
    names = frozenset(node["metadata"]["name"] for node in embedded["items"])
    return Home(cluster["metadata"]["uid"], clock.speed, (access.server, access.headers()), access, names)


async def replacement(load_access: Callable[[], Access], home: Home, doubt: asyncio.Event) -> Home:
    """Wait until another cluster has taken the place of this one. It asks only when in doubt.

    The kubeconfig is read again, since a server that restarts may write a new one.
    """
    while True:
        await doubt.wait()
        doubt.clear()
        try:
            if (found := await find_home(load_access())) != home:
                return found
        except (BadInput, CannotRun):
            doubt.set()
        await asyncio.sleep(RETRY_AFTER)
