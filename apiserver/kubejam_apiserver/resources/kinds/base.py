"""The rules that a kind may add to the generic registry. The base class adds none."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import Check, anything
from kubejam_apiserver.resources.kinds.metadata import validate_finalizer_domains
from kubejam_wire.kube.objects import Object, dig

_MOST_FAULTS_FORGIVEN = 100_000


class ScalePaths(NamedTuple):
    """The fields that the `scale` subresource reads, if the resource has that subresource."""

    wanted: tuple[str, ...] = ("spec", "replicas")
    actual: tuple[str, ...] = ("status", "replicas")
    selector: tuple[str, ...] = ("spec", "selector")


class Kind:
    fields: Mapping[str, str] = {}
    """The selectable fields beside name and namespace, each with the value that it has when it is unset."""
    indexed_field: str | None = None
    """The selectable field by which watches and lists are indexed."""
    cached = True
    time_to_live: float | None = None
    has_generation = False
    created_by_update = False
    needs_version_to_update = False
    keeps_status_on_create = False
    returns_deleted = False
    orphans_by_default = False
    metadata_fixed_in_status: tuple[str, ...] = ()
    """The metadata fields that a write to `status` cannot change."""
    unowned: Mapping[str, tuple[str, ...]] = {}
    """The top-level fields that managedFields ignore, by subresource, where they differ from the usual."""
    subresource_paths: Mapping[str, tuple[str, str]] = {}
    """The subresources that only this kind has, each with the field that it writes."""
    scale = ScalePaths()
    name_rule: names.NameRule = staticmethod(names.dns_subdomain)
    checks: Check = staticmethod(anything)
    """The checks that an object must pass when it is created or updated."""
    status_checks: Check = staticmethod(anything)
    """The checks that `status` must pass when it is written."""
    immutable: tuple[str, ...] = ()
    """The dotted paths of the fields that an update may not change."""
    disabled: tuple[str, ...] = ()
    """The dotted paths of the fields whose feature gate is off by default. Such a field is dropped."""

    def __init__(self, **settings: object) -> None:
        """Override the settings above, so that a simple kind needs no class of its own."""
        for name, value in settings.items():
            assert hasattr(self, name), name
            setattr(self, name, value)

    def default(self, obj: Object) -> None:
        """Fill in the defaults that the kind's shape does not hold. This runs on every decode."""

    def record_user(self, obj: Object, user: Object) -> None:
        """Note in a new object who created it. `user` has the fields of a UserInfo."""

    def drop_disabled(self, obj: Object, old: Object | None) -> None:
        """Remove the fields whose feature gate is off, unless the stored object already uses them."""
        for path in self.disabled:
            outer, _, name = path.rpartition(".")
            for owner in values_at(obj, outer):
                if name in owner and not (old and values_at(old, path)):
                    del owner[name]

    def prepare_create(self, obj: Object) -> None:
        """Set the fields that the server decides, once the object has its name and UID."""

    def prepare_update(self, obj: Object, old: Object) -> None:
        """Carry over the fields that a write to the object itself does not change."""

    def prepare_status(self, obj: Object, old: Object) -> None:
        """Carry over the fields that a write to the status does not change."""

    def prepare_subresource(self, obj: Object, old: Object, subresource: str) -> Object:
        """Return the stored object with the one field that the subresource writes taken from `obj`."""
        outer, inner = self.subresource_paths[subresource]
        part = without(old[outer], inner)
        if inner in obj[outer]:
            part[inner] = obj[outer][inner]
        return old | {"metadata": obj["metadata"], outer: part}

    def validate(self, obj: Object) -> Causes:
        """Yield what is wrong with an object that is being created or updated."""
        yield from self.checks("", obj)

    def validate_create(self, obj: Object) -> Causes:
        """Yield the faults that count only in a new object."""
        yield from ()

    def validate_update(self, obj: Object, old: Object) -> Causes:
        """Yield the changes that an update may not make."""
        for path in self.immutable:
            keys = path.split(".")
            yield from causes.check_unchanged(path, dig(obj, *keys), dig(old, *keys))

    def validate_status(self, obj: Object, old: Object) -> Causes:
        """Yield what is wrong with a write to the status."""
        yield from self.status_checks("status", obj.get("status", {}))

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        """Yield what is wrong with a write to an existing object, or to one of its subresources."""
        if subresource == "status":
            yield from self.validate_status(obj, old)
            return
        yield from self.validate(obj)
        if not subresource:
            yield from self.validate_update(obj, old)

    def check_change(
        self, obj: Object, old: Object, subresource: str, decode: Callable[[Object], Object]
    ) -> Causes:
        """Return the causes for which the registry refuses a write. `decode` adds an object's defaults."""
        return self.validate_change(obj, old, subresource)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        """Yield advice about a valid object, which the client receives in Warning headers."""
        yield from ()

    def starts_generation(self, obj: Object, old: Object) -> bool:
        """Return whether this update raises `metadata.generation`."""
        parts = (obj.keys() | old.keys()) - {"metadata", "status"}
        return any(obj.get(part) != old.get(part) for part in parts)

    def grace_period(self, obj: Object, requested: int | None) -> int | None:
        """Return how many seconds a deleted object lingers, or None if the kind has no grace period."""
        return None

    def check_delete(self, obj: Object) -> str | None:
        """Return the reason why the object may not be deleted, or None if it may."""
        return None

    def prepare_delete(self, obj: Object) -> None:
        """Change an object whose deletion begins now."""

    def holds_deletion(self, obj: Object) -> bool:
        """Return whether a finalizer keeps the object from being removed."""
        return bool(obj["metadata"].get("finalizers"))

    def field_values(self, obj: Object) -> dict[str, str]:
        """Return the value of each selectable field."""
        return {name: field_text(dig(obj, *name.split(".")), unset) for name, unset in self.fields.items()}


