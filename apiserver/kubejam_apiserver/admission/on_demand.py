"""Imports an admission plugin when the first write concerns it, so an unused one costs nothing."""

import pkgutil
from collections.abc import Callable, Container
from functools import cached_property

from kubejam_apiserver.pod_security import LABEL_PREFIX
from kubejam_apiserver.registry.admission import Attributes, Phase, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import dig

Condition = Callable[[Attributes], object]


class OnDemand(Plugin):
    def __init__(
        self,
        location: str,
        *arguments: object,
        resources: Container[str] | None = None,
        when: Condition = lambda _: True,
    ) -> None:
        """`location` is `module:Class` in this package. The plugin sees a write only if `when` holds."""
        self.RESOURCES = resources  # type: ignore[misc]
        self._location = location
        self._arguments = arguments
        self._when = when

    @cached_property
    def _plugin(self) -> Plugin:
        plugin: Plugin = pkgutil.resolve_name(f"{__package__}.{self._location}")(*self._arguments)
        return plugin

    async def mutate(self, attributes: Attributes) -> None:
        await self._run("mutate", attributes)

    async def allocate(self, attributes: Attributes) -> None:
        await self._run("allocate", attributes)

    async def validate(self, attributes: Attributes) -> None:
        await self._run("validate", attributes)

    async def _run(self, phase: Phase, attributes: Attributes) -> None:
        if self._when(attributes) and attributes.operation in self._plugin.OPERATIONS:
            await getattr(self._plugin, phase)(attributes)


def namespace_has(registry: Registry, resource: str) -> Condition:
    """Return the condition that the namespace of a write holds an object of some resource."""
    return lambda write: write.namespace and registry.cached(resource, write.namespace)


def under_pod_security(registry: Registry) -> Condition:
    """Return the condition that a write is of a namespace that may have Pod Security labels, or is in one."""

    def holds(write: Attributes) -> bool:
        if write.resource.name == "namespaces":
            return any(key.startswith(LABEL_PREFIX) for key in dig(write.obj, "metadata", "labels") or ())
        namespace = registry.peek("namespaces", "", write.namespace)
        return namespace is not None and LABEL_PREFIX.encode() in namespace.value

    return holds


def has_runtime_class(write: Attributes) -> bool:
    """Say whether a pod names a RuntimeClass, or has the overhead that only such a class may give it."""
    return not write.subresource and bool(write.obj.get("spec", {}).keys() & {"runtimeClassName", "overhead"})


def by_kubelet(write: Attributes) -> bool:
    return write.user.node is not None
