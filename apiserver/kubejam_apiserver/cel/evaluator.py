"""Turns a checked syntax tree into nested Python functions, each of which evaluates one node."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from kubejam_apiserver.cel import standard
from kubejam_apiserver.cel.cost import spend
from kubejam_apiserver.cel.library.table import OVERLOADS
from kubejam_apiserver.cel.operators import OPERATORS, boolean, has, index, map_key
from kubejam_apiserver.cel.tree import Node
from kubejam_apiserver.cel.values import EvaluationError, NoSuchOverload, Optional, TypeValue

Scope = dict[str, Any]
Step = Callable[[Scope], Any]

_ACCUMULATOR = "@result"
_ITERATION_COST = 3


def build(node: Node) -> Step:
    """Return the function that evaluates a node. It raises EvaluationError for an error value."""
    steps = [build(child) for child in node.children]
    value = node.value
    match node.kind:
        case "constant":
            return lambda scope: value
        case "name":
            return _name(node)
        case "select":
            (operand,) = steps
            return lambda scope: index(operand(scope), value)
        case "has":
            (operand,) = steps
            return lambda scope: has(operand(scope), value)
        case "list":
            return partial(_items, steps, node.optional)
        case "map":
            return partial(_entries, list(zip(steps[::2], steps[1::2], strict=True)), node.optional)
        case "loop":
            return _Loop(*value, *steps).run
    if value in _LAZY_OPERATORS:
        return partial(_LAZY_OPERATORS[value], *steps)
    if value == "_+_" and node.children[0].value == _ACCUMULATOR and node.children[1].kind == "list":
        return partial(_append, steps[0], steps[1])
    return _call(_function(node), steps, 1 + sum(map(_lookups, node.children)))


def _lookups(node: Node) -> int:
    """Count the names and fields of a path such as `self.a.b`. The call that uses it pays for them."""
    return 1 + sum(map(_lookups, node.children)) if node.kind in ("name", "select") else 0


def _name(node: Node) -> Step:
    name = node.value

    def look_up(scope: Scope) -> Any:
        # The only names that pass the type check without being variables are those of types.
        value = scope[name] if name in scope else TypeValue(name)
        if isinstance(value, EvaluationError):
            raise value.with_traceback(None)
        return value

    return look_up


def _function(node: Node) -> Callable[..., Any]:
    builtin = OPERATORS.get(node.value) or standard.FUNCTIONS.get(node.value)
    if builtin is not None:
        return builtin
    candidates = [OVERLOADS[name] for name in node.overloads if name in OVERLOADS]
    in_library = len(candidates) < len(node.overloads)

    def dispatch(*arguments: Any) -> Any:
        for overload in candidates:
            if overload.accepts(arguments):
                return overload.call(arguments)
        if not in_library:
            raise NoSuchOverload
        return standard.call_library(node.value, node.kind == "method", *arguments)

    return dispatch


def _call(function: Callable[..., Any], steps: list[Step], cost: int) -> Step:
    def call(scope: Scope) -> Any:
        spend(cost)
        return function(*[step(scope) for step in steps])

    return call


def _attempt(step: Step, scope: Scope) -> Any:
    """Evaluate a node, and return its error instead of raising it."""
    try:
        return step(scope)
    except EvaluationError as error:
        return error


def _logical(decisive: bool, left: Step, right: Step, scope: Scope) -> Any:
    """Evaluate `&&` or `||`. Either side can decide, even if the other is an error."""
    first = _attempt(left, scope)
    if first is decisive or (second := _attempt(right, scope)) is decisive:
        return decisive
    for outcome in (first, second):
        if type(outcome) is not bool:
            raise outcome if isinstance(outcome, EvaluationError) else NoSuchOverload()
    return not decisive


def _optional(value: Any) -> Optional:
    if not isinstance(value, Optional):
        raise NoSuchOverload
    return value


def _or(left: Step, right: Step, scope: Scope) -> Any:
    first = _optional(left(scope))
    return first if first.present else right(scope)


def _or_value(left: Step, right: Step, scope: Scope) -> Any:
    first = _optional(left(scope))
    return first.value if first.present else right(scope)


_LAZY_OPERATORS: dict[str, Callable[..., Any]] = {
    "_&&_": partial(_logical, False),
    "_||_": partial(_logical, True),
    "_?_:_": lambda test, then, otherwise, scope: (then if boolean(test(scope)) else otherwise)(scope),
    "@not_strictly_false": lambda operand, scope: _attempt(operand, scope) is not False,
    "or": _or,
    "orValue": _or_value,
}


def _items(steps: list[Step], optional: frozenset[int], scope: Scope) -> list[Any]:
    spend(len(steps))
    items = []
    for position, step in enumerate(steps):
        item = step(scope)
        if position not in optional:
            items.append(item)
        elif _optional(item).present:
            items.append(item.value)
    return items


def _entries(steps: list[tuple[Step, Step]], optional: frozenset[int], scope: Scope) -> dict[Any, Any]:
    spend(len(steps))
    entries = {}
    for position, (key_step, value_step) in enumerate(steps):
        key = map_key(key_step(scope))
        value = value_step(scope)
        if position not in optional:
            entries[key] = value
        elif _optional(value).present:
            entries[key] = value.value
    return entries


def _append(accumulator: Step, addition: Step, scope: Scope) -> Any:
    """Extend the list that `map` or `filter` is building in place, since copying would take n² steps."""
    items = accumulator(scope)
    items.extend(addition(scope))
    return items


class _Loop:
    """A comprehension, which is what macros such as `all` and `map` expand to."""

    def __init__(self, first: str, second: str, accumulator: str, *steps: Step) -> None:
        self._variables = (first, second) if second else (first,)
        self._accumulator = accumulator
        self._range, self._start, self._condition, self._step, self._result = steps

    def run(self, outer: Scope) -> Any:
        rows = self._rows(self._range(outer))
        scope = outer | {self._accumulator: self._start(outer)}
        for row in rows:
            spend(_ITERATION_COST)
            scope.update(zip(self._variables, row, strict=True))
            if self._condition(scope) is False:
                break
            scope[self._accumulator] = _attempt(self._step, scope)
        return self._result(scope)

    def _rows(self, container: Any) -> Iterable[tuple[Any, ...]]:
        if not isinstance(container, list | dict):
            raise NoSuchOverload
        if len(self._variables) == 1:
            return zip(container)
        return container.items() if isinstance(container, dict) else enumerate(container)
