"""Compiles an expression for a set of variables, with the real server's checks and messages."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from cel_expr_python import cel

from kubejam_apiserver.cel import standard
from kubejam_apiserver.cel.cost import Budget
from kubejam_apiserver.cel.evaluator import Scope, build
from kubejam_apiserver.cel.library.table import OPAQUE_TYPES, OVERLOADS
from kubejam_apiserver.cel.schemas import ObjectTypes
from kubejam_apiserver.cel.tree import Node, read_tree, read_unchecked_tree
from kubejam_apiserver.cel.values import EvaluationError
from kubejam_apiserver.formats import compile_pattern
from kubejam_wire.kube.objects import Object

_EXTENSIONS = [{"name": "optional"}, {"name": "sets"}, {"name": "two-var-comprehensions"}, standard.STRINGS]
_PROGRAMS_KEPT = 4096
_MOST_COMPUTED_KEYS = 10
_LONGEST_MESSAGE = 5 * 1024
_REWORDED = {
    r"^[A-Z_]+: | \[[A-Z_]+\]$": "",
    r"(undefined field '\w+') not found in struct '[^']*'": r"\1",
    r"(undeclared reference to '\w+)\.[\w.]+'": r"\1'",
    r"has\(\) argument must be a field selection": "invalid argument to has() macro",
    r"expression of (type '[^']*') cannot be the operand .*": r"\1 does not support field selection",
    r"\bnull_type(?=[,)])": "null",
}


class CompileError(Exception):
    pass


class Program:
    def __init__(self, tree: Node) -> None:
        self.tree = tree
        self.result_type = tree.type
        self.names = {node.value for node in _walk(tree) if node.kind == "name"}
        """The variables that the expression mentions."""
        self._run = build(tree)

    def evaluate(self, scope: Scope, budget: Budget) -> Any:
        """Return the value. This raises EvaluationError, TooCostly or BudgetExhausted."""
        with budget.expression():
            try:
                return self._run(scope)
            except RecursionError:
                raise EvaluationError("values or variables nest too deeply") from None


_programs: dict[tuple[object, str], Program] = {}
"""The latest programs. A definition repeats its rules in each version, and runs what it has just checked."""


def usable_message(program: Program | None, scope: Scope, budget: Budget) -> str | None:
    """Evaluate a `messageExpression`. Return None if it fails, or gives anything but one short line."""
    try:
        message = program.evaluate(scope, budget) if program else None
    except EvaluationError:
        return None
    message = message.strip() if isinstance(message, str) else ""
    return message if 0 < len(message.encode()) <= _LONGEST_MESSAGE and "\n" not in message else None


class Environment:
    """Variables with their types, written like `list(string)`. `objects` defines the object types."""

    def __init__(self, variables: Mapping[str, str], objects: ObjectTypes) -> None:
        self._variables = variables
        self._objects = objects
        self._identity = tuple(variables.items()), objects.serialize()

    @cached_property
    def _library(self) -> Any:
        functions, extension = _declarations()
        declared = [
            {"name": name, "type": _library_type(written)} for name, written in self._variables.items()
        ]
        config = {"extensions": _EXTENSIONS, "variables": declared, "functions": functions}
        return cel.NewEnv(
            descriptor_pool=self._objects.pool(OPAQUE_TYPES),
            config=cel.NewEnvConfigFromYaml(json.dumps(config)),
            extensions=[extension],
            # The older parser words its errors as the real server does.
            options=cel.Options(enable_pratt_parser=False),
        )

    def compile(self, source: str) -> Program:
        """Parse and check an expression, or raise CompileError."""
        key = self._identity, source
        if (program := _programs.get(key)) is None:
            if len(_programs) >= _PROGRAMS_KEPT:
                _programs.clear()
            program = _programs[key] = self._compile(source)
        return program

    def _compile(self, source: str) -> Program:
        try:
            if "{" in source and source.count(":") > _MOST_COMPUTED_KEYS:
                _check_keys(read_unchecked_tree(self._library.compile(source, True).serialize()))
            tree = read_tree(self._library.compile(source).serialize())
        except RuntimeError as error:
            message = str(error)
            for pattern, replacement in _REWORDED.items():
                message = re.sub(pattern, replacement, message)
            raise CompileError(f"compilation failed: {message}") from None
        if problems := [_located(source, *problem) for problem in _check_literals(tree)]:
            raise CompileError("compilation failed: " + "\n".join(problems))
        for node in _walk(tree):
            if node.kind == "method" and node.value in ("find", "findAll"):
                _check_pattern(node.children[1])
        return Program(tree)


def _library_type(written: str) -> str:
    return written.replace("(", "<").replace(")", ">").replace(" ", "")


@cache
def _declarations() -> tuple[list[Object], Any]:
    """Declare Kubernetes' functions, as entries of a configuration and as an extension.

    Only a configuration can name optional types, and only an extension can overload a standard function.
    """
    configured = []
    extension: dict[str, list[Any]] = {}
    for signature, overload in OVERLOADS.items():
        result, *parameters = map(_library_type, (overload.result, *overload.parameters))
        if "optional_type" in signature:
            receiver = f"{parameters.pop(0)}." if overload.is_method else ""
            name = overload.name.replace(".", "\\.")
            entry = {
                "id": signature,
                "signature": f"{receiver}{name}({','.join(parameters)})",
                "return": result,
            }
            configured.append({"name": overload.name, "overloads": [entry]})
        else:
            declared = cel.Overload(
                signature, cel.Type(result), list(map(cel.Type, parameters)), overload.is_method
            )
            extension.setdefault(overload.name, []).append(declared)
    return configured, cel.CelExtension("kubernetes", [cel.FunctionDecl(*each) for each in extension.items()])


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _walk(child)


def _check_keys(tree: Node) -> None:
    """Each map literal like `{x: x}` can double the size of a type, and the checker cannot be interrupted."""
    keys = (key for node in _walk(tree) if node.kind == "map" for key in node.children[::2])
    if sum(key.kind != "constant" for key in keys) > _MOST_COMPUTED_KEYS:
        problem = f"kubejam allows map literals at most {_MOST_COMPUTED_KEYS} keys that are not constants"
        raise CompileError(f"compilation failed: {problem}")


def _check_literals(node: Node, *, may_mix: bool = False) -> Iterator[tuple[Node, str]]:
    """Find literals that the real server refuses although their types are right."""
    if node.kind == "message":
        yield node, "kubejam does not support message literals"
    elif node.kind == "list" and not may_mix:
        yield from _check_same_type(node.children, node.optional)
    elif node.kind == "map" and not may_mix:
        yield from _check_same_type(node.children[::2], frozenset())
        yield from _check_same_type(node.children[1::2], node.optional)
    elif node.kind in ("call", "method") and node.value in ("duration", "timestamp", "matches"):
        argument = node.children[-1]
        if argument.kind == "constant" and not _is_valid_argument(node.value, argument.value):
            yield argument, f"invalid {node.value} argument"
    for child in node.children:
        yield from _check_literals(child, may_mix=may_mix or (node.kind, node.value) == ("method", "format"))


def _check_same_type(items: list[Node], optional: frozenset[int]) -> Iterator[tuple[Node, str]]:
    types = [
        item.type.removeprefix("optional_type(").removesuffix(")") if position in optional else item.type
        for position, item in enumerate(items)
    ]
    for item, found in zip(items, types, strict=True):
        # An empty list or map takes the type of its neighbours.
        if found != types[0] and not ("dyn)" in found + types[0] and found[:3] == types[0][:3]):
            yield item, f"expected type '{types[0]}' but found '{found}'"
            return


def _is_valid_argument(function: str, value: Any) -> bool:
    try:
        if function == "matches":
            compile_pattern(value)
        else:
            with Budget().expression():
                standard.call_library(function, False, value)
    except (ValueError, EvaluationError):
        return False
    return True


def _check_pattern(argument: Node) -> None:
    try:
        compile_pattern(argument.value if argument.kind == "constant" else "")
    except ValueError as error:
        raise CompileError(f"program instantiation failed: {error}") from None


def _located(source: str, node: Node, problem: str) -> str:
    row = source.count("\n", 0, node.offset)
    column = node.offset - (source.rfind("\n", 0, node.offset) + 1)
    line = source.split("\n")[row]
    return f"ERROR: <input>:{row + 1}:{column + 1}: {problem}\n | {line}\n | {'.' * column}^"
