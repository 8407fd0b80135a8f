"""Pods as the workload controllers make and remove them."""

import asyncio
from copy import deepcopy

from kubejam_apiserver.controllers.actions import create
from kubejam_apiserver.controllers.environment import Environment
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object


def controller_reference(owner: Object) -> Object:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def pod_from_template(owner: Object, template: Object) -> Object:
    template = deepcopy(template)
    meta = {
        "generateName": owner["metadata"]["name"] + "-",
        "labels": template["metadata"].get("labels", {}),
        "annotations": template["metadata"].get("annotations", {}),
        "finalizers": template["metadata"].get("finalizers"),
        "ownerReferences": [controller_reference(owner)],
    }
    return {"metadata": meta, "spec": template["spec"]}


async def create_pod(env: Environment, owner: Object, pod: Object) -> None:
    """A refusal is recorded on the owner, where its user will look, and raised for a retry."""
    try:
        await create(await env.registry.named("pods"), owner["metadata"]["namespace"], pod)
    except StatusError as error:
        source = f"{owner['kind'].lower()}-controller"
        await env.recorder(source).warning(owner, "FailedCreate", f"Error creating: {error}")
        raise
    await asyncio.sleep(0)
