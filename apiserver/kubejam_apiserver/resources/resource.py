"""Describes one resource at one version, such as `jobs` in `batch/v1`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.shapes import Reading, Struct
from kubejam_wire.kube.objects import Object


class Conversion(msgspec.Struct, frozen=True):
    """Converts between the version that a client uses and the one that is stored."""

    to_stored: Callable[[Object], Object]
    from_stored: Callable[[Object], Object]


class Versions(msgspec.Struct, frozen=True):
    """All the versions of a custom resource."""

    shapes: Mapping[str, Callable[[], Struct]]
    """A function that returns the shape, for each `apiVersion`."""
    stored: str
    """The `apiVersion` in which objects are written."""
    webhook: Object | None
    """The definition's `conversion.webhook`, if its strategy is Webhook."""

    def with_defaults(self, obj: Object) -> Object:
        """Prune a stored object and set its defaults, by today's schema of the version that it is in."""
        load_shape = self.shapes.get(obj["apiVersion"])
        return load_shape().read(obj, None, Reading()) if load_shape else obj

    def prune(self, obj: Object) -> Object:
        pruned: Object = self.shapes[obj["apiVersion"]]().read(obj, None, Reading(partial=True))
        return pruned

    def relabel(self, obj: Object, api_version: str) -> Object:
        """Convert without a webhook, which changes only `apiVersion` and drops what that version lacks."""
        return obj if obj["apiVersion"] == api_version else self.prune(obj | {"apiVersion": api_version})


@dataclass(frozen=True, eq=False)
class Resource:
    group: str
    version: str
    discovery: Object
    """The resource's entry in discovery, with its name, kind and verbs."""
    load_rules: Callable[[], Kind]
    load_shape: Callable[[], Struct]
    subresources: Mapping[str, Object] = field(default_factory=dict)
    stored_as: "Resource | None" = None
    """The resource whose objects this one shows, through `conversion`."""
    conversion: Conversion | None = None
    custom: Object | None = None
    """For a custom resource: its version in the definition, and the `listKind`."""
    versions: Versions | None = None
    """For a custom resource whose stored objects may be in another version, or predate its schema."""

    def __repr__(self) -> str:
        return f"<Resource {self.api_version} {self.plural}>"

    @cached_property
    def rules(self) -> Kind:
        return self.load_rules()

    @cached_property
    def shape(self) -> Struct:
        return self.load_shape()

    @cached_property
    def zero(self) -> Object:
        """The empty object without its defaults. It is shared, so it must not be changed."""
        zero: Object = self.shape.zero()
        return zero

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
        """The plural with its group, such as `pods` or `jobs.batch`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def converted_by_webhook(self) -> bool:
        return self.versions is not None and self.versions.webhook is not None

    def decode(self, value: Object, reading: Reading | None = None) -> Object:
        """Return a well-typed copy with its defaults, or raise ShapeError."""
        obj: Object = self.shape.read(value, None, reading or Reading())
        obj.setdefault("metadata", {})
        obj["apiVersion"] = self.api_version
        obj["kind"] = self.kind
        self.rules.default(obj)
        return obj

    def to_stored(self, obj: Object) -> Object:
        return self.conversion.to_stored(obj) if self.conversion else obj

    def from_stored(self, obj: Object) -> Object:
        return self.conversion.from_stored(obj) if self.conversion else obj
