"""Assigning a pod to a node, which can happen once."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_wire.kube.objects import Object


async def bind(pods: Collection, namespace: str, binding: Object, *, dry_run: bool = False) -> None:
    meta, node = binding["metadata"], binding["target"]["name"]
    name = meta["name"]

    def assign(pod: Object) -> None:
        own, spec = pod["metadata"], pod["spec"]
        if meta.get("uid", own["uid"]) != own["uid"]:
            why = f"the binding is for the UID {meta['uid']}, not {own['uid']}"
        elif "deletionTimestamp" in own:
            why = f"pod {name} is being deleted, cannot be assigned to a host"
        elif spec.get("nodeName"):
            why = f'pod {name} is already assigned to node "{spec["nodeName"]}"'
        elif spec.get("schedulingGates"):
            why = f"pod {name} has non-empty .spec.schedulingGates"
        else:
            spec["nodeName"] = node
            own["annotations"] = own.get("annotations", {}) | meta.get("annotations", {})
            set_condition(pod["status"], "PodScheduled", "True")
            return
        raise status.conflict(pods.resource, name, why)

    await pods.edit(namespace, name, assign, Write(None, "binding", dry_run))
