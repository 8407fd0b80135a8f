"""The expressions of webhook configurations and admission policies: their variables, and match conditions."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.cel.cost import Budget, BudgetExhausted, TooCostly
from kubejam_apiserver.cel.evaluator import Scope
from kubejam_apiserver.cel.library.authorizer import Authorizer, ResourceCheck, Review
from kubejam_apiserver.cel.program import CompileError, Environment, Program
from kubejam_apiserver.cel.schemas import ObjectTypes
from kubejam_apiserver.cel.values import EvaluationError
from kubejam_wire.kube.objects import Object


def _strings(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "string")


_OBJECT_TYPES = {
    "GroupVersionKind": _strings("group version kind"),
    "GroupVersionResource": _strings("group version resource"),
    "UserInfo": _strings("username uid") | {"groups": "list(string)", "extra": "map(string, list(string))"},
    "AdmissionRequest": {
        **_strings("subResource requestSubResource name namespace operation"),
        **dict.fromkeys(("kind", "requestKind"), "GroupVersionKind"),
        **dict.fromkeys(("resource", "requestResource"), "GroupVersionResource"),
        "userInfo": "UserInfo",
        "dryRun": "bool",
        "options": "dyn",
    },
    "NamespaceMetadata": {
        **_strings("name generateName namespace UID resourceVersion"),
        **dict.fromkeys(("labels", "annotations"), "map(string, string)"),
        **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), "timestamp"),
        **dict.fromkeys(("deletionGracePeriodSeconds", "generation"), "int"),
        "finalizers": "list(string)",
    },
    "NamespaceSpec": {"finalizers": "list(string)"},
    "NamespaceCondition": _strings("status type message reason") | {"lastTransitionTime": "timestamp"},
    "NamespaceStatus": {"conditions": "list(NamespaceCondition)", "phase": "string"},
    "Namespace": {"metadata": "NamespaceMetadata", "spec": "NamespaceSpec", "status": "NamespaceStatus"},
}
_VARIABLES = {
    "object": "dyn",
    "oldObject": "dyn",
    "request": "AdmissionRequest",
    "namespaceObject": "Namespace",
}
_AUTHORIZER = {"authorizer": Authorizer.type_name, "authorizer.requestResource": ResourceCheck.type_name}


class ExpressionFailed(Exception):
    """An expression could not be compiled or evaluated. `failurePolicy` decides what follows."""


class Context(NamedTuple):
    """The variables that an expression has beside those of the request."""

    has_params: bool = False
    has_authorizer: bool = True
    variables: tuple[tuple[str, str], ...] | None = None
    """The name and the type of each of a policy's own variables."""


_WEBHOOK = Context()


@lru_cache(maxsize=64)
def _environment(context: Context) -> Environment:
    objects = ObjectTypes(())
    for name, fields in _OBJECT_TYPES.items():
        objects.declare_object(name, fields)
    variables = _VARIABLES | (_AUTHORIZER if context.has_authorizer else {})
    if context.has_params:
        variables["params"] = "dyn"
    if context.variables is not None:
        variables["variables"] = objects.declare_object("Variables", dict(context.variables))
    return Environment(variables, objects)


class Expression:
    """A compiled expression. If it does not compile, `error` says why, and evaluating it fails."""

    def __init__(self, source: str, context: Context, result_types: tuple[str, ...]) -> None:
        self.source = source
        self.program: Program | None = None
        self.error = ""
        try:
            program = _environment(context).compile(source)
        except CompileError as error:
            self.error = str(error)
            return
        if not result_types or program.result_type in result_types:
            self.program = program
        else:
            wanted = " ".join(result_types).replace("null", "null_type")
            wanted = wanted if len(result_types) == 1 else f"one of [{wanted}]"
            self.error = f"must evaluate to {wanted} but got {program.result_type}"

    def evaluate(self, scope: Scope, budget: Budget) -> Any:
        """Return the value. This raises ExpressionFailed, or BudgetExhausted if nothing more may run."""
        if self.program is None:
            raise ExpressionFailed(f"compilation error: {self.error}")
        try:
            return self.program.evaluate(scope, budget)
        except (EvaluationError, TooCostly) as error:
            raise ExpressionFailed(f"expression '{self.source}' resulted in error: {error}") from None

    def check(self, field: str) -> Causes:
        """Yield the compile error, if there is one. An empty expression is left to the kind's own checks."""
        if self.error and self.source.strip():
            yield causes.invalid(field, self.source, self.error)


@lru_cache(maxsize=4096)
def compile_expression(source: str, context: Context, *result_types: str) -> Expression:
    return Expression(source, context, result_types)


def request_scope(request: Object, review: Review) -> Scope:
    """Return the variables for an AdmissionRequest."""
    user = request["userInfo"]
    authorizer = Authorizer(
        review, {"user": user.get("username", "")} | {key: user[key] for key in user.keys() - {"username"}}
    )
    named = {field.lower(): request.get(field, "") for field in ("subResource", "namespace", "name")}
    return {
        "object": request["object"],
        "oldObject": request["oldObject"],
        "request": request,
        "namespaceObject": None,
        "authorizer": authorizer,
        "authorizer.requestResource": ResourceCheck(authorizer, request["requestResource"] | named),
    }


def conditions_hold(conditions: Iterable[Object], scope: Scope, context: Context = _WEBHOOK) -> bool:
    """Return whether every match condition is true. One that is false outweighs one that fails."""
    budget = Budget()
    problems = []
    for condition in conditions:
        try:
            if compile_expression(condition["expression"], context, "bool").evaluate(scope, budget) is False:
                return False
        except ExpressionFailed as error:
            problems.append(str(error))
        except BudgetExhausted as error:
            raise ExpressionFailed(str(error)) from None
    if problems:
        raise ExpressionFailed(problems[0] if len(problems) == 1 else f"[{', '.join(problems)}]")
    return True


def check_match_conditions(path: str, conditions: Sequence[Object], context: Context = _WEBHOOK) -> Causes:
    """Yield the compile errors of the `matchConditions` at a path."""
    for index, condition in enumerate(conditions):
        yield from compile_expression(condition["expression"], context, "bool").check(
            f"{path}[{index}].expression"
        )
