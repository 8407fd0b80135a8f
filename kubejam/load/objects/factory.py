"""Builds the objects that a run needs. Each has the run's label, and the run's id in its name."""

import base64
import random
from collections.abc import Mapping
from functools import cache
from itertools import count

from kubejam.load.objects.resources import CONFIGMAPS, NODES, SECRETS
from kubejam.load.sizes import Sizes, nth_size
from kubejam.load.units import LARGEST_OBJECT
from kubejam_kubelet.naming import guest_nodes
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.runs import RUN_LABEL

_PADDING_STRIDE = 104_729


class Factory:
    def __init__(
        self, resource: ApiResource, template: Object, sizes: Sizes, run: str, namespace: str, owner: str
    ) -> None:
        """`owner` keeps the names of one shard's or one entry's objects apart from the others'."""
        self.resource = resource
        self.path = resource.path(namespace)
        self._sizes = sizes
        self._names = (f"kubejam-{run}-{owner}-{serial}" for serial in count())
        self._serials = count()
        self._body: Object = template | {"apiVersion": resource.api_version, "kind": resource.kind}
        metadata = template.get("metadata") or {}
        self._metadata = {key: metadata[key] for key in metadata.keys() - {"namespace", "generateName"}}
        self._labels = (metadata.get("labels") or {}) | {RUN_LABEL: run}
        self._annotations = metadata.get("annotations") or {}
        if resource.name == NODES.name:
            self._keep_pods_away(run)

    def new_name(self) -> str:
        return next(self._names)

    def make(self, name: str, annotations: Mapping[str, str] | None = None) -> Object:
        """Return a new object, padded to the next size. Kinds without data are padded in an annotation."""
        own: Object = {
            "name": name,
            "labels": self._labels,
            "annotations": {**self._annotations, **(annotations or {})},
        }
        obj = self._body | {"metadata": self._metadata | own}
        if padding := self._next_padding():
            if self.resource.name == SECRETS.name:
                padding = base64.b64encode(padding.encode()).decode()
            if self.resource.name in (CONFIGMAPS.name, SECRETS.name):
                obj["data"] = (obj.get("data") or {}) | {"padding": padding}
            else:
                own["annotations"]["kubejam/padding"] = padding
        return obj

    def _next_padding(self) -> str:
        serial = next(self._serials)
        start = serial * _PADDING_STRIDE % LARGEST_OBJECT
        return _filler()[start : start + nth_size(self._sizes, serial)]

    def _keep_pods_away(self, run: str) -> None:
        (guest,) = guest_nodes(1, "kubejam", run)
        spec = self._body.get("spec") or {}
        self._labels.update(guest.node_labels)
        taints = [*(spec.get("taints") or ()), {"key": guest.taint, "effect": "NoSchedule"}]
        self._body["spec"] = spec | {"taints": taints}


@cache
def _filler() -> str:
    """Hex digits compress to about half their size. One repeated letter would make gzip look free."""
    return random.Random(0).randbytes(LARGEST_OBJECT).hex()
