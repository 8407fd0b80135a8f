"""A profile, resolved against one server: what a run will create, and what it will send."""

from dataclasses import dataclass

from kubejam.load.objects import resources as known
from kubejam.load.objects.factory import Factory
from kubejam.load.profile import Objects, Profile
from kubejam.load.units import Bytes
from kubejam_base.errors import BadInput
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.runs import RUN_LABEL

FLEET_RESOURCES = {each.plural: each for each in (known.PODS, known.CONFIGMAPS, known.SECRETS)}

_NEED_OBJECTS = ("get", "patch")
_LARGEST_ANNOTATION = 250_000


@dataclass(frozen=True, slots=True)
class Plan:
    run: str
    profile: Profile
    resources: dict[str, ApiResource]
    """By the names that the profile uses."""
    shards: int = 1
    speed: float = 1
    """Of the kubelets' clock, which follows a kubejam server's."""
    definitions: tuple[Object, ...] = ()
    """Those of the profile that the server lacks. One that it has is used, and never adopted."""

    @property
    def name(self) -> str:
        return f"kubejam-{self.run}"

    @property
    def namespace(self) -> str:
        return self.profile.namespace or self.name

    def objects(self, resource: ApiResource) -> Objects:
        """What the profile says of a resource. A list or a watch alone needs no objects."""
        for objects in self.profile.objects:
            if self.resources[objects.resource].name == resource.name:
                return objects
        usual = Objects(resource=resource.name)
        return usual if self._needs_objects(resource) else Objects(resource=resource.name, count=0)

    def created_first(self) -> list[ApiResource]:
        """The resources of which objects are made beforehand, for all shards."""
        distinct = {resource.name: resource for resource in self.resources.values()}
        return [resource for resource in distinct.values() if self.objects(resource).count]

    def written(self) -> list[ApiResource]:
        """Every resource of the profile of which the run creates objects."""
        made = (
            self.resources[each.resource]
            for each in self.profile.requests
            if each.verb in ("create", "delete")
        )
        return list({resource.name: resource for resource in (*self.created_first(), *made)}.values())

    @property
    def has_pods(self) -> bool:
        fleet = self.profile.fleet
        return bool(fleet and fleet.pods_per_node) or any(r.name == "pods" for r in self.written())

    def manifest(self, resource: ApiResource, name: str = "", **fields: object) -> Object:
        metadata = {"name": name or self.name, "labels": {RUN_LABEL: self.run}}
        return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}

    def factory(self, resource: ApiResource, owner: str = "") -> Factory:
        return Factory(resource, self.objects(resource), self.run, self.namespace, owner)

    def fleet_factory(self, plural: str, shard: int) -> Factory:
        assert self.profile.fleet is not None
        objects = Objects(resource=plural, size=Bytes(0) if plural == "pods" else self.profile.fleet.size)
        return Factory(FLEET_RESOURCES[plural], objects, self.run, self.namespace, f"s{shard}")

    def check(self) -> None:
        profile = self.profile
        names = [self.resources[each.resource].name for each in self.profile.objects]
        uses = [(each.resource, each.verb.removesuffix("-list")) for each in profile.requests]
        uses += [(each.resource, verb) for each in profile.watches for verb in ("list", "watch")]
        for resource, verb in [(self.resources[name], verb) for name, verb in uses]:
            if verb not in resource.verbs:
                raise BadInput(f"{resource.name} cannot take a {verb}, only: {', '.join(resource.verbs)}")
        for resource in self.resources.values():
            objects = self.objects(resource)
            if names.count(resource.name) > 1:
                raise BadInput(f"objects: {resource.name} has two entries")
            if objects.count and not {"create", "list", "delete"} <= set(resource.verbs):
                raise BadInput(
                    f"the run needs {resource.name} of its own, but they cannot be created and deleted"
                )
            if not objects.count and self._needs_objects(resource):
                raise BadInput(
                    f"objects: {resource.name} are read or patched by name, so count must be above 0"
                )
            if objects.size > _LARGEST_ANNOTATION and resource.name not in ("configmaps", "secrets"):
                raise BadInput(
                    f"objects: the size of {resource.name} must be at most {_LARGEST_ANNOTATION} bytes"
                )

    def _needs_objects(self, resource: ApiResource) -> bool:
        names = [each.resource for each in self.profile.requests if each.verb in _NEED_OBJECTS]
        names += [each.resource for each in self.profile.watches if each.scope == "object"]
        return any(self.resources[name].name == resource.name for name in names)


def make_plan(run: str, profile: Profile, served: list[ApiResource], shards: int, speed: float) -> Plan:
    present = {resource.name for resource in served}
    new = tuple(each for each in profile.definitions if known.defined_by(each)[0].name not in present)
    available = served + [resource for each in new for resource in known.defined_by(each)]
    names = [each.resource for part in (profile.objects, profile.requests, profile.watches) for each in part]
    plan = Plan(run, profile, {name: known.find(available, name) for name in names}, shards, speed, new)
    plan.check()
    return plan
