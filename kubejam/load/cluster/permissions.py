"""What a run must be allowed to do. The same list is checked beforehand, and granted to a Job."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubejam.load.objects.resources import ACCOUNTS, DEFINITIONS, EVENTS, LEASES, NAMESPACES, NODES, PODS
from kubejam.load.plan import FLEET_RESOURCES, Plan
from kubejam.load.profile import Fleet
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import a_few_at_a_time
from kubejam_kubelet.releases import find_release
from kubejam_wire.kube.client import REQUEST_ERRORS, Client
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import LEASE_NAMESPACE

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Need(NamedTuple):
    namespace: str
    """Empty for the whole cluster."""
    group: str
    resource: str
    """With its subresource, as in `pods/status`."""
    verb: str


class Place(NamedTuple):
    """A collection in which the run leaves objects."""

    resource: ApiResource
    namespace: str | None

    def needs(self, verbs: str, subresource: str = "") -> list[Need]:
        namespace = self.namespace if self.namespace and self.resource.namespaced else ""
        name = f"{self.resource.plural}/{subresource}".rstrip("/")
        return [Need(namespace, self.resource.group, name, verb) for verb in verbs.split()]


def places(plan: Plan) -> list[Place]:
    """In the order in which they are cleaned."""
    profile = plan.profile
    resources = plan.written()
    more = []
    if (fleet := profile.fleet) is not None:
        if fleet.pods_per_node:
            resources += [PODS, *(FLEET_RESOURCES[plural] for plural in fleet.mounts), EVENTS]
        resources.append(NODES)
        if find_release(str(fleet.release)).lease:
            more.append(Place(LEASES, LEASE_NAMESPACE))
    resources += [ACCOUNTS] * plan.has_pods + [DEFINITIONS] * bool(plan.definitions)
    resources += [NAMESPACES] * (profile.namespace is None)
    distinct = {resource.name: resource for resource in resources}
    return [Place(resource, plan.namespace) for resource in distinct.values()] + more


def of_shards(plan: Plan) -> set[Need]:
    needs: set[Need] = set()
    for entry in plan.profile.requests:
        place = Place(plan.resources[entry.resource], None if entry.all_namespaces else plan.namespace)
        needs.update(
            place.needs({"watch-list": "watch", "delete": "create delete"}.get(entry.verb, entry.verb))
        )
    for watches in plan.profile.watches:
        needs.update(Place(plan.resources[watches.resource], plan.namespace).needs("list watch"))
    if plan.profile.fleet is not None:
        needs.update(_of_fleet(plan.profile.fleet, plan.namespace))
    return needs


def of_run(plan: Plan, cleaned: Iterable[Place]) -> set[Need]:
    needs = of_shards(plan).union(*(place.needs("create list delete") for place in cleaned))
    return needs.union(Place(DEFINITIONS, None).needs("get") if plan.definitions else ())


def _of_fleet(fleet: Fleet, namespace: str) -> Iterator[Need]:
    release = find_release(str(fleet.release), fleet.strategy)
    yield from Place(NODES, None).needs("create get list watch") + Place(NODES, None).needs("patch", "status")
    yield from Place(PODS, None).needs("list watch")
    for path, _ in release.standing_watches:
        _, kind, group, *_, plural = path.split("/")
        yield from (Need("", group if kind == "apis" else "", plural, verb) for verb in ("list", "watch"))
    if release.lease:
        yield from Place(LEASES, LEASE_NAMESPACE).needs("create get update")
    if fleet.pods_per_node:
        pods = Place(PODS, namespace)
        yield from pods.needs("create get delete") + pods.needs("patch", "status")
        yield from Place(EVENTS, namespace).needs("create patch")
        reads = "list watch" if release.strategy == "watch" else "get"
        verbs = f"create {reads}" + " delete" * bool(fleet.churn) + " patch" * bool(fleet.updates)
        for plural in set(fleet.mounts):
            yield from Place(FLEET_RESOURCES[plural], namespace).needs(verbs)


def grouped(needs: Iterable[Need]) -> dict[tuple[str, str, str], list[str]]:
    """The verbs, by namespace, group and resource."""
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
