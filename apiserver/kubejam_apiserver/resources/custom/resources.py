"""An established definition as rows of the catalog, one a version."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.custom.shapes import resource_shape
from kubejam_apiserver.resources.jsonpath import JsonPath
from kubejam_apiserver.resources.kinds.base import Kind, ScalePaths, field_text
from kubejam_apiserver.resources.resource import Conversion, Resource
from kubejam_apiserver.resources.shapes import Reading
from kubejam_wire.kube.objects import Object, dig

if TYPE_CHECKING:
    from kubejam_apiserver.resources.custom.validation import SchemaValidator

_VERBS = ["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"]


class CustomKind(Kind):
    has_generation = True
    needs_version_to_update = True
    metadata_fixed_in_status = ("labels", "annotations", "finalizers", "ownerReferences")

    def __init__(self, version: Object, every_version: list[Object]) -> None:
        self._version = version
        self.fields = dict.fromkeys(_selectable(version), "")
        # A stored object has one set of field values, whichever version asks first.
        self._paths = {name: JsonPath(f".{name}") for v in every_version for name in _selectable(v)}
        if scale := dig(version, "subresources", "scale"):
            paths = ("specReplicasPath", "statusReplicasPath", "labelSelectorPath")
            self.scale = ScalePaths(*(tuple(scale.get(path, "").split(".")[1:]) for path in paths))

    def validate(self, obj: Object) -> Causes:
        yield from self._validator.causes(obj)
        yield from self._validate_replicas(obj)

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        yield from self._validator.causes(obj, old)
        yield from self._validate_replicas(obj)

    def starts_generation(self, obj: Object, old: Object) -> bool:
        """Without the subresource, status is a field like any other."""
        return obj | {"metadata": None} != old | {"metadata": None}

    def field_values(self, obj: Object) -> dict[str, str]:
        return {name: field_text(path.first(obj)) for name, path in self._paths.items()}

    @cached_property
    def _validator(self) -> "SchemaValidator":
        from kubejam_apiserver.resources.custom.validation import SchemaValidator

        return SchemaValidator(self._version["schema"]["openAPIV3Schema"])

    def _validate_replicas(self, obj: Object) -> Causes:
        for path in self.scale[:2] if dig(self._version, "subresources", "scale") else ():
            value = dig(obj, *path)
            if value is not None and not (type(value) is int and 0 <= value < 2**31):
                yield causes.invalid("." + ".".join(path), value, "should be a non-negative integer")


def _selectable(version: Object) -> Iterator[str]:
    return (field["jsonPath"].removeprefix(".") for field in version.get("selectableFields", ()))


def resources_of(definition: Object) -> tuple[Resource, list[Resource], list[str]]:
    """The version that is stored, those that are served, and the `apiVersion` of every one."""
    versions = definition["spec"]["versions"]
    every = [f"{definition['spec']['group']}/{version['name']}" for version in versions]
    stored = _resource(definition, next(version for version in versions if version["storage"]))
    served = [_resource(definition, version) for version in versions if version["served"]]
    if len(versions) == 1 and definition["metadata"]["generation"] == 1:
        return stored, [stored] if served else [], every  # Its objects can be served just as they lie.

    def converting(resource: Resource) -> Resource:
        return replace(resource, conversion=Conversion(partial(_as, stored), partial(_as, resource)))

    owner = converting(stored)
    return owner, [replace(converting(resource), stored_as=owner) for resource in served], every


def _as(resource: Resource, obj: Object) -> Object:
    """Only apiVersion changes, and the version's schema prunes and defaults."""
    converted: Object = resource.shape.read(obj, None, Reading())
    return converted | {"apiVersion": resource.api_version}


def _resource(definition: Object, version: Object) -> Resource:
    spec, names = definition["spec"], definition["status"]["acceptedNames"]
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
    return Resource(spec["group"], version["name"], entry, rules, shape, subresources, custom=custom)
