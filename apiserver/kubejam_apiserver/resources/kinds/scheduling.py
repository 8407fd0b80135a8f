"""Checks the fields that say where a pod may run: affinity, topology spread and tolerations."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    LABEL_VALUE,
    POSITIVE,
    QUALIFIED_NAME,
    Check,
    all_of,
    between,
    by_value,
    each,
    fields,
    if_set,
    invalid,
    missing,
    one_of,
    or_else,
    reported_as,
    required,
    when,
)
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR, SET_OPERATORS, UNKNOWN_OPERATOR
from kubejam_wire.kube.objects import Object

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINT_EFFECT = one_of("NoSchedule", "PreferNoSchedule", "NoExecute")
PREEMPTION_POLICY = if_set(required(one_of("PreemptLowerPriority", "Never")))

_WEIGHT = between(1, 100, "must be in the range 1-100")


def _one_value(detail: str) -> Check:
    return fields(values=or_else([], when(lambda values: len(values) != 1, missing(detail))))


_COMPARISON = _one_value("must be specified single value when `operator` is 'Lt' or 'Gt'")
_NODE_EXPRESSION = all_of(
    by_value("operator", SET_OPERATORS | {"Gt": _COMPARISON, "Lt": _COMPARISON}, UNKNOWN_OPERATOR),
    fields(key=QUALIFIED_NAME),
)
_ONE_NODE = _one_value("must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
_NODE_FIELD = all_of(
    by_value("operator", {"In": _ONE_NODE, "NotIn": _ONE_NODE}, UNKNOWN_OPERATOR),
    by_value(
        "key",
        {"metadata.name": fields(values=each(DNS_SUBDOMAIN))},
        fields(key=invalid("not a valid field selector key")),
    ),
)
_PREFERRED_NODE_TERM = fields(matchExpressions=each(_NODE_EXPRESSION), matchFields=each(_NODE_FIELD))
NODE_SELECTOR = fields(
    nodeSelectorTerms=required(
        each(_PREFERRED_NODE_TERM, fields(matchExpressions=each(fields(values=each(LABEL_VALUE))))),
        detail="must have at least one node selector term",
    )
)


def _check_label_keys(path: str, term: Object) -> Causes:
    """Check the keys whose values a pod takes from its own labels and adds to the term's selector."""
    selector = term.get("labelSelector")
    keys = term.get("matchLabelKeys", [])
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if field in term and selector is None:
            yield causes.forbidden(f"{path}.{field}", "must not be specified when labelSelector is not set")
        elif field in term:
            yield from each(QUALIFIED_NAME)(f"{path}.{field}", term[field])
    positions = {key: index for index, key in enumerate(keys)}
    selected = set((selector or {}).get("matchLabels", ()))
    for expression in (selector or {}).get("matchExpressions", ()):
        if (key := expression["key"]) in positions and key in selected:
            problem = "exists in both matchLabelKeys and labelSelector"
            yield causes.invalid(f"{path}[{positions[key]}]", key, problem)
        selected.add(key)
    mismatched = set(term.get("mismatchLabelKeys", ()))
    for index, key in enumerate(keys):
        if key in mismatched:
            problem = "exists in both matchLabelKeys and mismatchLabelKeys"
            yield causes.invalid(f"{path}.matchLabelKeys[{index}]", key, problem)


_POD_TERM = fields(
    _check_label_keys,
    labelSelector=LABEL_SELECTOR,
    namespaceSelector=LABEL_SELECTOR,
    namespaces=reported_as("namespace", each(DNS_LABEL, indexed=False)),
    topologyKey=(required(detail="can not be empty"), QUALIFIED_NAME),
)
_POD_AFFINITY = fields(
    **{REQUIRED: each(_POD_TERM), PREFERRED: each(fields(weight=_WEIGHT, podAffinityTerm=_POD_TERM))}
)
AFFINITY = fields(
    nodeAffinity=fields(
        **{REQUIRED: NODE_SELECTOR, PREFERRED: each(fields(weight=_WEIGHT, preference=_PREFERRED_NODE_TERM))}
    ),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)


def _check_repeated_spread(path: str, constraints: list[Object]) -> Causes:
    pairs = [f"{{{each['topologyKey']}, {each['whenUnsatisfiable']}}}" for each in constraints]
    last = {pair: index for index, pair in enumerate(pairs)}
    for index, pair in enumerate(pairs):
        if index < last[pair]:
            yield causes.duplicate(f"{path}[{index}].{{topologyKey, whenUnsatisfiable}}", pair)


def _check_min_domains(path: str, constraint: Object) -> Causes:
    if "minDomains" in constraint and (action := constraint["whenUnsatisfiable"]) != "DoNotSchedule":
        problem = f"can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {action}"
        yield causes.invalid(f"{path}.minDomains", constraint["minDomains"], problem)


TOPOLOGY_SPREAD = all_of(
    each(
        fields(
            _check_min_domains,
            _check_label_keys,
            maxSkew=POSITIVE,
            topologyKey=required(detail="can not be empty"),
            whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
            minDomains=POSITIVE,
            nodeAffinityPolicy=one_of("Honor", "Ignore"),
            nodeTaintsPolicy=one_of("Honor", "Ignore"),
            labelSelector=LABEL_SELECTOR,
        )
    ),
    _check_repeated_spread,
)


def _check_toleration(path: str, toleration: Object) -> Causes:
    operator = toleration.get("operator", "")
    value = toleration.get("value", "")
    if "key" not in toleration and operator != "Exists":
        problem = 'operator must be Exists when `key` is empty, which means "match all values and all keys"'
        yield causes.invalid(f"{path}.operator", operator, problem)
    if "tolerationSeconds" in toleration and (effect := toleration.get("effect", "")) != "NoExecute":
        problem = "effect must be 'NoExecute' when `tolerationSeconds` is set"
        yield causes.invalid(f"{path}.effect", effect, problem)
    if value and operator == "Exists":
        yield causes.invalid(f"{path}.operator", value, "value must be empty when `operator` is 'Exists'")
    elif value and operator in ("", "Equal") and (problems := names.label_value(value)):
        yield causes.invalid(f"{path}.operator", value, ";".join(problems))


TOLERATIONS = each(
    fields(_check_toleration, key=QUALIFIED_NAME, operator=one_of("Equal", "Exists"), effect=TAINT_EFFECT)
)
