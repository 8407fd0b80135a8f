"""What a kind may add to the generic registry. The base class adds nothing."""

from collections.abc import Mapping
from typing import NamedTuple

from kubejam_apiserver import names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.metadata import validate_finalizer_domains
from kubejam_wire.kube.objects import Object, dig


class ScalePaths(NamedTuple):
    """Where the `scale` subresource finds its numbers, if the resource has one."""

    wanted: tuple[str, ...] = ("spec", "replicas")
    actual: tuple[str, ...] = ("status", "replicas")
    selector: tuple[str, ...] = ("spec", "selector")


class Kind:
    fields: Mapping[str, str] = {}
    """Selectable fields beside name and namespace, each with its value when it is unset."""
    indexed_field: str | None = None
    """A selectable field that watches and lists are found by."""
    cached = True
    time_to_live: float | None = None
    has_generation = False
    created_by_update = False
    needs_version_to_update = False
    keeps_status_on_create = False
    returns_deleted = False
    orphans_by_default = False
    metadata_fixed_in_status: tuple[str, ...] = ()
    """The metadata that a write to `status` cannot change."""
    subresource_paths: Mapping[str, tuple[str, str]] = {}
    """The one field that each subresource of the kind's own writes."""
    scale = ScalePaths()
    name_rule: names.NameRule = staticmethod(names.dns_subdomain)

    def __init__(self, **settings: object) -> None:
        """A kind that differs only in the settings above needs no class of its own."""
        for name, value in settings.items():
            assert hasattr(self, name), name
            setattr(self, name, value)

    def default(self, obj: Object) -> None:
        """Fill in the defaults that its shape does not hold. This runs on every decode."""

    def prepare_create(self, obj: Object) -> None:
        """Set what the server decides, once the object has its name and UID."""

    def prepare_update(self, obj: Object, old: Object) -> None:
        """Carry over what a write to the object itself may not change."""

    def prepare_status(self, obj: Object, old: Object) -> None:
        """Carry over what a write to its status may not change."""

    def validate(self, obj: Object) -> Causes:
        yield from ()

    def validate_create(self, obj: Object) -> Causes:
        yield from ()

    def validate_update(self, obj: Object, old: Object) -> Causes:
        yield from ()

    def validate_status(self, obj: Object, old: Object) -> Causes:
        yield from ()

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        if subresource == "status":
            yield from self.validate_status(obj, old)
            return
        yield from self.validate(obj)
        if not subresource:
            yield from self.validate_update(obj, old)

    def starts_generation(self, obj: Object, old: Object) -> bool:
        parts = (obj.keys() | old.keys()) - {"metadata", "status"}
        return any(obj.get(part) != old.get(part) for part in parts)

    def grace_period(self, obj: Object, requested: int | None) -> int | None:
        """Seconds that a deleted object lingers, or None for a kind that knows no grace."""
        return None

    def check_delete(self, obj: Object) -> str | None:
        """Why the object may not be deleted, if so."""
        return None

    def prepare_delete(self, obj: Object) -> None:
        """Change an object whose deletion begins now."""

    def holds_deletion(self, obj: Object) -> bool:
        return bool(obj["metadata"].get("finalizers"))

    def field_values(self, obj: Object) -> dict[str, str]:
        return {name: field_text(dig(obj, *name.split(".")), unset) for name, unset in self.fields.items()}


class CoreKind(Kind):
    """The older kinds share one more check."""

    def validate(self, obj: Object) -> Causes:
        return validate_finalizer_domains(obj["metadata"])


def field_text(value: object, unset: str = "") -> str:
    return unset if value is None else str(value).lower() if isinstance(value, bool) else str(value)
