"""Assigns a pod to a node, which can happen only once."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_wire.kube.objects import Object


async def bind(pods: Collection, namespace: str, binding: Object, *, dry_run: bool = False) -> None:
    """Carry out a Binding that has passed admission. The change to the pod is not admitted again."""
    meta = binding["metadata"]
    name = meta["name"]

    def assign(pod: Object) -> None:
        if why := _refusal(pod, meta.get("uid")):
            raise status.conflict(pods.resource, name, why)
        pod["spec"]["nodeName"] = binding["target"]["name"]
        pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | meta.get("annotations", {})
        set_condition(pod["status"], "PodScheduled", "True")

    await pods.edit(namespace, name, assign, Write(None, "binding", dry_run, admitted=True))


def _refusal(pod: Object, uid: str | None) -> str | None:
    meta = pod["metadata"]
    spec = pod["spec"]
    if uid not in (None, meta["uid"]):
        return f"the binding is for the UID {uid}, not {meta['uid']}"
    if "deletionTimestamp" in meta:
        return f"pod {meta['name']} is being deleted, cannot be assigned to a host"
    if spec.get("nodeName"):
        return f'pod {meta["name"]} is already assigned to node "{spec["nodeName"]}"'
    if spec.get("schedulingGates"):
        return f"pod {meta['name']} has non-empty .spec.schedulingGates"
    return None
