"""Checks the CEL rules of a definition: their fields, that they compile, and that they are cheap enough."""

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Cause, Causes
from kubejam_apiserver.cel.estimate import LARGEST_REQUEST, estimate_cost, smallest_json
from kubejam_apiserver.cel.schemas import ObjectTypes
from kubejam_apiserver.resources.custom.keywords import LIST_TYPE, RULES, children
from kubejam_apiserver.resources.custom.places import resolve_field_path
from kubejam_apiserver.resources.custom.rules import Rule, compile_rules
from kubejam_wire.kube.objects import Object

_REASONS = ("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")
_EXPRESSION_LIMIT = 10_000_000
_SCHEMA_LIMIT = 100_000_000
_COSTLIEST_NAMED = 4
_COUNTS = {"items": "maxItems", "additionalProperties": "maxProperties"}


def check_rule_fields(path: str, schema: Object) -> Causes:
    """Yield what is wrong with the rules of one schema, short of compiling them."""
    for index, rule in enumerate(schema[RULES]):
        field = f"{path}.{RULES}[{index}]"
        text = rule["rule"].strip()
        message = rule.get("message", "")
        if not text:
            yield causes.required(f"{field}.rule", "rule is not specified")
        elif message and not message.strip():
            yield causes.invalid(f"{field}.message", message, "must be non-empty if specified")
        elif _has_line_breaks(message.strip()):
            yield causes.invalid(f"{field}.message", message, "must not contain line breaks")
        elif _has_line_breaks(text) and not message:
            yield causes.required(
                f"{field}.message", "message must be specified if rule contains line breaks"
            )
        if rule.get("messageExpression", "").isspace():
            yield causes.required(
                f"{field}.messageExpression", "messageExpression must be non-empty if specified"
            )
        yield from causes.check_choice(f"{field}.reason", rule.get("reason"), _REASONS)
        try:
            resolve_field_path(schema, rule.get("fieldPath", ""))
        except ValueError:
            yield causes.invalid(f"{field}.fieldPath", rule["fieldPath"], "must be a valid path")


def _has_line_breaks(text: str) -> bool:
    return "\n" in text or "\r" in text


def check_rule_expressions(path: str, schema: Object) -> Causes:
    """Compile all the rules in a schema, and estimate their cost."""
    costs: dict[str, int] = {}
    yield from _check_below(path, schema, None, 1, costs)
    if (total := sum(costs.values())) > _SCHEMA_LIMIT:
        what = "estimated rule cost total"
        for field in sorted(costs, key=lambda field: -costs[field])[:_COSTLIEST_NAMED]:
            if costs[field] >= _SCHEMA_LIMIT / 100:
                problem = f"contributed to {what} exceeding cost limit for entire OpenAPIv3 schema"
                yield causes.forbidden(field, problem)
        yield _too_costly(path, f"{RULES} {what} for entire OpenAPIv3 schema", total / _SCHEMA_LIMIT)


def _check_below(
    path: str, schema: Object, keyless_list: str | None, count: int | None, costs: dict[str, int]
) -> Causes:
    """`count` is how many such values an object can hold, or None if the schema sets no bound."""
    for step, child in children(schema):
        has_no_keys = step == "items" and schema.get(LIST_TYPE) != "map"
        bound = schema.get(_COUNTS[step]) if step in _COUNTS else 1
        inner_count = None if count is None or bound is None else count * max(bound, 0)
        inner_list = keyless_list or (path if has_no_keys else None)
        yield from _check_below(f"{path}.{step}", child, inner_list, inner_count, costs)
    if RULES not in schema:
        return
    if ObjectTypes(()).declare("selfType", schema) is None:
        problem = (
            f"internal error: failed to construct type information for {RULES} rules: "
            "unable to convert structural schema to CEL declarations"
        )
        yield causes.internal(f"{path}.{RULES}", problem)
        return
    if count is None:
        count = LARGEST_REQUEST // (smallest_json(schema) + 1)
    for index, rule in enumerate(compile_rules(schema)):
        field = f"{path}.{RULES}[{index}]"
        yield from _check_compiled(field, rule, keyless_list)
        for name, program, times in (("rule", rule.program, count), ("messageExpression", rule.message, 1)):
            cost = min(estimate_cost(program.tree, schema) * times, 2**64) if program else 0
            costs[f"{field}.{name}"] = cost
            if cost > _EXPRESSION_LIMIT:
                yield _too_costly(f"{field}.{name}", f"estimated {name} cost", cost / _EXPRESSION_LIMIT)


def _check_compiled(field: str, rule: Rule, keyless_list: str | None) -> Causes:
    """Inside a list without keys, a value has no `oldSelf`."""
    for name, problem in rule.errors.items():
        yield causes.invalid(f"{field}.{name}", _as_go_struct(rule.source), problem)
    if rule.is_transition and keyless_list:
        problem = f"oldSelf cannot be used on the uncorrelatable portion of the schema within {keyless_list}"
        yield causes.invalid(f"{field}.rule", rule.source["rule"], problem)
    elif not rule.is_transition and "optionalOldSelf" in rule.source:
        problem = "may not be set if oldSelf is not used in rule"
        yield causes.invalid(f"{field}.optionalOldSelf", rule.source["optionalOldSelf"], problem)


def _too_costly(field: str, what: str, factor: float) -> Cause:
    times = "more than 100" if factor > 100 else f"{factor:f}" if factor < 1.5 else f"{factor:.1f}"
    advice = "adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared"
    return causes.forbidden(
        field, f"{what} exceeds budget by factor of {times}x (try simplifying the rule, or {advice})"
    )


def _as_go_struct(source: Object) -> Object:
    unset = {"rule": "", "message": "", "messageExpression": "", "reason": None, "fieldPath": ""}
    return {
        name[0].upper() + name[1:]: value
        for name, value in (unset | {"optionalOldSelf": None} | source).items()
    }
