"""The interface of admission plugins, and the chain that runs them in the phases of a write."""

from collections.abc import Awaitable, Callable, Container, Iterable
from typing import ClassVar, Literal

import msgspec

from kubejam_apiserver.registry.options import Annotate, Write, ignore_annotation
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.users import User
from kubejam_wire.kube.objects import Object

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
Phase = Literal["mutate", "allocate", "validate"]
AccessReview = Callable[[Object], tuple[bool, str, str]]
"""Takes the spec of a SubjectAccessReview, and returns whether it is allowed, why, and any error."""

_MOST_REMEMBERED = 1024


class Reinvocation(msgspec.Struct):
    """If a webhook changes the object, mutating admission runs once more. This links the two passes."""

    changed: bool = False
    is_second_pass: bool = False
    last_output: bytes = b""
    """The object as the webhooks left it in the first pass."""
    willing: set[tuple[str, str]] = msgspec.field(default_factory=set)
    """The webhooks that ask to be called again, and have seen the latest object."""
    due: set[tuple[str, str]] = msgspec.field(default_factory=set)

    def note_change(self) -> None:
        self.changed = True
        self.due |= self.willing


class Attributes(msgspec.Struct):
    """What admission is asked about. Both objects are in the version that the client used."""

    operation: Operation
    resource: Resource
    subresource: str
    namespace: str
    name: str
    """It is empty in the phase `mutate` if the server has yet to generate it."""
    obj: Object
    """The object to store, which a mutating plugin may change or replace. It is empty for DELETE."""
    old: Object | None
    user: User
    dry_run: bool = False
    warnings: list[str] = msgspec.field(default_factory=list)
    options: Object = msgspec.field(default_factory=dict)
    """The fields of the request's CreateOptions, UpdateOptions or DeleteOptions."""
    annotate: Annotate = ignore_annotation
    reinvocation: Reinvocation | None = None
    upsert: bool = False
    """True for a CREATE that the client asked for as an update or an apply."""

    @classmethod
    def of_write(
        cls, resource: Resource, namespace: str, name: str, obj: Object, old: Object | None, write: Write
    ) -> "Attributes":
        """Describe a CREATE, or an UPDATE if there is an old object."""
        return cls(
            "CREATE" if old is None else "UPDATE",
            resource,
            write.subresource,
            namespace,
            name,
            obj,
            old,
            write.user,
            write.dry_run,
            write.warnings,
            write.options,
            write.annotate,
            upsert=write.upsert,
        )

    @property
    def shown_name(self) -> str:
        """The name that a refusal gives, which is the prefix if the name is not generated yet."""
        return self.name or str(self.obj.get("metadata", {}).get("generateName", ""))


class Plugin:
    """A plugin overrides the phases that it takes part in, and refuses by raising StatusError."""

    OPERATIONS: ClassVar[Container[Operation]] = ("CREATE", "UPDATE", "DELETE", "CONNECT")
    RESOURCES: ClassVar[Container[str] | None] = None
    """The resources that it sees, such as `pods` or `jobs.batch`. None stands for all of them."""

    async def mutate(self, attributes: Attributes) -> None:
        """Change the object before the server sets its own fields. This may run twice for one write."""

    async def allocate(self, attributes: Attributes) -> None:
        """Fill in what the server hands out, such as a cluster IP, just before validation."""

    async def validate(self, attributes: Attributes) -> None:
        """Accept or refuse the valid object that is about to be stored."""


class AdmissionChain:
    def __init__(self) -> None:
        self._plugins: list[Plugin] = []
        self._steps: dict[tuple[Phase, Operation, str], list[Callable[[Attributes], Awaitable[None]]]] = {}

    def extend(self, plugins: Iterable[Plugin]) -> None:
        self._plugins += plugins
        self._steps.clear()

    def replace(self, old: Plugin, new: Plugin) -> None:
        self._plugins[self._plugins.index(old)] = new
        self._steps.clear()

    async def run(self, phase: Phase, attributes: Attributes) -> None:
        """Run one phase of the plugins that take part in it, in order."""
        key = phase, attributes.operation, attributes.resource.name
        if key not in self._steps:
            if len(self._steps) >= _MOST_REMEMBERED:  # Custom resources come and go.
                self._steps.clear()
            self._steps[key] = [
                getattr(plugin, phase)
                for plugin in self._plugins
                if (plugin.RESOURCES is None or attributes.resource.name in plugin.RESOURCES)
                and attributes.operation in plugin.OPERATIONS
                and getattr(type(plugin), phase) is not getattr(Plugin, phase)
            ]
        for step in self._steps[key]:
            await step(attributes)
        if (
            (state := attributes.reinvocation)
            and phase == "mutate"
            and state.changed
            and not state.is_second_pass
        ):
            state.is_second_pass = True
            await self.run(phase, attributes)

    async def admit(self, attributes: Attributes) -> None:
        """Run mutating and then validating admission, for a request that stores no object of its own."""
        await self.run("mutate", attributes)
        await self.run("validate", attributes)
