"""A custom resource whose definition is being deleted takes no new objects."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry

DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"


class DefinitionLifecycle(Plugin):
    OPERATIONS = ("CREATE",)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        resource = attributes.resource
        if resource.custom is not None:
            record = await (await self._registry.named(DEFINITIONS)).storage.get("", resource.name)
            if record is None or record.terminating:
                why = "create not allowed while custom resource definition is terminating"
                raise status.forbidden(resource, attributes.shown_name, why)
