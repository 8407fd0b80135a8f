"""Registers a Node, with the requests that the real kubelet makes when it starts.

The real kubelet starts its Lease and CSINode loops before it registers, so their first requests find
nothing. How many they make depends on a race. The number here is the one measured for 1.34.
"""

import logging
from collections.abc import Awaitable

from kubejam_kubelet.events import NORMAL, EventRecorder, Subject
from kubejam_kubelet.node.heartbeat import Heartbeat
from kubejam_kubelet.node.identity import Identity, conditions, manifest, owned_by_node
from kubejam_wire.kube.client import ApiError, Client, with_query
from kubejam_wire.kube.objects import Object

log = logging.getLogger(__name__)

CSI_NODES = "/apis/storage.k8s.io/v1/csinodes"

_RESOURCE_SLICES = "/apis/resource.k8s.io/v1/resourceslices"
_EARLY_CSI_NODE_ATTEMPTS = 3
_NOT_READY = {"status": "False", "reason": "KubeletNotReady", "message": "CSINode is not yet initialized"}
_OLD_LABELS = {"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64"}
_HEALTH_EVENTS = ("NodeHasSufficientMemory", "NodeHasNoDiskPressure", "NodeHasSufficientPID")
_STATUS_COMPUTATIONS = 3
"""The real kubelet records those Events each time that it computes the status of an unregistered node."""


async def register(client: Client, heartbeat: Heartbeat, identity: Identity, node: Object) -> bool:
    """Create the Node, and return True. If it exists and may be adopted, update it and return False."""
    try:
        heartbeat.node = await client.post("/api/v1/nodes", node)
    except ApiError as error:
        if error.code != 409 or not identity.may_adopt:
            raise
        log.info("%s exists, so it is taken over; no other kubelet should be running it", identity.name)
        await heartbeat.report(await client.get(identity.path), **node["status"])
        return False
    return True


async def start_up_in_full(
    client: Client, heartbeat: Heartbeat, events: EventRecorder, identity: Identity, version: str
) -> bool:
    """Register the Node as not Ready, create its CSINode, and make it Ready. Return whether it is new."""
    csi_node_path = f"{CSI_NODES}/{identity.name}"
    await _optional(client.get(csi_node_path, {"resourceVersion": "0"}))
    if await _optional(heartbeat.client.get(heartbeat.lease_path)) is None:
        await _optional(heartbeat.client.get(identity.path))
    for _ in range(_EARLY_CSI_NODE_ATTEMPTS):
        if await _optional(client.get(csi_node_path)) or await _optional(client.get(identity.path)):
            break

    node = manifest(identity, version)
    node["metadata"]["labels"] = _OLD_LABELS | node["metadata"]["labels"]
    node["status"]["conditions"] = [c | _NOT_READY if c["type"] == "Ready" else c for c in conditions({})]
    is_new = await register(client, heartbeat, identity, node)

    # From here on the name is known to be this node's own, so it may write under it.
    subject = Subject("", identity.name, identity.name)
    events.record(subject, NORMAL, "Starting", "Starting kubelet.")
    events.record(subject, NORMAL, "NodeAllocatableEnforced", "Updated Node Allocatable limit across pods")
    for reason in _HEALTH_EVENTS * _STATUS_COMPUTATIONS:
        events.record(subject, NORMAL, reason, f"Node {identity.name} status is now: {reason}")
    slices = with_query(_RESOURCE_SLICES, {"fieldSelector": f"spec.nodeName={identity.name}"})
    await _optional(client.delete(slices, {"apiVersion": "resource.k8s.io/v1", "kind": "DeleteOptions"}))
    if is_new:
        await heartbeat.client.patch(f"{identity.path}/status", {})
    if await _optional(client.get(csi_node_path)) is None:
        meta = owned_by_node(identity, await client.get(identity.path))
        csi_node = {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "spec": {"drivers": []}}
        await _optional(client.post(CSI_NODES, csi_node | {"metadata": meta}))
    if is_new:
        await heartbeat.report(heartbeat.node)
        events.record(subject, NORMAL, "NodeReady", f"Node {identity.name} status is now: NodeReady")
    return is_new


async def _optional(request: Awaitable[Object]) -> Object | None:
    """Return None if the server refuses a request that the node can do without."""
    try:
        return await request
    except ApiError as error:
        if error.code != 404:
            log.debug("a request at start-up was refused: %s", error)
        return None
