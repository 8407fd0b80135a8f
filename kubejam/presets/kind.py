"""The nodes and objects of a new kind cluster. Its add-ons are only objects, since no container runs."""

import asyncio
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from kubejam.manifests import parse_manifests
from kubejam_apiserver.controllers.actions import ignoring
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.registry.options import Write
from kubejam_kubelet.naming import named_nodes
from kubejam_kubelet.node.identity import Identity
from kubejam_wire.kube.objects import Object, condition_is_true

CONTROL_PLANE = "kind-control-plane"

_ROLE = "node-role.kubernetes.io/control-plane"
_MANIFESTS = Path(__file__).with_name("kind.yaml")
_STATIC_PODS = {
    "etcd": "3.6.5-0",
    "kube-apiserver": "v1.34.3",
    "kube-controller-manager": "v1.34.3",
    "kube-scheduler": "v1.34.3",
}
_ADD_ON_NAMESPACES = ("kube-system", "local-path-storage")
_READY_TIMEOUT = 10.0
_POLL = 0.005


def nodes(number: int, taken: Container[str] = ()) -> list[Identity]:
    """Return the next nodes: `kind-control-plane`, and then `kind-worker`, `kind-worker2` and so on."""
    identities = named_nodes(
        islice((name for name in _node_names() if name not in taken), number), embedded=True
    )
    return [
        replace(each, node_labels={**each.node_labels, _ROLE: ""}) if each.name == CONTROL_PLANE else each
        for each in identities
    ]


async def furnish(server: ControlPlane, number_of_nodes: int) -> None:
    """Create what is missing of kind's objects, and wait a moment for their pods to be Ready."""
    registry = server.registry
    if number_of_nodes > 1:  # kind keeps workloads off the control plane only when it has workers.
        await (await registry.named("nodes")).edit("", CONTROL_PLANE, _taint, Write("kubeadm"))
    objects = [each.obj for each in parse_manifests(_MANIFESTS.read_text(), _MANIFESTS.name)]
    if number_of_nodes:
        node = await (await registry.named("nodes")).get("", CONTROL_PLANE)
        objects += [*map(_static_pod, _STATIC_PODS), *_apiserver_endpoints(node.decode())]
    for obj in objects:
        resource = registry.catalog.by_kind(obj["apiVersion"], obj["kind"])
        assert resource is not None
        collection = await registry.collection(resource)
        with ignoring(409):
            await collection.create(
                obj["metadata"].get("namespace", ""), collection.decode(obj), Write("kubeadm")
            )
    await server.controllers.settled()
    for _ in range(int(_READY_TIMEOUT / _POLL) if number_of_nodes else 0):
        pods = [each.decode() for each in registry.cached("pods") if each.namespace in _ADD_ON_NAMESPACES]
        if all(condition_is_true(pod, "Ready") for pod in pods if pod["spec"].get("nodeName")):
            break
        await asyncio.sleep(_POLL)
    await server.controllers.settled()


def _node_names() -> Iterator[str]:
    yield from (CONTROL_PLANE, "kind-worker")
    yield from (f"kind-worker{number}" for number in count(2))


def _taint(node: Object) -> None:
    taints = [each for each in node["spec"].get("taints", ()) if each["key"] != _ROLE]
    node["spec"]["taints"] = [*taints, {"key": _ROLE, "effect": "NoSchedule"}]


def _apiserver_endpoints(node: Object) -> Iterator[Object]:
    """Yield the Endpoints and the EndpointSlice of the `kubernetes` Service."""
    address = next(each["address"] for each in node["status"]["addresses"] if each["type"] == "InternalIP")
    ports = [{"name": "https", "port": 6443}]
    metadata = {"name": "kubernetes", "namespace": "default"}
    yield {
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": metadata | {"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}},
        "subsets": [{"addresses": [{"ip": address}], "ports": ports}],
    }
    yield {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": metadata | {"labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": ports,
    }


def _static_pod(component: str) -> Object:
    labels = {"component": component, "tier": "control-plane"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"{component}-{CONTROL_PLANE}", "namespace": "kube-system", "labels": labels},
        "spec": {
            "nodeName": CONTROL_PLANE,
            "hostNetwork": True,
            "automountServiceAccountToken": False,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
            "containers": [
                {"name": component, "image": f"registry.k8s.io/{component}:{_STATIC_PODS[component]}"}
            ],
        },
    }
