"""Compiles and evaluates the expressions of one ValidatingAdmissionPolicy."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from kubejam_apiserver.causes import Causes
from kubejam_apiserver.cel.admission import (
    Context,
    Expression,
    ExpressionFailed,
    check_match_conditions,
    compile_expression,
    conditions_hold,
)
from kubejam_apiserver.cel.cost import Budget, BudgetExhausted, TooCostly
from kubejam_apiserver.cel.evaluator import Scope
from kubejam_apiserver.cel.program import usable_message
from kubejam_apiserver.cel.values import EvaluationError
from kubejam_wire.kube.objects import Object

_LONGEST_ANNOTATION = 10 * 1024


class Failure(NamedTuple):
    message: str
    position: int = 0
    reason: str = "Invalid"
    always_denies: bool = False
    """An error in an audit annotation denies the request, whichever actions the binding has."""


class _Variables(Mapping[str, Any]):
    """A policy's own variables. Each is evaluated at most once, when an expression first reads it."""

    def __init__(self, expressions: dict[str, Expression], scope: Scope, budget: Budget) -> None:
        self._expressions = expressions
        self._scope = scope
        self._budget = budget
        self._values: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._expressions)

    def __len__(self) -> int:
        return len(self._expressions)

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self._evaluate(name, self._expressions[name])
        if isinstance(value := self._values[name], EvaluationError):
            raise value
        return value

    def _evaluate(self, name: str, expression: Expression) -> Any:
        if expression.program is None:
            return EvaluationError(f'composited variable "{name}" fails to compile: {expression.error}')
        try:
            return expression.program.evaluate(self._scope | {"variables": self}, self._budget)
        except (EvaluationError, TooCostly) as error:
            return EvaluationError(f'composited variable "{name}" fails to evaluate: {error}')


class Policy:
    def __init__(self, spec: Object) -> None:
        self.spec = spec
        self.fails_closed = spec.get("failurePolicy") != "Ignore"

    def check(self) -> Causes:
        """Yield the compile errors of all its expressions."""
        spec = self.spec
        yield from check_match_conditions(
            "spec.matchConditions", spec.get("matchConditions", ()), self._context(None)
        )
        for index, (_, expression) in enumerate(self._variables):
            yield from expression.check(f"spec.variables[{index}].expression")
        for index, validation in enumerate(spec.get("validations", ())):
            yield from self._validation(validation).check(f"spec.validations[{index}].expression")
            yield from self._message(validation).check(f"spec.validations[{index}].messageExpression")
        for index, annotation in enumerate(spec.get("auditAnnotations", ())):
            yield from self._annotation(annotation).check(f"spec.auditAnnotations[{index}].valueExpression")

    def evaluate(self, scope: Scope, namespace: Object | None) -> tuple[list[Failure], dict[str, str]]:
        """Return the validations that fail, and the values of the audit annotations."""
        try:
            if not conditions_hold(self.spec.get("matchConditions", ()), scope, self._context(None)):
                return [], {}
            budget = Budget()
            scope = scope | {"namespaceObject": namespace}
            scope["variables"] = _Variables(dict(self._variables), scope.copy(), budget)
            failures = list(self._validate(scope, budget))
            return failures, self._annotations(scope, budget, failures)
        except (ExpressionFailed, BudgetExhausted) as error:
            return [Failure(str(error))] if self.fails_closed else [], {}

    def _validate(self, scope: Scope, budget: Budget) -> Iterator[Failure]:
        for index, validation in enumerate(self.spec.get("validations", ())):
            try:
                if self._validation(validation).evaluate(scope, budget) is True:
                    continue
            except ExpressionFailed as error:
                if self.fails_closed:
                    yield Failure(str(error), index)
                continue
            try:
                message = usable_message(self._message(validation).program, scope, budget)
            except TooCostly:
                message = None
            message = message or validation.get("message", "").strip()
            message = message or f"failed expression: {validation['expression'].strip()}"
            yield Failure(message, index, validation.get("reason", "Invalid"))

    def _annotations(self, scope: Scope, budget: Budget, failures: list[Failure]) -> dict[str, str]:
        """Evaluate the audit annotations, and add their errors to `failures`."""
        values = {}
        for annotation in self.spec.get("auditAnnotations", ()):
            try:
                value = self._annotation(annotation).evaluate(scope, budget)
            except ExpressionFailed as error:
                failures += [Failure(str(error), always_denies=True)] if self.fails_closed else []
                continue
            if isinstance(value, str) and value.strip():
                values[annotation["key"]] = value.strip()[:_LONGEST_ANNOTATION]
        return values

    @cached_property
    def _variables(self) -> list[tuple[str, Expression]]:
        """Each variable can use those before it."""
        compiled: list[tuple[str, Expression]] = []
        for variable in self.spec.get("variables", ()):
            compiled.append(
                (variable["name"], compile_expression(variable["expression"], self._context(compiled)))
            )
        return compiled

    def _context(self, variables: list[tuple[str, Expression]] | None) -> Context:
        types = {
            name: expression.program.result_type if expression.program else "dyn"
            for name, expression in variables or ()
            if name.isascii() and name.isidentifier()
        }
        return Context("paramKind" in self.spec, True, None if variables is None else tuple(types.items()))

    @cached_property
    def _full_context(self) -> Context:
        return self._context(self._variables or None)

    def _validation(self, validation: Object) -> Expression:
        return compile_expression(validation["expression"], self._full_context, "bool")

    def _message(self, validation: Object) -> Expression:
        context = self._full_context._replace(has_authorizer=False)
        return compile_expression(validation.get("messageExpression", ""), context, "string")

    def _annotation(self, annotation: Object) -> Expression:
        return compile_expression(annotation["valueExpression"], self._full_context, "string", "null")
