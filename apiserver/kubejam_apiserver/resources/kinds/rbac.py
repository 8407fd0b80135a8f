"""Role, ClusterRole, RoleBinding and ClusterRoleBinding."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_SUBDOMAIN,
    PATH_SEGMENT,
    Check,
    anything,
    by_value,
    each,
    fields,
    invalid,
    one_of,
    required,
    unless_empty,
)
from kubejam_apiserver.resources.defaults import RBAC_GROUP
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR
from kubejam_wire.kube.objects import Object

_RESOURCE_RULE = fields(
    apiGroups=required(detail="resource rules must supply at least one api group"),
    resources=required(detail="resource rules must supply at least one resource"),
)


def _check_rule(path: str, rule: Object) -> Causes:
    if not rule["verbs"]:
        yield causes.required(f"{path}.verbs", "verbs must contain at least one value")
    if "nonResourceURLs" not in rule:
        yield from _RESOURCE_RULE(path, rule)
    elif rule.keys() & {"apiGroups", "resources", "resourceNames"}:
        problem = "rules cannot apply to both regular resources and non-resource URLs"
        yield causes.invalid(f"{path}.nonResourceURLs", rule["nonResourceURLs"], problem)


def _check_aggregated_selector(path: str, selector: Object) -> Causes:
    if problems := list(LABEL_SELECTOR(path, selector)):
        yield from problems
        yield causes.invalid(path, selector, "invalid label selector.")


_ROLE = fields(
    rules=each(
        fields(nonResourceURLs=invalid("namespaced rules cannot apply to non-resource URLs")), _check_rule
    )
)
_CLUSTER_ROLE = fields(
    rules=each(_check_rule),
    aggregationRule=fields(
        clusterRoleSelectors=required(
            each(_check_aggregated_selector),
            detail="at least one clusterRoleSelector required if aggregationRule is non-nil",
        )
    ),
)


def _binding(*role_kinds: str, account_namespace: Check = anything) -> Check:
    person = fields(apiGroup=one_of(RBAC_GROUP))
    account = fields(name=unless_empty(DNS_SUBDOMAIN), apiGroup=one_of(""), namespace=account_namespace)
    subjects = {"ServiceAccount": account, "User": person, "Group": person}
    return fields(
        roleRef=fields(apiGroup=one_of(RBAC_GROUP), kind=one_of(*role_kinds), name=required(PATH_SEGMENT)),
        subjects=each(fields(by_value("kind", subjects), name=required(), kind=one_of(*subjects))),
    )


class _Rbac(BuiltinKind):
    created_by_update = True
    name_rule = staticmethod(names.path_segment)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        if obj.get("roleRef") != old.get("roleRef"):
            yield causes.invalid("roleRef", obj["roleRef"], "cannot change roleRef")


KINDS = {
    "clusterrolebindings": _Rbac(checks=_binding("ClusterRole", account_namespace=required())),
    "clusterroles": _Rbac(checks=_CLUSTER_ROLE),
    "rolebindings": _Rbac(checks=_binding("Role", "ClusterRole")),
    "roles": _Rbac(checks=_ROLE),
}
