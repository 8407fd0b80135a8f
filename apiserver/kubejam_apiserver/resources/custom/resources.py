"""Turns an established definition into resources for the catalog, one for each version."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Cause, Causes
from kubejam_apiserver.resources.custom.shapes import resource_shape
from kubejam_apiserver.resources.jsonpath import JsonPath
from kubejam_apiserver.resources.kinds.base import Kind, ScalePaths, field_text
from kubejam_apiserver.resources.kinds.metadata import FOREGROUND, ORPHAN
from kubejam_apiserver.resources.resource import Conversion, Resource, Versions
from kubejam_wire.kube.objects import Object, dig

if TYPE_CHECKING:
    from kubejam_apiserver.resources.custom.validation import Findings, SchemaValidator

_VERBS = ["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"]


class CustomKind(Kind):
    has_generation = True
    needs_version_to_update = True
    metadata_fixed_in_status = ("labels", "annotations", "finalizers", "ownerReferences")

    def __init__(self, version: Object, every_version: list[Object]) -> None:
        self._version = version
        self._forgiven: list[Cause] = []
        self.fields = dict.fromkeys(_selectable(version), "")
        # A stored object has one set of field values, whichever version asks first.
        self._paths = {name: JsonPath(f".{name}") for v in every_version for name in _selectable(v)}
        if scale := dig(version, "subresources", "scale"):
            paths = ("specReplicasPath", "statusReplicasPath", "labelSelectorPath")
            self.scale = ScalePaths(*(tuple(scale.get(path, "").split(".")[1:]) for path in paths))

    def validate(self, obj: Object) -> Causes:
        return self._validate(obj, self._validator.check(obj))

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        return self._validate(obj, self._validator.check(obj, old, only_status=subresource == "status"))

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        """Report the failures of rules that validation has just forgiven."""
        for cause in self._forgiven:
            yield f"{cause.field}: {cause.message}"
        for finalizer in obj["metadata"].get("finalizers", ()):
            is_new = old is None or finalizer not in old["metadata"].get("finalizers", ())
            if is_new and "/" not in finalizer and finalizer not in (ORPHAN, FOREGROUND, "kubernetes"):
                advice = "name including a path (/)" if "." in finalizer else "name"
                yield (
                    f'metadata.finalizers: "{finalizer}": prefer a domain-qualified finalizer {advice} '
                    "to avoid accidental conflicts with other finalizer writers"
                )

    def starts_generation(self, obj: Object, old: Object) -> bool:
        """Without the status subresource, `status` is a field like any other, and its changes count."""
        return obj | {"metadata": None} != old | {"metadata": None}

    def field_values(self, obj: Object) -> dict[str, str]:
        return {name: field_text(path.first(obj)) for name, path in self._paths.items()}

    @cached_property
    def _validator(self) -> "SchemaValidator":
        from kubejam_apiserver.resources.custom.validation import SchemaValidator

        return SchemaValidator(self._version["schema"]["openAPIV3Schema"], is_resource=True)

    def _validate(self, obj: Object, findings: "Findings") -> Causes:
        self._forgiven = findings.forgiven
        yield from findings.causes
        for path in self.scale[:2] if dig(self._version, "subresources", "scale") else ():
            value = dig(obj, *path)
            if value is not None and not (type(value) is int and 0 <= value < 2**31):
                yield causes.invalid("." + ".".join(path), value, "should be a non-negative integer")


def _selectable(version: Object) -> Iterator[str]:
    return (field["jsonPath"].removeprefix(".") for field in version.get("selectableFields", ()))


def resources_of(definition: Object) -> tuple[Resource, list[Resource], list[str]]:
    """Return the resource that is stored, those that are served, and the `apiVersion` of every version."""
    spec = definition["spec"]
    pairs = [(version, _resource(definition, version)) for version in spec["versions"]]
    stored = next(resource for version, resource in pairs if version["storage"])
    served = [resource for version, resource in pairs if version["served"]]
    shapes = {resource.api_version: resource.load_shape for _, resource in pairs}
    if len(pairs) == 1 and definition["metadata"]["generation"] == 1:
        return stored, served, list(shapes)  # Every object was written with this very schema.
    by_webhook = spec["conversion"]["strategy"] == "Webhook"
    versions = Versions(shapes, stored.api_version, spec["conversion"]["webhook"] if by_webhook else None)

    def converting(resource: Resource) -> Resource:
        """With a webhook, conversion has to wait for a reply, so the registry does it in storage."""
        conversion = Conversion(
            lambda obj: versions.relabel(obj, versions.stored),
            lambda obj: versions.relabel(versions.with_defaults(obj), resource.api_version),
        )
        return replace(resource, versions=versions, conversion=None if by_webhook else conversion)

    owner = converting(stored)
    return owner, [replace(converting(resource), stored_as=owner) for resource in served], list(shapes)


def _resource(definition: Object, version: Object) -> Resource:
    spec = definition["spec"]
    names = definition["status"]["acceptedNames"]
    entry = {
        "name": names["plural"],
        "singularName": names["singular"],
        "namespaced": spec["scope"] == "Namespaced",
        "kind": names["kind"],
        "verbs": _VERBS,
    }
    subresources = {}
    for name in sorted(version.get("subresources", {}), reverse=True):
        own = {"name": f"{names['plural']}/{name}", "singularName": "", "verbs": ["get", "patch", "update"]}
        scale = {"group": "autoscaling", "version": "v1", "kind": "Scale"} if name == "scale" else {}
        subresources[name] = entry | own | scale
    entry |= {key: names[key] for key in ("shortNames", "categories") if key in names}
    shape = cache(partial(resource_shape, names["kind"], version["schema"]["openAPIV3Schema"]))
    rules = CustomKind(version, spec["versions"])
    custom = version | {"listKind": names["listKind"]}
    return Resource(spec["group"], version["name"], entry, lambda: rules, shape, subresources, custom=custom)
