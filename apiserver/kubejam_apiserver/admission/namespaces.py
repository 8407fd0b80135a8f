"""Objects are created only in a namespace that exists and is not being deleted."""

from kubejam_apiserver import status
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.resource import Resource
from kubejam_wire.kube.objects import Object


class NamespaceLifecycle:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def __call__(self, resource: Resource, obj: Object, old: Object | None, _: Write) -> None:
        if old is not None or not resource.namespaced:
            return
        meta, namespaces = obj["metadata"], await self._registry.named("namespaces")
        name = meta["namespace"]
        if (await namespaces.get("", name)).terminating:
            cause = Cause(
                "NamespaceTerminating", "metadata.namespace", f"namespace {name} is being terminated"
            )
            why = f"unable to create new content in namespace {name} because it is being terminated"
            raise status.forbidden(resource, meta.get("name", ""), why, cause)
