"""Objects are created only in a namespace that exists and is not being deleted."""

from kubejam_apiserver import status
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry


class NamespaceLifecycle(Plugin):
    OPERATIONS = ("CREATE",)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        if not attributes.resource.namespaced:
            return
        namespaces = await self._registry.named("namespaces")
        name = attributes.namespace
        if (await namespaces.get("", name)).terminating:
            cause = Cause(
                "NamespaceTerminating", "metadata.namespace", f"namespace {name} is being terminated"
            )
            why = f"unable to create new content in namespace {name} because it is being terminated"
            raise status.forbidden(attributes.resource, attributes.shown_name, why, cause)
