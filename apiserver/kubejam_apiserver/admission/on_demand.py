"""Imports an admission plugin when the first write concerns it, so an unused one costs nothing."""

import pkgutil
from collections.abc import Callable, Container
from functools import cached_property

from kubejam_apiserver.registry.admission import Attributes, Phase, Plugin


class OnDemand(Plugin):
    def __init__(
        self,
        location: str,
        *arguments: object,
        resources: Container[str] | None = None,
        when: Callable[[Attributes], object] = lambda _: True,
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
