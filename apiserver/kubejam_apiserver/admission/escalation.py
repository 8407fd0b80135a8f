"""Keeps a user from granting permissions that it does not hold itself.

A user may write a role or a binding if it holds every permission that is granted, or if it has the
verb `escalate` on the role, or `bind` on the role that the binding refers to.
"""

import asyncio
from collections.abc import Iterable, Sequence

from kubejam_apiserver import status
from kubejam_apiserver.auth import rules
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.modes import NOT_ENFORCED
from kubejam_apiserver.auth.rbac import GROUP
from kubejam_apiserver.causes import show
from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.users import MASTERS, User
from kubejam_wire.kube.objects import Object, dig

MOST_PERMISSIONS = 100_000
"""A small rule can multiply out to billions of permissions, and each one is compared."""

_COMPARED_PER_TURN = 200
_MOST_NOTED = 1000
_EVERYTHING = RequestAttributes("*", "*", "*"), RequestAttributes("*", path="*")
_NOT_GRANTING = ("ownerReferences", "finalizers", "managedFields", "resourceVersion")
_GO_NAMES = {
    "apiGroups": "APIGroups",
    "resources": "Resources",
    "nonResourceURLs": "NonResourceURLs",
    "resourceNames": "ResourceNames",
    "verbs": "Verbs",
}


class EscalationPrevention(Plugin):
    """The real server makes this check after mutating admission and before validation."""

    OPERATIONS = ("CREATE", "UPDATE")

    def __init__(self, authorizer: Authorizer) -> None:
        self._authorizer = authorizer

    async def allocate(self, attributes: Attributes) -> None:
        if not self._authorizer.enforcing:
            attributes.warnings.append(NOT_ENFORCED)
        await _prevent_escalation(self._authorizer, attributes)


async def _prevent_escalation(authorizer: Authorizer, write: Attributes) -> None:
    """Raise StatusError if the write of a role or a binding grants more than its user may."""
    obj = write.obj
    if MASTERS in write.user.groups or (write.old and _granting_part(obj) == _granting_part(write.old)):
        return
    rbac = authorizer.rbac
    reference = obj.get("roleRef")
    granted = rbac.rules_of(reference, write.namespace) if reference else obj.get("rules") or ()
    aggregates = any(dig(each, "aggregationRule", "clusterRoleSelectors") for each in (obj, write.old))
    exemption = _exemption(write)
    if authorizer.authorize(write.user, exemption).allowed:
        # Without RBAC, what the user would need is what it grants, rather than the right to grant anything.
        listable = granted is not None and not aggregates and _count(granted) <= _MOST_NOTED
        for needed in (
            _permissions(granted or (), write) if listable and not authorizer.enforcing else [exemption]
        ):
            authorizer.usage.record(write.user, needed, allowed=True)
        return
    if granted is None:
        raise status.not_found(write.resource, exemption.name)
    grants = list(rbac.grants(write.user, write.namespace))
    held = [rule for grant in grants for rule in grant.rules]
    if all(rules.allows(held, each) for each in _EVERYTHING):
        return
    if missing := await _missing(authorizer, write, held, granted):
        errors = [grant.error for grant in grants if grant.error]
        raise status.forbidden(write.resource, write.name, _describe(write.user, missing, errors))
    if aggregates:
        why = "must have cluster-admin privileges to use the aggregationRule"
        raise status.forbidden(write.resource, write.name, why)


def _exemption(write: Attributes) -> RequestAttributes:
    """Return the permission that lets a user make this write whatever it holds itself."""
    if role := write.obj.get("roleRef"):
        return RequestAttributes("bind", GROUP, f"{role['kind'].lower()}s", "", write.namespace, role["name"])
    name = write.name if write.old is not None or write.upsert else ""  # The URL of a POST has no name.
    return RequestAttributes("escalate", GROUP, write.resource.plural, "", write.namespace, name)


def _count(granted: Sequence[Object]) -> int:
    return sum(map(rules.count_permissions, granted))


def _permissions(granted: Sequence[Object], write: Attributes) -> Iterable[RequestAttributes]:
    return (permission for rule in granted for permission in rules.permissions(rule, write.namespace))


def _granting_part(obj: Object) -> Object:
    """Return the object without the fields that the garbage collector must be free to change."""
    return obj | {
        "metadata": {key: value for key, value in obj["metadata"].items() if key not in _NOT_GRANTING}
    }


async def _missing(
    authorizer: Authorizer, write: Attributes, held: Sequence[Object], granted: Sequence[Object]
) -> list[RequestAttributes]:
    if _count(granted) > MOST_PERMISSIONS:
        why = f"kubejam checks at most {MOST_PERMISSIONS} permissions of a role for escalation"
        raise status.forbidden(write.resource, write.name, why)
    missing = []
    for number, permission in enumerate(_permissions(granted, write), 1):
        allowed = rules.allows(held, permission)
        authorizer.usage.record(write.user, permission, allowed=allowed)
        if not allowed:
            missing.append(permission)
        if number % _COMPARED_PER_TURN == 0:
            await asyncio.sleep(0)
    return missing


def _describe(user: User, missing: Sequence[RequestAttributes], errors: Sequence[str]) -> str:
    verbs: dict[RequestAttributes, list[str]] = {}
    for permission in missing:
        # The real server gathers the verbs of a resource, but gives each verb of a path its own line.
        target = permission._replace(verb="") if permission.path is None else permission
        verbs.setdefault(target, []).append(permission.verb)
    lines = "\n".join(sorted({_go_rule(rules.as_rule(target, found)) for target, found in verbs.items()}))
    who = f"user {show(user.name)} (groups={_go_list(user.groups)})"
    unresolved = f"; resolution errors: [{' '.join(errors)}]" if errors else ""
    return f"{who} is attempting to grant RBAC permissions not currently held:\n{lines}{unresolved}"


def _go_rule(rule: Object) -> str:
    return "{" + ", ".join(f"{_GO_NAMES[field]}:{_go_list(values)}" for field, values in rule.items()) + "}"


def _go_list(values: Sequence[str]) -> str:
    return f"[{' '.join(map(show, values))}]"
