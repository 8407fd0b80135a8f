"""The users that a profile's entries act as: what they are granted, and whether they are exempt."""

import asyncio
from contextlib import suppress

from kubejam.load.cluster import permissions
from kubejam.load.cluster.permissions import Need, Place
from kubejam.load.cluster.requests import REQUEST_TIMEOUT, create
from kubejam.load.cluster.roles import RBAC, role_manifests, role_places
from kubejam.load.measure.call import LEVEL_HEADER
from kubejam.load.plan import Plan
from kubejam.load.profile import User
from kubejam_base.errors import CannotRun
from kubejam_kubelet.impersonation import impersonating
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, Client, connect
from kubejam_wire.kube.objects import Object, dig

_PRIORITY_LEVELS = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
_GRANT_TAKES_EFFECT_WITHIN = 30.0
_POLL = 0.1


def grants(plan: Plan) -> dict[User, set[Need]]:
    """Return what the run grants to each user. It grants nothing outside a namespace of its own."""
    if plan.profile.namespace is not None:
        return {}
    within = {
        user: {need for need in needs if need.namespace == plan.namespace}
        for user, needs in permissions.of_users(plan).items()
        if user.name
    }
    return {user: needs for user, needs in within.items() if needs}


def grant_places(plan: Plan) -> list[Place]:
    return role_places([need for needs in grants(plan).values() for need in needs])


async def missing_by_user(access: Access, plan: Plan) -> dict[User, set[Need]]:
    """Return what each named user lacks, apart from what the run will grant."""
    found = {}
    for user, needs in permissions.of_users(plan).items():
        if user.name:
            async with connect(impersonating(access, *user), timeout=REQUEST_TIMEOUT) as client:
                # The granted ones are asked about too, which shows whether the user can be impersonated.
                found[user] = await permissions.missing(client, needs) - grants(plan).get(user, set())
    return {user: needs for user, needs in found.items() if needs}


async def grant(client: Client, access: Access, plan: Plan) -> None:
    """Create the roles, and wait until the authorizer has seen them."""
    for number, (user, needs) in enumerate(grants(plan).items()):
        subject = {"apiGroup": RBAC, "kind": "User", "name": user.name}
        for place, manifest in role_manifests(plan, f"{plan.name}-user-{number}", subject, needs):
            await create(client, place.resource.path(place.namespace), manifest)
        try:
            async with (
                asyncio.timeout(_GRANT_TAKES_EFFECT_WITHIN),
                connect(impersonating(access, *user)) as as_user,
            ):
                while await permissions.missing(as_user, needs):
                    await asyncio.sleep(_POLL)
        except TimeoutError:
            raise CannotRun(f"the role for {user.name} has no effect; does the server use RBAC?") from None


async def priority_levels(client: Client) -> dict[str, Object]:
    """Return the PriorityLevelConfigurations by UID, or none if they cannot be read."""
    with suppress(*REQUEST_ERRORS):
        return {each["metadata"]["uid"]: each for each in (await client.list(_PRIORITY_LEVELS, {}))["items"]}
    return {}


async def exemption_warnings(access: Access, plan: Plan, levels: dict[str, Object]) -> list[str]:
    """Warn of each user whom API Priority and Fairness does not limit."""
    loads: dict[User, list[str]] = {}
    for entry in (*plan.profile.requests, *plan.profile.watches):
        loads[entry.acting_as] = ["requests and watches"]
    if plan.profile.fleet is not None and not plan.nodes_have_own_names:
        loads.setdefault(User(), []).append("nodes")
    warnings = []
    for user, parts in loads.items() if levels else ():
        if dig(levels.get(await _level_of(impersonating(access, *user))), "spec", "type") == "Exempt":
            who = user.name or "the kubeconfig's user"
            advice = "Give the entries a `user`." if "nodes" not in parts else ""
            warnings.append(
                f"The {' and the '.join(parts)} of {who} are exempt from API Priority and Fairness, so "
                f"the server will not queue or reject them as it would real clients. {advice}".strip()
            )
    return warnings


async def _level_of(access: Access) -> str:
    """Return the UID of the priority level that the server gives to one request, or "" if it says none."""
    with suppress(*REQUEST_ERRORS, TimeoutError):
        async with connect(access) as client, asyncio.timeout(REQUEST_TIMEOUT):
            with client.pool.submit(client.prepare("GET", "/api")) as stream:
                await stream.response()
                return stream.header(LEVEL_HEADER) or ""
    return ""
