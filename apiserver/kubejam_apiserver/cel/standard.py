"""The functions that cel-expr-python declares by itself.

Conversions, time zones and the string extension run in that library. The functions that take
values which it cannot hold, and the few that nearly every rule calls, are in the table below.
"""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from cel_expr_python import cel

from kubejam_apiserver.causes import show
from kubejam_apiserver.cel.cost import COST_PER_CHARACTER, spend
from kubejam_apiserver.cel.operators import map_key
from kubejam_apiserver.cel.values import (
    NONE,
    EvaluationError,
    NoSuchOverload,
    Opaque,
    Optional,
    TypeValue,
    Uint,
    contains,
    spend_on_contents,
    type_name,
)
from kubejam_apiserver.formats import compile_pattern

STRINGS = {"name": "strings", "version": 2}

_ARGUMENTS = ("a", "b", "c", "d")
_LIBRARY_CALL_COST = 2
_SEARCHES = ("indexOf", "lastIndexOf", "split")
"""These compare the second string with every position of the first."""
# The library takes these only as text. Each has the function that reads it back, and the one that writes it.
_PASSED_AS_TEXT: dict[type, tuple[str, Callable[[Any], str]]] = {
    Uint: ("uint", str),
    datetime: ("timestamp", datetime.isoformat),
    timedelta: ("duration", lambda duration: f"{duration // timedelta(microseconds=1)}us"),
}
_CONVERSIONS = {
    "int": "int",
    "uint": "uint",
    "double": "double",
    "bool": "bool",
    "duration": "google.protobuf.Duration",
    "timestamp": "google.protobuf.Timestamp",
}
_ZEROS: tuple[object, ...] = (None, False, "", b"", [], {}, timedelta(0), datetime.min.replace(tzinfo=UTC))


@cache
def _environment() -> Any:
    config = cel.NewEnvConfigFromYaml(json.dumps({"extensions": [STRINGS]}))
    return cel.NewEnv(config=config, variables=dict.fromkeys(_ARGUMENTS, cel.Type.DYN))


@cache
def _call_expression(name: str, is_method: bool, types: tuple[type, ...]) -> Any:
    """Compile a call whose arguments are variables."""
    arguments = [
        f"{_PASSED_AS_TEXT[kind][0]}({variable})" if kind in _PASSED_AS_TEXT else variable
        for variable, kind in zip(_ARGUMENTS, types, strict=False)
    ]
    receiver = f"{arguments.pop(0)}." if is_method else ""
    return _environment().compile(f"{receiver}{name}({', '.join(arguments)})")


def _passable(value: Any) -> Any:
    return _PASSED_AS_TEXT[type(value)][1](value) if type(value) in _PASSED_AS_TEXT else value


def call_library(name: str, is_method: bool, *arguments: Any) -> Any:
    """Run one function in cel-expr-python."""
    spend(_LIBRARY_CALL_COST)
    for argument in arguments:
        spend_on_contents(argument)
    if name in _SEARCHES and isinstance(arguments[0], str) and isinstance(arguments[1], str):
        spend(len(arguments[0]) * len(arguments[1]) / 1000)
    if any(isinstance(argument, Opaque) for argument in arguments):
        raise NoSuchOverload
    variables = dict(zip(_ARGUMENTS, map(_passable, arguments), strict=False))
    try:
        result = _call_expression(name, is_method, tuple(map(type, arguments))).eval(data=variables)
        value = result.plain_value()
    except (RuntimeError, ValueError, OverflowError):
        raise NoSuchOverload from None
    if result.type() == cel.Type.ERROR:
        raise _error(name, arguments, value)
    if isinstance(value, bytearray):
        return bytes(value)
    return Uint(value) if result.type() == cel.Type.UINT else value


def _error(name: str, arguments: tuple[Any, ...], message: str) -> EvaluationError:
    if "No matching overloads" in message:
        return NoSuchOverload()
    if name in _CONVERSIONS and isinstance(arguments[0], str):
        return EvaluationError(f"type conversion error from 'string' to '{_CONVERSIONS[name]}'")
    if "is greater than <string>.size()" in message or "is less than 0" in message:
        return EvaluationError(f"index out of range: {arguments[-1]}")
    return EvaluationError(re.sub("^[A-Z_]+: ", "", message))


