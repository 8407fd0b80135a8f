"""Making the objects that a run needs. Each has the run's label, and a name that is the run's."""

import base64
from collections.abc import Iterable, Mapping
from itertools import count

from kubejam.load.cluster.discovery import CONFIGMAPS, NODES, SECRETS, Resource
from kubejam.load.cluster.templates import template
from kubejam.load.profile import Objects
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import a_few_at_a_time
from kubejam_kubelet.naming import guest_nodes
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.runs import RUN_LABEL


class Factory:
    def __init__(
        self, resource: Resource, objects: Objects, run: str, namespace: str, owner: str = ""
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

    async def create_all(self, client: Client, names: Iterable[str]) -> None:
        await a_few_at_a_time(names, lambda name: create(client, self.path, self.make(name)))

    def _pad(self, size: int) -> None:
        padding = "x" * size
        if self.resource.name == SECRETS.name:
            padding = base64.b64encode(padding.encode()).decode()
        if size and self.resource.name in (CONFIGMAPS.name, SECRETS.name):
            self._body["data"] = (self._body.get("data") or {}) | {"padding": padding}
        elif size:
            self._annotations["kubejam/padding"] = padding

    def _keep_pods_away(self, run: str) -> None:
        (guest,), spec = guest_nodes(1, "kubejam", run), self._body.get("spec") or {}
        self._labels.update(guest.node_labels)
        taints = [*(spec.get("taints") or ()), {"key": guest.taint, "effect": "NoSchedule"}]
        self._body["spec"] = spec | {"taints": taints}


async def create(client: Client, path: str, obj: Object) -> Object:
    try:
        return await client.post(path, obj)
    except REQUEST_ERRORS as error:
        problem = f"cannot create a {obj['kind']}: {error}"
        if isinstance(error, ApiError) and error.code in (400, 422):
            raise BadInput(f"{problem}; the profile must give one that the server takes") from error
        raise CannotRun(problem) from error


async def current_version(client: Client, path: str) -> str:
    """For a watch that is to start now, with no initial events."""
    try:
        listing = await client.get(path, {"limit": "1"})
    except REQUEST_ERRORS as error:
        raise CannotRun(f"cannot list {path.rpartition('/')[2]}: {error}") from error
    return str(listing["metadata"]["resourceVersion"])
