"""Compares what a ServiceAccount has asked for with what it holds, and finds the roles that it needs."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, product

from msgspec.structs import replace

from kubejam_apiserver.auth import default_policy, rules
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.findings import Permission, RbacReport, verbs_by_target
from kubejam_apiserver.auth.rbac import GROUP
from kubejam_apiserver.auth.usage import MOST_ACTIONS
from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.users import User, service_account
from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object

_HELD_BY_EVERY_ACCOUNT = (
    "system:basic-user",
    "system:discovery",
    "system:public-info-viewer",
    "system:service-account-issuer-discovery",
)
_ABOUT_ONE_NAME = ("approve", "bind", "escalate", "impersonate", "sign")
_MOST_COMPARED = 10_000


def make_report(authorizer: Authorizer, registry: Registry, namespace: str, name: str) -> RbacReport:
    user = service_account(namespace, name)
    common = default_policy.cluster_rules(*_HELD_BY_EVERY_ACCOUNT)
    used = list(authorizer.usage.actions(user, allowed=True))
    denied = list(authorizer.usage.actions(user, allowed=False))
    if not used and not denied and registry.peek("serviceaccounts", namespace, name) is None:
        raise BadInput(f'there is no ServiceAccount "{name}" in the namespace "{namespace}"')
    needed = {
        _permission(each)
        for action, names in used
        if not rules.allows(common, action)
        for each in _needed(authorizer, user, action, names)
    }
    notes = [] if used or denied else ["This ServiceAccount has made no request."]
    if not authorizer.enforcing:
        notes.append("RBAC is not enforced on this cluster, so nothing was denied.")
    if left_out := authorizer.usage.left_out:
        notes.append(
            f"This may be incomplete: the server counts {MOST_ACTIONS} different actions of all "
            f"ServiceAccounts together, and had no room for {left_out} requests."
        )
    held = []
    for scope in ("", *authorizer.rbac.bound_namespaces()):
        for grant in authorizer.rbac.grants_within(user, scope):
            notes += [f"{grant.source} grants nothing: {grant.error}."] if grant.error else []
            held += [rules.permissions(rule, scope) for rule in grant.rules if rule not in common]
    compared = list(islice(chain.from_iterable(held), _MOST_COMPARED + 1))
    if len(compared) > _MOST_COMPARED:
        notes.append(f"Only the first {_MOST_COMPARED} permissions that it holds were checked for use.")
    return RbacReport(
        user=user.name,
        manifests=list(_manifests(namespace, name, needed)),
        denied=sorted(
            {_permission(action._replace(name=each)) for action, names in denied for each in names}
        ),
        unused=sorted({*map(_permission, compared)} - {*_exercised(used)}),
        notes=notes,
    )


def _permission(asked: RequestAttributes) -> Permission:
    resource = asked.full_resource if asked.path is None else asked.path
    return Permission(
        namespace=asked.namespace, group=asked.group, resource=resource, name=asked.name, verb=asked.verb
    )


def _needed(
    authorizer: Authorizer, user: User, action: RequestAttributes, names: set[str]
) -> list[RequestAttributes]:
    """Names differ from run to run, so they are kept only where the account's own rules go by name."""
    named = [action._replace(name=name) for name in names]
    by_name = action.verb in _ABOUT_ONE_NAME or (
        not authorizer.rbac.authorize(user, action).allowed
        and all(authorizer.rbac.authorize(user, each).allowed for each in named)
    )
    chosen = named if by_name and "" not in names else [action]
    # A request for a Namespace counts as being in it, but a Role there would go with that Namespace.
    return [each._replace(namespace="") if each.resource == "namespaces" else each for each in chosen]


def _exercised(used: Iterable[tuple[RequestAttributes, set[str]]]) -> Iterator[Permission]:
    """Yield every permission without a wildcard that would have allowed one of the requests."""
    for action, names in used:
        for namespace, name in product({"", action.namespace}, {"", *names}):
            yield _permission(action._replace(namespace=namespace, name=name))


def _manifests(namespace: str, name: str, needed: set[Permission]) -> Iterator[Object]:
    by_scope: dict[str, list[Permission]] = {}
    for each in sorted(needed):
        wider = {replace(each, namespace=""), replace(each, name=""), replace(each, namespace="", name="")}
        if needed.isdisjoint(wider - {each}):
            by_scope.setdefault(each.namespace, []).append(each)
    role = f"{namespace}-{name}-minimal"
    for scope, permissions in by_scope.items():
        kind = "Role" if scope else "ClusterRole"
        meta = {"name": role} | ({"namespace": scope} if scope else {})
        yield {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": meta, "rules": _rules(permissions)}
        yield {
            "apiVersion": f"{GROUP}/v1",
            "kind": f"{kind}Binding",
            "metadata": dict(meta),
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }


def _rules(permissions: Iterable[Permission]) -> list[Object]:
    """Return one rule for each set of resources in a group that need the same verbs."""
    resources: dict[tuple[bool, str, str, tuple[str, ...]], list[str]] = {}
    for target, verbs in verbs_by_target(permissions).items():
        key = target.resource.startswith("/"), target.group, target.name, tuple(verbs)
        resources.setdefault(key, []).append(target.resource)
    return [
        ({"nonResourceURLs": found} if is_path else {"apiGroups": [group], "resources": found})
        | ({"resourceNames": [name]} if name else {})
        | {"verbs": list(verbs)}
        for (is_path, group, name, verbs), found in sorted(resources.items())
    ]
