"""One resource at one version: a row of the table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.shapes import Struct
from kubejam_wire.kube.objects import Object


@dataclass(frozen=True, slots=True)
class Conversion:
    """Between the version that a client speaks and the one that is stored."""

    to_stored: Callable[[Object], Object]
    from_stored: Callable[[Object], Object]


@dataclass(frozen=True, eq=False)
class Resource:
    group: str
    version: str
    discovery: Object
    """Its entry in discovery: name, kind, verbs and so on."""
    rules: Kind
    load_shape: Callable[[], Struct]
    subresources: Mapping[str, Object] = field(default_factory=dict)
    stored_as: "Resource | None" = None
    """The resource whose objects this one shows, through `conversion`."""
    conversion: Conversion | None = None
    custom: Object | None = None
    """For a custom resource: its version in the definition, and the `listKind`."""

    def __repr__(self) -> str:
        return f"<Resource {self.api_version} {self.plural}>"

    @cached_property
    def shape(self) -> Struct:
        return self.load_shape()

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def plural(self) -> str:
        return str(self.discovery["name"])

    @cached_property
    def kind(self) -> str:
        return str(self.discovery["kind"])

    @cached_property
    def namespaced(self) -> bool:
        return bool(self.discovery["namespaced"])

    @cached_property
    def name(self) -> str:
        """Such as `pods` or `jobs.batch`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def to_stored(self, obj: Object) -> Object:
        return self.conversion.to_stored(obj) if self.conversion else obj

    def from_stored(self, obj: Object) -> Object:
        return self.conversion.from_stored(obj) if self.conversion else obj
