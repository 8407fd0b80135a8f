"""What a run must be allowed to do. The same list is checked beforehand, and granted to a Job."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubejam.load.objects.resources import (
    ACCOUNTS,
    CSI_NODES,
    DEFINITIONS,
    EVENTS,
    LEASES,
    NAMESPACES,
    NODES,
    PODS,
    RESOURCE_SLICES,
)
from kubejam.load.plan import FLEET_RESOURCES, Plan
from kubejam.load.profile import Fleet, User
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import a_few_at_a_time
from kubejam_kubelet.impersonation import NODES_GROUP, node_user
from kubejam_wire.kube.client import REQUEST_ERRORS, Client
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import LEASE_NAMESPACE

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_ACCOUNT = re.compile("system:serviceaccount:([^:]+):([^:]+)")


class Need(NamedTuple):
    namespace: str
    """It is empty for the whole cluster."""
    group: str
    resource: str
    """The plural with any subresource, as in `pods/status`."""
    verb: str
    name: str = ""
    """The one object that the need is about, or empty for all."""


class Place(NamedTuple):
    """A collection in which the run leaves objects."""

    resource: ApiResource
    namespace: str | None

    def needs(self, verbs: str, subresource: str = "") -> list[Need]:
        namespace = self.namespace if self.namespace and self.resource.namespaced else ""
        name = f"{self.resource.plural}/{subresource}".rstrip("/")
        return [Need(namespace, self.resource.group, name, verb) for verb in verbs.split()]


_START_UP_PLACES = (Place(CSI_NODES, None), Place(EVENTS, "default"))


def places(plan: Plan) -> list[Place]:
    """Return where the run creates objects, in the order in which those are deleted."""
    profile = plan.profile
    resources = plan.written()
    more = []
    if (fleet := profile.fleet) is not None:
        if fleet.pods_per_node:
            resources += [PODS, *(FLEET_RESOURCES[plural] for plural in fleet.mounts), EVENTS]
        resources.append(NODES)
        if fleet.kubelet_release().lease:
            more.append(Place(LEASES, LEASE_NAMESPACE))
        if plan.release().full_start_up:
            more += _START_UP_PLACES
    resources += [ACCOUNTS] * plan.has_pods + [DEFINITIONS] * bool(plan.definitions)
    resources += [NAMESPACES] * (profile.namespace is None)
    distinct = {resource.name: resource for resource in resources}
    return [Place(resource, plan.namespace) for resource in distinct.values()] + more


def of_users(plan: Plan) -> dict[User, set[Need]]:
    """Return what the profile's requests and watches need, for each user that they are sent as."""
    needs: defaultdict[User, set[Need]] = defaultdict(set)
    for entry in plan.profile.requests:
        place = Place(plan.resources[entry.resource], None if entry.all_namespaces else plan.namespace)
        needs[entry.acting_as].update(place.needs(entry.verb.removesuffix("-list")))
        if entry.verb == "delete":
            needs[User()].update(place.needs("create"))
    for watches in plan.profile.watches:
        place = Place(plan.resources[watches.resource], plan.namespace)
        needs[watches.acting_as].update(place.needs("list watch"))
        needs[User()].update(place.needs("list"))
    return dict(needs)


def of_shards(plan: Plan) -> set[Need]:
    """Return what a shard needs under its own name, apart from the right to impersonate."""
    needs = of_users(plan).get(User(), set())
    if (fleet := plan.profile.fleet) is not None:
        needs.update(_of_pods(fleet, plan.namespace))
        if not plan.nodes_have_own_names:
            needs.update(_of_kubelets(fleet, plan.namespace))
            needs.update(of_full_start_up(plan) if plan.release().full_start_up else ())
    return needs


