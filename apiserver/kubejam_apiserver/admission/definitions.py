"""A custom resource whose definition is being deleted takes no new objects."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.resource import Resource
from kubejam_wire.kube.objects import Object

DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"


class DefinitionLifecycle:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def __call__(self, resource: Resource, obj: Object, old: Object | None, _: Write) -> None:
        if old is None and resource.custom is not None:
            record = await (await self._registry.named(DEFINITIONS)).storage.get("", resource.name)
            if record is None or record.terminating:
                why = "create not allowed while custom resource definition is terminating"
                raise status.forbidden(resource, obj["metadata"].get("name", ""), why)
