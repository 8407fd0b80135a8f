"""Validation of where a pod may run: affinity, spread and tolerations."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.metadata import check_syntax, validate_label_selector, validate_labels
from kubejam_wire.kube.objects import Object

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_VALUE_COUNTS = {"In": None, "NotIn": None, "Exists": 0, "DoesNotExist": 0, "Gt": 1, "Lt": 1}


def validate_scheduling(path: str, spec: Object) -> Causes:
    yield from validate_labels(f"{path}.nodeSelector", spec.get("nodeSelector"))
    for index, toleration in enumerate(spec.get("tolerations", ())):
        yield from _validate_toleration(f"{path}.tolerations[{index}]", toleration)
    for kind, affinity in spec.get("affinity", {}).items():
        yield from _validate_affinity(f"{path}.affinity.{kind}", affinity, of_nodes=kind == "nodeAffinity")
    for index, spread in enumerate(spec.get("topologySpreadConstraints", ())):
        at, choice = f"{path}.topologySpreadConstraints[{index}]", spread["whenUnsatisfiable"]
        if spread["maxSkew"] <= 0:
            yield causes.invalid(f"{at}.maxSkew", spread["maxSkew"], "must be greater than zero")
        yield from causes.check_choice(f"{at}.whenUnsatisfiable", choice, ("DoNotSchedule", "ScheduleAnyway"))
        yield from _validate_topology(at, spread)


def _validate_affinity(path: str, affinity: Object, *, of_nodes: bool) -> Causes:
    validate_term, inner = (
        (_validate_node_term, "preference") if of_nodes else (_validate_topology, "podAffinityTerm")
    )
    at, terms = f"{path}.{REQUIRED}", affinity.get(REQUIRED, ())
    if of_nodes and REQUIRED in affinity:
        at, terms = f"{at}.nodeSelectorTerms", terms["nodeSelectorTerms"] or ()
        if not terms:
            yield causes.required(at, "must have at least one node selector term")
    for index, term in enumerate(terms):
        yield from validate_term(f"{at}[{index}]", term)
    for index, weighted in enumerate(affinity.get(_PREFERRED, ())):
        at = f"{path}.{_PREFERRED}[{index}]"
        if not 1 <= weighted["weight"] <= 100:
            yield causes.invalid(f"{at}.weight", weighted["weight"], "must be in the range 1-100")
        yield from validate_term(f"{at}.{inner}", weighted[inner])


def _validate_node_term(path: str, term: Object) -> Causes:
    for index, expression in enumerate(term.get("matchExpressions", ())):
        at, operator = f"{path}.matchExpressions[{index}]", expression["operator"]
        given = len(expression.get("values", ()))
        if operator not in _VALUE_COUNTS:
            yield causes.invalid(f"{at}.operator", operator, "not a valid selector operator")
        elif (wanted := _VALUE_COUNTS[operator]) == 0 and given:
            yield causes.forbidden(f"{at}.values", f"may not be specified when `operator` is '{operator}'")
        elif given != (given or 1 if wanted is None else wanted):
            yield causes.required(f"{at}.values", f"must be specified as `operator` '{operator}' needs")
        yield from check_syntax(f"{at}.key", expression["key"], names.qualified_name)


def _validate_topology(path: str, term: Object) -> Causes:
    yield from validate_label_selector(f"{path}.labelSelector", term.get("labelSelector", {}))
    if not term["topologyKey"]:
        yield causes.required(f"{path}.topologyKey", "can not be empty")


def _validate_toleration(path: str, toleration: Object) -> Causes:
    operator, effect = toleration.get("operator"), toleration.get("effect")
    if "key" in toleration:
        yield from check_syntax(f"{path}.key", toleration["key"], names.qualified_name)
    elif operator != "Exists":
        problem = "operator must be Exists when `key` is empty"
        yield causes.invalid(f"{path}.operator", operator or "", problem)
    if "tolerationSeconds" in toleration and effect != "NoExecute":
        problem = "effect must be 'NoExecute' when `tolerationSeconds` is set"
        yield causes.invalid(f"{path}.effect", effect or "", problem)
    if operator == "Exists" and "value" in toleration:
        problem = "value must be empty when `operator` is 'Exists'"
        yield causes.invalid(f"{path}.operator", toleration["value"], problem)
    yield from causes.check_choice(f"{path}.operator", operator, ("Equal", "Exists"))
    yield from causes.check_choice(f"{path}.effect", effect, TAINT_EFFECTS)