def _typed(function: Callable[..., Any], *types: Any) -> Callable[..., Any]:
    """Wrap a function so that it refuses arguments of other types, which `dyn` lets through."""

    def checked(*arguments: Any) -> Any:
        if not all(map(isinstance, arguments, types)):
            raise NoSuchOverload
        return function(*arguments)

    return checked


def pattern_for(text: str, pattern: str) -> Any:
    """Compile a regular expression, and count the cost of running it on the text."""
    spend((len(text) + 1) * COST_PER_CHARACTER * (len(pattern) // 4 + 1))
    try:
        return compile_pattern(pattern)
    except ValueError as error:
        raise EvaluationError(str(error)) from None


def _has_substring(text: str, part: str) -> bool:
    spend(len(text) * COST_PER_CHARACTER)
    return part in text


def _replace(text: str, old: str, new: str, limit: int = -1) -> str:
    count = text.count(old) if limit < 0 else min(limit, text.count(old))
    spend((len(text) + count * len(new)) * COST_PER_CHARACTER)
    return text.replace(old, new, count)


def _join(items: list[Any], separator: str = "") -> Any:
    spend(len(items) * len(separator) * COST_PER_CHARACTER)
    return call_library("join", True, items, separator)


def _format(template: str, values: list[Any]) -> Any:
    spend_on_contents(values)
    spend(sum(map(int, re.findall(r"%\.([0-9]{1,12})", template))))
    return call_library("format", True, template, [_quoted_inside(value) for value in values])


def _quoted_inside(value: Any, nested: bool = False) -> Any:
    """Quote the strings inside a list or a map, which the real server's `format` does."""
    if isinstance(value, list):
        return [_quoted_inside(item, True) for item in value]
    if isinstance(value, dict):
        entries = (f"{_text(key)}:{_text(item)}" for key, item in value.items())
        return "{" + ", ".join(sorted(entries)) + "}"
    if isinstance(value, Opaque):
        raise EvaluationError(f"error during formatting: {value.type_name} cannot be formatted")
    if isinstance(value, datetime | timedelta):
        return call_library("string", False, value)
    return show(value) if nested and isinstance(value, str) else value


def _text(value: Any) -> Any:
    return call_library("format", True, "%s", [_quoted_inside(value, True)])


def _value(optional: Optional) -> Any:
    if not optional.present:
        raise EvaluationError("optional.none() dereference")
    return optional.value


def _insert(target: dict[Any, Any], *entry: Any) -> dict[Any, Any]:
    """Add a key and a value, or a whole map, to the map that a comprehension is building."""
    if len(entry) == 1 and not isinstance(entry[0], dict):
        raise NoSuchOverload
    for key, value in entry[0].items() if len(entry) == 1 else [entry]:
        spend(1)
        if map_key(key) in target:
            raise EvaluationError(f"insert failed: key {key} already exists")
        target[key] = value
    return target


def _has_all(items: list[Any], wanted: list[Any]) -> bool:
    return all(contains(items, item) for item in wanted)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "dyn": lambda value: value,
    "type": lambda value: TypeValue(type_name(value)),
    "size": _typed(len, (str, bytes, list, dict)),
    "contains": _typed(_has_substring, str, str),
    "startsWith": _typed(str.startswith, str, str),
    "endsWith": _typed(str.endswith, str, str),
    "matches": _typed(lambda text, pattern: bool(pattern_for(text, pattern).search(text)), str, str),
    "replace": _typed(_replace, str, str, str, int),
    "join": _typed(_join, list, str),
    "format": _typed(_format, str, list),
    "optional.of": Optional,
    "optional.none": lambda: NONE,
    "optional.ofNonZeroValue": lambda value: NONE if value in _ZEROS else Optional(value),
    "hasValue": _typed(lambda optional: optional.present, Optional),
    "value": _typed(_value, Optional),
    "first": _typed(lambda items: Optional(items[0]) if items else NONE, list),
    "last": _typed(lambda items: Optional(items[-1]) if items else NONE, list),
    "sets.contains": _typed(_has_all, list, list),
    "sets.equivalent": _typed(lambda a, b: _has_all(a, b) and _has_all(b, a), list, list),
    "sets.intersects": _typed(lambda a, b: any(contains(a, item) for item in b), list, list),
    "cel.@mapInsert": _insert,
}
