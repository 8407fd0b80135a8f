"""FlowSchema and PriorityLevelConfiguration, which configure API Priority and Fairness."""

import math

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    Check,
    between,
    by_value,
    each,
    fields,
    first_of,
    forbidden,
    missing,
    must,
    one_of,
    present,
    required,
    unique,
    when,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import USER_METADATA
from kubejam_apiserver.resources.kinds.webhooks import wildcard_alone
from kubejam_wire.kube.objects import Object

_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch")
_HASH_BITS = 60
_SUBJECT_FIELDS = {"Group": "group", "ServiceAccount": "serviceAccount", "User": "user"}
_SUBJECTS = {
    "group": fields(name=required()),
    "serviceAccount": fields(name=required(when("*".__ne__, DNS_SUBDOMAIN)), namespace=required(DNS_LABEL)),
    "user": fields(name=required()),
}


def _check_subject(path: str, subject: Object) -> Causes:
    kind = subject["kind"]
    yield from one_of(*_SUBJECT_FIELDS)(f"{path}.kind", kind)
    for other_kind, field in _SUBJECT_FIELDS.items() if kind in _SUBJECT_FIELDS else ():
        if other_kind == kind:
            check = present(_SUBJECTS[field], detail=f"{field} is required when subject kind is '{kind}'")
            yield from check(f"{path}.{field}", subject.get(field))
        elif field in subject:
            yield causes.forbidden(
                f"{path}.{field}", f"{field} is forbidden when subject kind is not '{other_kind}'"
            )


def _listing(what: str, *checks: Check) -> Check:
    """Return the check of a list that is either `*` alone, or one or more items that pass the checks."""
    return required(
        wildcard_alone(what),
        when(lambda items: "*" not in items, *checks),
        detail=f"{what} must contain at least one value",
    )


def _check_verbs(path: str, verbs: list[str]) -> Causes:
    if not set(verbs) <= set(_VERBS):
        yield causes.unsupported(path, verbs, _VERBS)


_URL = first_of(
    must(lambda url: url.startswith("/"), "must start with slash"),
    must(lambda url: " " not in url, "must not contain white-space"),
    must(lambda url: "//" not in url, "must not contain double slash"),
    must(lambda url: "*" not in url.removesuffix("/*"), "wildcard can only do suffix matching"),
)
_RESOURCE_RULE = fields(
    when(
        lambda rule: not rule.get("clusterScope"),
        fields(
            namespaces=required(
                detail="resource rules that are not cluster scoped must supply at least one namespace"
            )
        ),
    ),
    verbs=_listing("verbs", _check_verbs),
    apiGroups=_listing("api groups"),
    resources=_listing("resources"),
    namespaces=first_of(wildcard_alone("namespaces"), each(when("*".__ne__, DNS_LABEL))),
)
_RULE = fields(
    when(
        lambda rule: "resourceRules" not in rule and "nonResourceRules" not in rule,
        missing("at least one of resourceRules and nonResourceRules has to be non-empty"),
    ),
    subjects=required(each(_check_subject), detail="subjects must contain at least one value"),
    resourceRules=each(_RESOURCE_RULE),
    nonResourceRules=each(
        fields(verbs=_listing("verbs", _check_verbs), nonResourceURLs=_listing("nonResourceURLs", each(_URL)))
    ),
)
_SCHEMA_SPEC = fields(
    matchingPrecedence=(
        must(lambda number: number > 0, "must be a positive value"),
        must(lambda number: number <= 10000, "must not be greater than 10000"),
    ),
    distinguisherMethod=lambda path, method: one_of("ByNamespace", "ByUser")(f"{path}.type", method["type"]),
    priorityLevelConfiguration=fields(name=required(DNS_SUBDOMAIN, detail="must reference a priority level")),
    rules=each(_RULE),
)


def _check_schema(path: str, schema: Object) -> Causes:
    yield from _SCHEMA_SPEC("spec", schema["spec"])
    if schema["spec"]["matchingPrecedence"] == 1 and schema["metadata"].get("name") != "exempt":
        yield causes.invalid(
            "spec.matchingPrecedence", 1, "only the schema named 'exempt' may have matchingPrecedence 1"
        )


def _check_hand_size(path: str, queuing: Object) -> Causes:
    at = f"{path}.handSize"
    hand = queuing["handSize"]
    queues = queuing["queues"]
    if hand <= 0:
        yield causes.invalid(at, hand, "must be positive")
    elif hand > queues:
        yield causes.invalid(at, hand, f"should not be greater than queues ({queues})")
    elif math.ceil(math.log2(queues) * hand) > _HASH_BITS:
        problem = (
            f"required entropy bits of deckSize {queues} and handSize {hand} should not be greater "
            f"than {_HASH_BITS}"
        )
        yield causes.invalid(at, hand, problem)


_IS_POSITIVE = must(lambda number: number > 0, "must be positive")
_QUEUING = fields(
    _check_hand_size,
    queueLengthLimit=_IS_POSITIVE,
    queues=(_IS_POSITIVE, must(lambda number: number <= 10**7, "must not be greater than 10000000")),
)
_SHARES = fields(
    nominalConcurrencyShares=must(lambda number: number >= 0, "must be a non-negative integer"),
    lendablePercent=between(0, 100),
    borrowingLimitPercent=must(lambda number: number >= 0, "if specified, must be a non-negative integer"),
)
_LIMIT_RESPONSES = {
    "Queue": fields(
        queuing=present(_QUEUING, detail="must not be empty if limited.limitResponse.type is Limited")
    ),
    "Reject": fields(queuing=forbidden("must be nil if limited.limitResponse.type is not Limited")),
}
_LIMITED = fields(
    _SHARES, limitResponse=fields(by_value("type", _LIMIT_RESPONSES), type=one_of(*_LIMIT_RESPONSES))
)
_LEVEL_TYPES = {
    "Exempt": fields(limited=forbidden("must be nil if the type is not Limited"), exempt=_SHARES),
    "Limited": fields(
        exempt=forbidden("must be nil if the type is Limited"),
        limited=present(_LIMITED, detail="must not be empty when type is Limited"),
    ),
}


def _check_level(path: str, level: Object) -> Causes:
    spec = level["spec"]
    if (level["metadata"].get("name") == "exempt") != (spec["type"] == "Exempt"):
        yield causes.invalid("spec.type", spec["type"], "must be 'Exempt' if and only if `name` is 'exempt'")
    yield from fields(by_value("type", _LEVEL_TYPES), type=one_of(*_LEVEL_TYPES))("spec", spec)


class _FlowControl(BuiltinKind):
    has_generation = True
    metadata_fixed_in_status = USER_METADATA
    status_checks = staticmethod(fields(conditions=(unique("type"), each(fields(type=required())))))


KINDS = {
    "flowschemas": _FlowControl(checks=_check_schema),
    "prioritylevelconfigurations": _FlowControl(checks=_check_level),
}
