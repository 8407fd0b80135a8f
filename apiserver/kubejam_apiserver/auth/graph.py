"""Which objects each node needs, for the pods that are bound to it.

    node ← pod ← Secret, ConfigMap, ServiceAccount, ResourceClaim
    node ← pod ← PersistentVolumeClaim ← PersistentVolume ← Secret
    node ← VolumeAttachment, ResourceSlice

Each stored object contributes edges, which are counted, so a change costs only its own edges. A
question follows edges from the object toward the node, and never looks at other nodes' pods.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import MIRROR_ANNOTATION, Object, containers, dig

Vertex = tuple[str, str, str]
"""The plural of a resource, a namespace and a name."""
_Edge = tuple[Vertex, Vertex]
"""An object, and what needs it."""

_IN_CONTAINERS = {
    "secrets": ("env.valueFrom.secretKeyRef.name", "envFrom.secretRef.name"),
    "configmaps": ("env.valueFrom.configMapKeyRef.name", "envFrom.configMapRef.name"),
}
_IN_PODS = {
    "serviceaccounts": ("serviceAccountName",),
    "secrets": (
        "imagePullSecrets.name",
        "volumes.*.secretName",
        "volumes.*.secretRef.name",
        "volumes.csi.nodePublishSecretRef.name",
        "volumes.projected.sources.secret.name",
    ),
    "configmaps": ("volumes.configMap.name", "volumes.projected.sources.configMap.name"),
    "persistentvolumeclaims": ("volumes.persistentVolumeClaim.claimName",),
    "resourceclaims": ("resourceClaims.resourceClaimName",),
}
_SECRETS_OF_VOLUMES = ("secretRef", "nodePublishSecretRef", "nodeStageSecretRef", "nodeExpandSecretRef")


class NodeGraph:
    def __init__(self, registry: Registry) -> None:
        self._edges_of: dict[Vertex, tuple[_Edge, ...]] = {}
        self._on_nodes: Counter[_Edge] = Counter()
        """The edges that end at a node."""
        self._through: dict[Vertex, set[Vertex]] = {}
        """The other edges, by the object that is needed. Only a PersistentVolume contributes them."""
        registry.observe(self._on_open)

    def reaches(self, node: str, needed: Vertex) -> bool:
        return (needed, ("nodes", "", node)) in self._on_nodes or any(
            self.reaches(node, user) for user in self._through.get(needed, ())
        )

    def _on_open(self, collection: Collection) -> None:
        if edges := _EDGES.get(collection.resource.name):
            collection.storage.follow(partial(self._on_change, collection.resource.plural, edges))

    def _on_change(
        self, plural: str, edges: Callable[[Vertex, Object], Iterator[_Edge]], event_type: str, record: Record
    ) -> None:
        vertex = plural, record.namespace, record.name
        for edge in self._edges_of.pop(vertex, ()):
            self._remove(edge)
        if event_type != "DELETED":
            self._edges_of[vertex] = tuple({*edges(vertex, record.decode())})
            for edge in self._edges_of[vertex]:
                self._add(edge)

    def _add(self, edge: _Edge) -> None:
        needed, user = edge
        if user[0] == "nodes":
            self._on_nodes[edge] += 1
        else:
            self._through.setdefault(needed, set()).add(user)

    def _remove(self, edge: _Edge) -> None:
        needed, user = edge
        if user[0] == "nodes":
            self._on_nodes[edge] -= 1
            if not self._on_nodes[edge]:
                del self._on_nodes[edge]
        else:
            self._through[needed].remove(user)
            if not self._through[needed]:
                del self._through[needed]


def pod_references(pod: Object) -> Iterator[tuple[str, str]]:
    """Yield the resource and the name of each object in its namespace that a pod refers to."""
    spec = pod["spec"]
    for table, value in ((_IN_PODS, spec), (_IN_CONTAINERS, list(containers(spec)))):
        for plural, paths in table.items():
            yield from ((plural, name) for path in paths for name in values_at(value, path) if name)
    for volume in spec.get("volumes", ()):
        if "ephemeral" in volume:
            yield "persistentvolumeclaims", f"{pod['metadata'].get('name')}-{volume['name']}"
    for name in values_at(pod, "status.resourceClaimStatuses.resourceClaimName"):
        yield "resourceclaims", name


def values_at(value: Any, path: str) -> Iterator[Any]:
    """Yield the values at a dotted path, which leads through every item of a list. `*` is any field."""
    step, _, rest = path.partition(".")
    if not path:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from values_at(item, path)
    elif isinstance(value, dict):
        for key in value.keys() if step == "*" else value.keys() & {step}:
            yield from values_at(value[key], rest)


def _node_edges(vertex: Vertex, obj: Object) -> Iterator[_Edge]:
    if node := obj["spec"].get("nodeName"):
        yield vertex, ("nodes", "", node)


def _pod_edges(vertex: Vertex, pod: Object) -> Iterator[_Edge]:
    for _, node in _node_edges(vertex, pod):
        yield vertex, node
        # A node creates its mirror pods itself, so they must not give it access to anything.
        if dig(pod, "metadata", "annotations", MIRROR_ANNOTATION) is None:
            yield from (((plural, vertex[1], name), node) for plural, name in pod_references(pod))


def _volume_edges(vertex: Vertex, volume: Object) -> Iterator[_Edge]:
    if claim := volume["spec"].get("claimRef"):
        namespace = claim.get("namespace", "")
        yield vertex, ("persistentvolumeclaims", namespace, claim.get("name", ""))
        for field in _SECRETS_OF_VOLUMES:
            for secret in values_at(volume["spec"], f"*.{field}"):
                yield ("secrets", secret.get("namespace", namespace), secret.get("name", "")), vertex


_EDGES = {
    "pods": _pod_edges,
    "persistentvolumes": _volume_edges,
    "volumeattachments.storage.k8s.io": _node_edges,
    "resourceslices.resource.k8s.io": _node_edges,
}