def of_full_start_up(plan: Plan) -> set[Need]:
    """Return what the user needs so that nodes can make all the start-up requests of a recent kubelet."""
    csi_nodes, events = _START_UP_PLACES
    needs = {*csi_nodes.needs("create list delete"), *events.needs("create list delete")}
    if not plan.nodes_have_own_names:
        needs |= {*csi_nodes.needs("get"), *events.needs("patch")}
        needs.update(Place(RESOURCE_SLICES, None).needs("deletecollection"))
    return needs


def of_impersonation(plan: Plan) -> set[Need]:
    users = [user for user in of_users(plan) if user.name]
    if plan.nodes_have_own_names:
        users += (User(node_user(node), (NODES_GROUP,)) for node in plan.nodes())
    needs = {Need("", "", "groups", "impersonate", group) for user in users for group in user.groups}
    for user in users:
        if account := _ACCOUNT.fullmatch(user.name):
            needs.add(Need(account[1], "", "serviceaccounts", "impersonate", account[2]))
        else:
            needs.add(Need("", "", "users", "impersonate", user.name))
    return needs


def of_run(plan: Plan, cleaned: Iterable[Place]) -> set[Need]:
    needs = of_shards(plan).union(*(place.needs("create list delete") for place in cleaned))
    needs.update(Place(PODS, None).needs("list") if plan.profile.fleet else ())  # For others' pods.
    return needs.union(Place(DEFINITIONS, None).needs("get") if plan.definitions else ())


def _of_pods(fleet: Fleet, namespace: str) -> Iterator[Need]:
    if fleet.pods_per_node:
        yield from Place(PODS, namespace).needs("create list watch delete")
        verbs = "create" + " delete" * bool(fleet.churn) + " patch" * bool(fleet.updates)
        for plural in set(fleet.mounts):
            yield from Place(FLEET_RESOURCES[plural], namespace).needs(verbs)


def _of_kubelets(fleet: Fleet, namespace: str) -> Iterator[Need]:
    release = fleet.kubelet_release()
    yield from Place(NODES, None).needs("create get list watch") + Place(NODES, None).needs("patch", "status")
    yield from Place(PODS, None).needs("list watch")
    for path, _ in release.standing_watches:
        _, kind, group, *_, plural = path.split("/")
        yield from (Need("", group if kind == "apis" else "", plural, verb) for verb in ("list", "watch"))
    if release.lease:
        yield from Place(LEASES, LEASE_NAMESPACE).needs("create get update")
    if fleet.pods_per_node:
        pods = Place(PODS, namespace)
        yield from pods.needs("get delete") + pods.needs("patch", "status")
        yield from Place(EVENTS, namespace).needs("create patch")
        reads = "list watch" if release.strategy == "watch" else "get"
        for plural in set(fleet.mounts):
            yield from Place(FLEET_RESOURCES[plural], namespace).needs(reads)


def grouped(needs: Iterable[Need]) -> dict[tuple[str, str, str], list[str]]:
    """Return the verbs, by namespace, group and resource."""
    verbs: dict[tuple[str, str, str], list[str]] = {}
    for need in sorted(needs):
        verbs.setdefault(need[:3], []).append(need.verb)
    return verbs


async def missing(client: Client, needs: set[Need]) -> set[Need]:
    refused: set[Need] = set()

    async def ask(need: Need) -> None:
        resource, _, subresource = need.resource.partition("/")
        attributes = need._asdict() | {"resource": resource, "subresource": subresource}
        review = await client.post(_REVIEWS, {"spec": {"resourceAttributes": attributes}})
        if not review["status"].get("allowed"):
            refused.add(need)

    try:
        await a_few_at_a_time(needs, ask)
    except REQUEST_ERRORS as error:
        raise CannotRun(f"cannot check the permissions: {error}") from error
    return refused


def name(needs: Iterable[Need]) -> str:
    return "; ".join(
        f"{', '.join(verbs)} {resource}{'.' * bool(group)}{group} "
        + (f"in the namespace {namespace}" if namespace else "in the whole cluster")
        for (namespace, group, resource), verbs in grouped(needs).items()
    )
