"""The kinds that set limits: LimitRange, ResourceQuota and PodDisruptionBudget."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.resources.budgets import check_amount
from kubejam_apiserver.resources.checks import (
    NOT_NEGATIVE,
    QUALIFIED_NAME,
    all_of,
    by_value,
    each,
    fields,
    first_of,
    invalid,
    must,
    one_of,
    required,
    unique,
    when,
)
from kubejam_apiserver.resources.kinds import compute
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import CONDITIONS, LABEL_SELECTOR
from kubejam_wire.kube.objects import Object

_LIMIT_LISTS = ("max", "min", "default", "defaultRequest", "maxLimitRequestRatio")
# Each row names a lower and an upper bound, the one that is blamed if they cross, and the message.
_LIMIT_ORDER = (
    ("min", "max", "min", "min value {} is greater than max value {}"),
    ("min", "defaultRequest", "defaultRequest", "min value {} is greater than default request value {}"),
    ("defaultRequest", "max", "defaultRequest", "default request value {} is greater than max value {}"),
    (
        "defaultRequest",
        "default",
        "defaultRequest",
        "default request value {} is greater than default limit value {}",
    ),
    ("min", "default", "default", "min value {} is greater than default value {}"),
    ("default", "max", "default", "default value {} is greater than max value {}"),
)
_LIMIT_TYPE = first_of(
    QUALIFIED_NAME,
    must(
        lambda name: "/" in name or name in ("Pod", "Container", "PersistentVolumeClaim"),
        "must be a standard limit type or fully qualified",
    ),
)


def _check_limit(path: str, item: Object) -> Causes:
    yield from _LIMIT_TYPE(f"{path}.type", item["type"])
    of_containers = item["type"] in ("Pod", "Container")
    check_name = compute.check_container_resource if of_containers else compute.RESOURCE_NAME
    amounts: dict[str, dict[str, str]] = {}
    for field in _LIMIT_LISTS:
        if field in item and item["type"] == "Pod" and field.startswith("default"):
            yield causes.forbidden(f"{path}.{field}", "may not be specified when `type` is 'Pod'")
            continue
        for name, amount in item.get(field, {}).items():
            yield from check_name(f"{path}.{field}[{name}]", name)
            amounts.setdefault(name, {})[field] = amount
    if item["type"] == "PersistentVolumeClaim" and not amounts.get("storage", {}).keys() & {"min", "max"}:
        yield causes.required(
            f"{path}.limits", "either minimum or maximum storage value is required, but neither was provided"
        )
    for name, given in amounts.items():
        yield from _check_bounds(path, name, given)


def _check_bounds(path: str, name: str, given: dict[str, str]) -> Causes:
    """Check that the bounds for one resource are consistent. `given` holds each bound by its field."""
    value = {field: parse_quantity(amount) for field, amount in given.items()}
    for low, high, blamed, problem in _LIMIT_ORDER:
        if low in value and high in value and value[low] > value[high]:
            yield causes.invalid(
                f"{path}.{blamed}[{name}]", given[blamed], problem.format(given[low], given[high])
            )
    if ratio := given.get("maxLimitRequestRatio"):
        at = f"{path}.maxLimitRequestRatio[{name}]"
        if parse_quantity(ratio) < 1:
            yield causes.invalid(at, ratio, f"ratio {ratio} is less than 1")
        if (
            value.get("min")
            and "max" in value
            and parse_quantity(ratio) > (widest := value["max"] / value["min"])
        ):
            yield causes.invalid(at, ratio, f"ratio {ratio} is greater than max/min = {float(widest):f}")
    if (
        not compute.can_overcommit(name)
        and "default" in value
        and value.get("defaultRequest", value["default"]) != value["default"]
    ):
        problem = (
            f"default value {given['default']} must equal to defaultRequest value "
            f"{given['defaultRequest']} in {name}"
        )
        yield causes.invalid(f"{path}.defaultRequest[{name}]", given["defaultRequest"], problem)


_POD_QUOTAS = {"pods", *(side + name for side in ("", "requests.", "limits.") for name in ("cpu", "memory"))}
# Each scope, with the standard resources that a quota of that scope may limit.
_SCOPES = {
    "BestEffort": {"pods"},
    "NotBestEffort": _POD_QUOTAS,
    "Terminating": _POD_QUOTAS,
    "NotTerminating": _POD_QUOTAS,
    "PriorityClass": _POD_QUOTAS,
    "CrossNamespacePodAffinity": _POD_QUOTAS,
    "VolumeAttributesClass": {"persistentvolumeclaims", "requests.storage"},
}
_SCOPE_NEEDS_VALUES = fields(
    values=required(detail="must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
)
_SCOPE_TAKES_NO_VALUES = fields(
    values=invalid("must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
)
_SCOPE_EXPRESSION = all_of(
    when(
        lambda expression: (
            expression["scopeName"] in _SCOPES.keys() - {"PriorityClass", "VolumeAttributesClass"}
        ),
        fields(
            operator=must(
                "Exists".__eq__,
                "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, "
                "ResourceQuotaScopeNotTerminating, "
                "ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or "
                "ResourceQuotaScopeCrossNamespacePodAffinity",
            )
        ),
    ),
    by_value(
        "operator",
        dict.fromkeys(("In", "NotIn"), _SCOPE_NEEDS_VALUES)
        | dict.fromkeys(("Exists", "DoesNotExist"), _SCOPE_TAKES_NO_VALUES),
        fields(operator=invalid("not a valid selector operator")),
    ),
)


def _check_quota_amounts(path: str, amounts: Object) -> Causes:
    for name, amount in amounts.items():
        at = f"{path}[{name}]"
        yield from compute.RESOURCE_NAME(at, name)
        if "/" not in name and not compute.is_quota_resource(name):
            yield causes.invalid(at, name, "must be a standard resource for quota")
        yield from compute.check_amount_of(name, at, amount)


def _check_scopes(path: str, spec: Object) -> Causes:
    standard = {name for name in spec.get("hard", ()) if compute.is_quota_resource(name)}
    expressions = spec.get("scopeSelector", {}).get("matchExpressions", [])
    selector_path = f"{path}.scopeSelector.matchExpressions"
    yield from each(_SCOPE_EXPRESSION, indexed=False)(selector_path, expressions)
    for at, name_at, scopes in (
        (f"{path}.scopes", f"{path}.scopes", spec.get("scopes", [])),
        (
            selector_path,
            f"{selector_path}.scopeName",
            [expression["scopeName"] for expression in expressions],
        ),
    ):
        for scope in dict.fromkeys(scopes):
            if scope not in _SCOPES:
                yield causes.invalid(name_at, scopes, "unsupported scope")
            elif not standard <= _SCOPES[scope]:
                yield causes.invalid(at, scopes, "unsupported scope applied to resource")
            if scope in _SCOPES and f"Not{scope}" in scopes:
                yield causes.invalid(at, scopes, "conflicting scopes")


class ResourceQuota(BuiltinKind):
    returns_deleted = True
    checks = staticmethod(fields(spec=fields(_check_scopes, hard=_check_quota_amounts)))
    status_checks = staticmethod(fields(hard=_check_quota_amounts, used=_check_quota_amounts))

    def validate_update(self, obj: Object, old: Object) -> Causes:
        if set(obj["spec"].get("scopes", ())) != set(old["spec"].get("scopes", ())):
            yield causes.invalid("spec.scopes", obj["spec"].get("scopes"), "field is immutable")


_BUDGET_SPEC = fields(
    must(
        lambda spec: "minAvailable" not in spec or "maxUnavailable" not in spec,
        "minAvailable and maxUnavailable cannot be both set",
    ),
    minAvailable=check_amount,
    maxUnavailable=check_amount,
    selector=LABEL_SELECTOR,
    unhealthyPodEvictionPolicy=one_of("AlwaysAllow", "IfHealthyBudget"),
)
_BUDGET_COUNTS = ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods")

KINDS = {
    "limitranges": BuiltinKind(
        created_by_update=True, checks=fields(spec=fields(limits=(each(_check_limit), unique("type"))))
    ),
    "poddisruptionbudgets": BuiltinKind(
        has_generation=True,
        needs_version_to_update=True,
        finalizers_need_domain=False,
        name_rule=names.path_segment,
        checks=fields(spec=_BUDGET_SPEC),
        status_checks=fields(conditions=CONDITIONS, **dict.fromkeys(_BUDGET_COUNTS, NOT_NEGATIVE)),
    ),
    "resourcequotas": ResourceQuota(),
}
