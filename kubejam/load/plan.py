"""A profile, resolved against one server: what a run will create, and what it will send."""

from dataclasses import dataclass, replace

import msgspec

from kubejam.load.objects import resources as known
from kubejam.load.objects import templates
from kubejam.load.objects.factory import Factory
from kubejam.load.profile import Objects, Profile, Requests, scaled
from kubejam.load.sizes import size_bounds
from kubejam_base.errors import BadInput
from kubejam_kubelet.naming import guest_nodes
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_wire.kube import media
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.protobuf.messages import message_for
from kubejam_wire.kube.runs import RUN_LABEL

FLEET_RESOURCES = {each.plural: each for each in (known.PODS, known.CONFIGMAPS, known.SECRETS)}

_NEED_OBJECTS = ("get", "patch")
_LARGEST_ANNOTATION = 250_000


@dataclass(frozen=True, slots=True)
class Plan:
    run: str
    profile: Profile
    resources: dict[str, ApiResource]
    """The resource for each name that the profile uses."""
    shards: int = 1
    speed: float = 1
    """The speed of the kubelets' clock, which follows a kubejam server's."""
    definitions: tuple[Object, ...] = ()
    """The profile's definitions that the server lacks. One that it has is used, and never deleted."""
    nodes_have_own_names: bool = False
    """Whether each node acts as `system:node:NAME`."""
    may_start_in_full: bool = True
    """Whether the user is allowed what a recent kubelet's start-up needs, such as a CSINode."""

    @property
    def name(self) -> str:
        return f"kubejam-{self.run}"

    @property
    def namespace(self) -> str:
        return self.profile.namespace or self.name

    def objects(self, resource: ApiResource) -> Objects:
        """Return what the profile says about a resource's objects. Lists and watches alone need none."""
        for objects in self.profile.objects:
            if self.resources[objects.resource].name == resource.name:
                return objects
        usual = Objects(resource=resource.name)
        return usual if self._needs_objects(resource) else Objects(resource=resource.name, count=0)

    def created_first(self) -> list[ApiResource]:
        """Return the resources whose objects are created before the load starts, for all shards."""
        distinct = {resource.name: resource for resource in self.resources.values()}
        return [resource for resource in distinct.values() if self.objects(resource).count]

    def written(self) -> list[ApiResource]:
        """Return every resource of the profile of which the run creates objects."""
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

    def shared_names(self, resource: ApiResource) -> list[str]:
        """Return the names of the objects that every shard reads and patches."""
        return [f"{self.name}-o{index}" for index in range(self.objects(resource).count)]

    def nodes(self, scale: float | None = None) -> list[Identity]:
        """Return the fleet's nodes in a step, by default in the last one."""
        if (fleet := self.profile.fleet) is None:
            return []
        return guest_nodes(
            scaled(fleet.nodes, scale or self.profile.scales[-1]), "kubejam", self.run, protobuf=True
        )

    def release(self) -> Release:
        assert self.profile.fleet is not None
        release = self.profile.fleet.kubelet_release()
        return release if self.may_start_in_full else replace(release, full_start_up=False)

    def pod_spec(self) -> Object:
        spec = templates.pod_spec(self.name)
        if self.profile.pod_resources is not None:
            given = msgspec.to_builtins(self.profile.pod_resources)
            spec["containers"][0]["resources"] = {
                kind: {name: str(amount) for name, amount in amounts.items()}
                for kind, amounts in given.items()
            }
        return spec

    def template(self, resource: ApiResource) -> Object:
        given = self.objects(resource).template
        if given is None:
            return templates.template(resource.name, self.name, self.namespace, self.pod_spec())
        return given

    def factory(self, resource: ApiResource, owner: str = "") -> Factory:
        sizes = self.objects(resource).size
        return Factory(resource, self.template(resource), sizes, self.run, self.namespace, owner)

    def fleet_factory(self, plural: str, shard: int) -> Factory:
        assert self.profile.fleet is not None
        sizes = 0 if plural == "pods" else self.profile.fleet.size
        return Factory(FLEET_RESOURCES[plural], {}, sizes, self.run, self.namespace, f"s{shard}")

    def check(self) -> None:
        profile = self.profile
        names = [self.resources[each.resource].name for each in self.profile.objects]
        uses = [(each.resource, each.verb.removesuffix("-list")) for each in profile.requests]
        uses += [(each.resource, verb) for each in profile.watches for verb in ("list", "watch")]
        for resource, verb in [(self.resources[name], verb) for name, verb in uses]:
            if verb not in resource.verbs:
                raise BadInput(f"{resource.name} cannot take a {verb}, only: {', '.join(resource.verbs)}")
        for entry in profile.requests:
            if entry.verb == "create":
                self._check_encoding(entry)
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
            if size_bounds(objects.size)[1] > _LARGEST_ANNOTATION and resource.name not in (
                "configmaps",
                "secrets",
            ):
                raise BadInput(
                    f"objects: the size of {resource.name} must be at most {_LARGEST_ANNOTATION} bytes"
                )

    def content_type(self, entry: Requests) -> str:
        """Return the encoding of an entry's new objects. A custom resource has only JSON."""
        resource = self.resources[entry.resource]
        wanted = (entry.encoding or self.profile.encoding) == "protobuf"
        return media.PROTOBUF if wanted and message_for(resource.api_version, resource.kind) else media.JSON

    def _check_encoding(self, entry: Requests) -> None:
        resource = self.resources[entry.resource]
        try:
            media.encode(self.factory(resource).make(self.name), self.content_type(entry))
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            problem = (
                f"the template of {resource.name} cannot be sent as protobuf; has a field the wrong type?"
            )
            raise BadInput(f"objects: {problem} ({error})") from None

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
