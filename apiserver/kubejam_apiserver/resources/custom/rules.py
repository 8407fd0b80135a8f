"""Compiles and runs the CEL rules of `x-kubernetes-validations`."""

from collections.abc import Iterator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.cel.cost import Budget, BudgetExhausted, TooCostly
from kubejam_apiserver.cel.evaluator import Scope
from kubejam_apiserver.cel.program import CompileError, Environment, Program, usable_message
from kubejam_apiserver.cel.schemas import Converter, ObjectTypes
from kubejam_apiserver.cel.values import NONE, EvaluationError, NoSuchOverload, Optional
from kubejam_apiserver.resources.custom.keywords import RULES
from kubejam_apiserver.resources.custom.places import MISSING, Place, resolve_field_path
from kubejam_wire.kube.objects import Object


class Rule:
    """One rule. If it does not compile, `errors` says why, by the field that holds the expression."""

    def __init__(self, source: Object, environment: Environment | None) -> None:
        self.source = source
        self.errors: dict[str, str] = {}
        self.program = self._compile(environment, "rule", "bool")
        self.message = self._compile(environment, "messageExpression", "string") if self.program else None
        self.is_transition = self.program is not None and "oldSelf" in self.program.names

    def _compile(self, environment: Environment | None, field: str, wanted: str) -> Program | None:
        if not self.source.get(field, "").strip():
            return None
        if environment is None:
            self.errors[field] = "the schema gives its values no type that a rule could use"
            return None
        try:
            program = environment.compile(self.source[field])
        except CompileError as error:
            self.errors[field] = str(error) if field == "rule" else f"{field} {error}"
            return None
        if program.result_type != wanted:
            self.errors[field] = (
                f"{'cel expression' if field == 'rule' else field} must evaluate to a {wanted}"
            )
            return None
        return program

    @property
    def label(self) -> str:
        return str(self.source.get("message", "").strip() or self.source["rule"].strip())


def compile_rules(schema: Object) -> list[Rule]:
    sources = schema[RULES]
    objects = ObjectTypes(each.get(field, "") for each in sources for field in ("rule", "messageExpression"))
    own_type = objects.declare("selfType", schema)
    environments = {
        optional: Environment({"self": own_type, "oldSelf": old_type}, objects)
        for optional, old_type in ((False, own_type), (True, f"optional_type({own_type})"))
        if own_type and old_type and any(each.get("optionalOldSelf", False) == optional for each in sources)
    }
    return [Rule(each, environments.get(each.get("optionalOldSelf", False))) for each in sources]


class RuleRunner:
    """Runs the rules of one version of a definition. Each schema's rules are compiled when first needed."""

    def __init__(self) -> None:
        self._compiled: dict[int, list[Rule]] = {}

    def run(self, places: list[Place]) -> Iterator[tuple[Cause, bool]]:
        """Yield each failure, and whether it is forgiven because the update leaves that value unchanged."""
        for place in places:
            if id(place.schema) not in self._compiled:
                self._compiled[id(place.schema)] = compile_rules(place.schema)
        budget = Budget()  # It starts now, so that the time spent compiling does not count.
        converter = Converter()
        for place in places:
            kind = place.schema.get("type", "")
            for rule in self._compiled[id(place.schema)]:
                try:
                    yield from _run_rule(rule, place, converter, budget)
                except TooCostly as error:
                    problem = (
                        "no further validation rules will be run due to call cost exceeds limit for rule"
                    )
                    yield causes.invalid(place.path, kind, f"'{error}': {problem}: {rule.label}"), False
                    return
                except BudgetExhausted as error:
                    yield causes.invalid(place.path, kind, str(error)), False
                    return


def _run_rule(rule: Rule, place: Place, converter: Converter, budget: Budget) -> Iterator[tuple[Cause, bool]]:
    kind = place.schema.get("type", "")
    if rule.program is None:
        # Only an earlier release can have stored such a rule. Its objects must still be able to finalize.
        problem = f"rule compile error: {rule.errors.get('rule', 'rule is not specified')}"
        yield causes.invalid(place.path, kind, problem), _is_unchanged_but_for_metadata(place)
        return
    scope = {"self": converter.convert(place.value, place.schema)}
    has_old = place.old is not MISSING and place.old is not None
    old = converter.convert(place.old, place.schema) if has_old else None
    if rule.source.get("optionalOldSelf"):
        scope["oldSelf"] = Optional(old) if has_old else NONE
    elif has_old:
        scope["oldSelf"] = old
    elif rule.is_transition:
        return
    try:
        if rule.program.evaluate(scope, budget) is not True:
            yield (
                _failure(rule, place, _message(rule, scope, budget)),
                not rule.is_transition and place.is_unchanged,
            )
    except NoSuchOverload as error:
        problem = "call arguments did not match a supported operator, function or macro signature for rule"
        yield causes.invalid(place.path, kind, f"'{error}': {problem}: {rule.label}"), False
    except EvaluationError as error:
        yield causes.invalid(place.path, kind, f"{error} evaluating rule: {rule.label}"), False


def _is_unchanged_but_for_metadata(place: Place) -> bool:
    if place.parent is None and isinstance(place.old, dict):
        return bool(place.value | {"metadata": None} == place.old | {"metadata": None})
    return place.is_unchanged


def _message(rule: Rule, scope: Scope, budget: Budget) -> str:
    written = rule.source.get("message", "").strip()
    return usable_message(rule.message, scope, budget) or written or f"failed rule: {rule.label}"


def _failure(rule: Rule, place: Place, message: str) -> Cause:
    field = place.path
    try:
        if below := resolve_field_path(place.schema, rule.source.get("fieldPath", ""))[1]:
            field = f"{field}.{below}" if field else below
    except ValueError:
        pass  # An earlier release stored such paths unchecked.
    kind = place.schema.get("type", "")
    match rule.source.get("reason"):
        case "FieldValueForbidden":
            return causes.forbidden(field, message)
        case "FieldValueRequired":
            return causes.required(field, message)
        case "FieldValueDuplicate":
            return causes.duplicate(field, kind)
    return causes.invalid(field, kind, message)
