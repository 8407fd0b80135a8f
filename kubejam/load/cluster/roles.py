"""Roles and bindings that give one subject exactly the permissions that it needs."""

from collections.abc import Collection, Iterator

from kubejam.load.cluster.permissions import Need, Place, grouped
from kubejam.load.plan import Plan
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object

RBAC = "rbac.authorization.k8s.io"

_ROLE_AND_BINDING = {
    namespaced: (
        ApiResource(f"{RBAC}/v1", f"{prefix.lower()}roles", f"{prefix}Role", namespaced),
        ApiResource(f"{RBAC}/v1", f"{prefix.lower()}rolebindings", f"{prefix}RoleBinding", namespaced),
    )
    for namespaced, prefix in ((True, ""), (False, "Cluster"))
}


def role_places(needs: Collection[Need]) -> list[Place]:
    scopes = sorted({need.namespace for need in needs})
    return [Place(resource, scope or None) for scope in scopes for resource in _ROLE_AND_BINDING[bool(scope)]]


def role_manifests(
    plan: Plan, name: str, subject: Object, needs: Collection[Need]
) -> Iterator[tuple[Place, Object]]:
    """Yield a role and its binding for each namespace among the needs, and for the whole cluster."""
    for scope in sorted({need.namespace for need in needs}):
        role, binding = _ROLE_AND_BINDING[bool(scope)]
        here = [need for need in needs if need.namespace == scope]
        rules = [
            {"apiGroups": [group], "resources": [resource], "verbs": verbs}
            for (_, group, resource), verbs in grouped(need for need in here if not need.name).items()
        ]
        by_name: dict[tuple[str, str, str], list[str]] = {}
        for need in sorted(need for need in here if need.name):
            by_name.setdefault((need.group, need.resource, need.verb), []).append(need.name)
        rules += (
            {"apiGroups": [group], "resources": [resource], "verbs": [verb], "resourceNames": names}
            for (group, resource, verb), names in by_name.items()
        )
        reference = {"apiGroup": RBAC, "kind": role.kind, "name": name}
        yield Place(role, scope), plan.manifest(role, name, rules=rules)
        yield Place(binding, scope), plan.manifest(binding, name, roleRef=reference, subjects=[subject])