class BuiltinKind(Kind):
    finalizers_need_domain = True

    def validate(self, obj: Object) -> Causes:
        if self.finalizers_need_domain:
            yield from validate_finalizer_domains(obj["metadata"])
        yield from self.checks("", obj)

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        if subresource == "status" and self.finalizers_need_domain:
            yield from validate_finalizer_domains(obj["metadata"])
        yield from super().validate_change(obj, old, subresource)

    def check_change(
        self, obj: Object, old: Object, subresource: str, decode: Callable[[Object], Object]
    ) -> Causes:
        """Yield the causes of `validate_change`, except those that the stored object has too.

        An earlier release may have stored an object that is invalid now, or that lacks a default. It
        must remain possible to label such an object and to remove its finalizers.
        """
        if any(self.validate_change(obj, old, subresource)):
            old = decode(old)
            unchanged = self.validate_change(old, old, "status" if subresource == "status" else "")
            stored = set(islice(unchanged, _MOST_FAULTS_FORGIVEN))
            yield from (cause for cause in self.validate_change(obj, old, subresource) if cause not in stored)


def values_at(obj: Object, path: str) -> list[Any]:
    """Return every value at a dotted path. It continues in each item of a list. `*` means any key."""
    found: list[Any] = [obj]
    for key in path.split(".") if path else ():
        values = [
            value
            for owner in found
            for value in (owner.values() if key == "*" else (owner.get(key),))
            if value is not None
        ]
        found = [item for value in values for item in (value if type(value) is list else (value,))]
        if not found:
            break
    return found


def field_text(value: object, unset: str = "") -> str:
    """Return a value as a field selector spells it."""
    return unset if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def without(obj: Object, *fields: str) -> Object:
    """Return a shallow copy that lacks these fields."""
    return {name: value for name, value in obj.items() if name not in fields}


def below(path: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Return dotted paths with another path in front of each."""
    return tuple(f"{path}.{each}" for each in paths)
