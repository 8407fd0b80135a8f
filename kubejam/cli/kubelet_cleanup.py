"""Deletes what the nodes of `kubejam kubelet` have created on a real cluster."""

import asyncio
import logging

from kubejam.terminal import counted
from kubejam_base.errors import CannotRun
from kubejam_kubelet.naming import CREATED_IN
from kubejam_kubelet.node.registration import CSI_NODES
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client, connect
from kubejam_wire.kube.objects import LEASE_NAMESPACE
from kubejam_wire.kube.runs import RUN_LABEL, delete_run

log = logging.getLogger(__name__)

_REQUEST_TIMEOUT = 15.0
_CREATED_AT = {
    "nodes": ("", ""),
    "leases": (LEASE_NAMESPACE, "coordination.k8s.io"),
    "events": ("default", ""),
}
"""The namespace and the group in which a node creates each resource."""


async def clean_up(access: Access, run: str, *, own_names: bool) -> None:
    """`own_names` says that the nodes acted as system:node:NAME, and so had rights that the user may lack."""
    log.info("deleting what has the label %s=%s", RUN_LABEL, run)
    try:
        async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
            collections = [path for path in CREATED_IN if not await _may_skip(client, path, own_names)]
            deleted = await delete_run(client, run, collections)
    except asyncio.CancelledError:
        raise CannotRun(
            f"the clean-up was interrupted; delete the Nodes, CSINodes, Leases and Events with the label "
            f"{RUN_LABEL}={run}"
        ) from None
    log.info("deleted %s", counted(deleted, "object"))


async def _may_skip(client: Client, collection: str, own_names: bool) -> bool:
    """Return whether the user may not list a collection, and nothing will stay in it all the same."""
    if not await _is_forbidden(client, collection):
        return False
    if collection == CSI_NODES:  # If there are any, the garbage collector deletes them with their Nodes.
        return True
    return not own_names and not await _may_create(client, collection.rpartition("/")[2])


async def _is_forbidden(client: Client, collection: str) -> bool:
    try:
        await client.get(collection, {"limit": "1"})
    except REQUEST_ERRORS as error:
        return isinstance(error, ApiError) and error.code == 403
    return False


async def _may_create(client: Client, resource: str) -> bool:
    """If the server does not say, assume that the user may."""
    from kubejam.load.cluster.permissions import Need, missing

    try:
        return not await missing(client, {Need(*_CREATED_AT[resource], resource, "create")})
    except CannotRun:
        return True
