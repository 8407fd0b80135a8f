"""Making the objects that a run needs. Each has the run's label, and a name that is the run's."""

import base64
from collections.abc import Mapping
from itertools import count

from kubejam.load.objects.resources import CONFIGMAPS, NODES, SECRETS
from kubejam.load.objects.templates import template
from kubejam.load.profile import Objects
from kubejam_kubelet.naming import guest_nodes
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.runs import RUN_LABEL


class Factory:
    def __init__(
        self, resource: ApiResource, objects: Objects, run: str, namespace: str, owner: str = ""
    ) -> None:
        """`owner` keeps the names of one shard's or one entry's objects apart from the others'."""
        self.resource = resource
        self.path = resource.path(namespace)
        self._stem = f"kubejam-{run}"
        self._count = objects.count
        self._names = (f"{self._stem}-{owner}-{serial}" for serial in count())
        given = (
            template(resource.name, self._stem, namespace) if objects.template is None else objects.template
        )
        self._body: Object = given | {"apiVersion": resource.api_version, "kind": resource.kind}
        metadata = given.get("metadata") or {}
        self._metadata = {key: metadata[key] for key in metadata.keys() - {"namespace", "generateName"}}
        self._labels = (metadata.get("labels") or {}) | {RUN_LABEL: run}
        self._annotations = dict(metadata.get("annotations") or {})
        self._pad(objects.size)
        if resource.name == NODES.name:
            self._keep_pods_away(run)

    def shared_names(self) -> list[str]:
        """Of the objects that every shard reads and patches."""
        return [f"{self._stem}-o{index}" for index in range(self._count)]

    def new_name(self) -> str:
        return next(self._names)

    def make(self, name: str, annotations: Mapping[str, str] | None = None) -> Object:
        own = {
            "name": name,
            "labels": self._labels,
            "annotations": {**self._annotations, **(annotations or {})},
        }
        return self._body | {"metadata": self._metadata | own}

    def _pad(self, size: int) -> None:
        padding = "x" * size
        if self.resource.name == SECRETS.name:
            padding = base64.b64encode(padding.encode()).decode()
        if size and self.resource.name in (CONFIGMAPS.name, SECRETS.name):
            self._body["data"] = (self._body.get("data") or {}) | {"padding": padding}
        elif size:
            self._annotations["kubejam/padding"] = padding

    def _keep_pods_away(self, run: str) -> None:
        (guest,) = guest_nodes(1, "kubejam", run)
        spec = self._body.get("spec") or {}
        self._labels.update(guest.node_labels)
        taints = [*(spec.get("taints") or ()), {"key": guest.taint, "effect": "NoSchedule"}]
        self._body["spec"] = spec | {"taints": taints}
