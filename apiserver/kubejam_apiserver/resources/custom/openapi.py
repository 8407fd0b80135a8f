"""Checks a value against the OpenAPI keywords of a schema, with the real server's causes."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

from jsonschema import Draft4Validator, ValidationError, validators

from kubejam_apiserver import causes, formats
from kubejam_apiserver.causes import Cause, Causes
from kubejam_apiserver.resources.custom.keywords import INT_OR_STRING
from kubejam_apiserver.resources.custom.places import Place
from kubejam_wire.kube.objects import Object

_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
_WORDING = {
    "minLength": "should be at least {} chars long",
    "minItems": "should have at least {} items",
    "minProperties": "should have at least {} properties",
    "multipleOf": "should be a multiple of {}",
    "pattern": "should match '{}'",
}
_COMBINATIONS = {
    "anyOf": "must validate at least one schema (anyOf)",
    "oneOf": "must validate one and only one schema (oneOf). Found none valid",
    "not": "must not validate the schema (not)",
}

Errors = Iterator[ValidationError]


def _pattern(_: Any, pattern: str, value: Any, schema: Object) -> Errors:
    """The real server tries the pattern only on a string of an allowed length."""
    if not isinstance(value, str) or not schema.get("minLength", 0) <= len(value) <= schema.get(
        "maxLength", len(value)
    ):
        return
    if not formats.compile_pattern(pattern).search(value):
        yield ValidationError("")


def _format(_: Any, name: str, value: Any, schema: Object) -> Errors:
    if isinstance(value, str) and not formats.has_format(value, name):
        yield ValidationError("")


def _required(_: Any, names: list[str], value: Any, schema: Object) -> Errors:
    for name in names if isinstance(value, dict) else ():
        if name not in value:
            yield ValidationError(name)


def _multiple_of(_: Any, factor: float, value: Any, schema: Object) -> Errors:
    """Allow for rounding, so that 0.3 is a multiple of 0.1."""
    if type(value) in (int, float) and factor > 0 and abs(value) < 1e300:
        if type(value) is int and factor % 1 == 0:
            remainder = float(value % int(factor))
        else:
            remainder = min(value / factor % 1, 1 - value / factor % 1)
        if remainder > 1e-9:
            yield ValidationError("")


def _is_integer(_: Any, value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def _all_of(validator: Any, options: list[Object], value: Any, schema: Object) -> Errors:
    failures = [list(validator.descend(value, option, schema_path=n)) for n, option in enumerate(options)]
    if any(failures):
        suffix = ". None validated" if all(failures) else ""
        yield ValidationError(suffix, context=[error for errors in failures for error in errors])


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator,
    {
        "pattern": _pattern,
        "format": _format,
        "required": _required,
        "multipleOf": _multiple_of,
        "allOf": _all_of,
    },
    type_checker=Draft4Validator.TYPE_CHECKER.redefine("integer", _is_integer),
)


def _draft_4(schema: Object) -> Object:
    converted = {k: v for k, v in schema.items() if k not in ("id", "$schema", "$ref", "default")}
    types = ["integer", "string"] if schema.get(INT_OR_STRING) else [schema.get("type")]
    if all(types):
        converted["type"] = [*types, "null"] if schema.get("nullable") else types
    if "properties" in schema:
        converted["properties"] = {key: _draft_4(value) for key, value in schema["properties"].items()}
    for key in ("items", "additionalProperties", "not"):
        if isinstance(schema.get(key), dict):
            converted[key] = _draft_4(schema[key])
    for key in schema.keys() & {"allOf", "anyOf", "oneOf"}:
        converted[key] = [_draft_4(option) for option in schema[key]]
    return converted


class KeywordValidator:
    def __init__(self, schema: Object) -> None:
        self._validator = _Validator(_draft_4(schema))

    def causes(self, root: Place) -> Causes:
        for error in self._validator.iter_errors(root.value):
            if not reduce(Place.child, error.absolute_path, root).is_unchanged:
                yield from _causes(root.path, error)


def _causes(root: str, error: ValidationError) -> Causes:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    name = steps.removeprefix(".")
    keyword = str(error.validator)
    if keyword != "allOf" and keyword not in _COMBINATIONS:
        yield _cause((root + steps).removeprefix("."), name, error)
        return
    wording = _COMBINATIONS.get(keyword, f"must validate all the schemas (allOf){error.message}")
    if keyword == "oneOf" and not error.context:
        options: Any = error.validator_value
        valid = sum(_Validator(option).is_valid(error.instance) for option in options)
        wording = wording.replace("none valid", f"{valid} valid alternatives")
    yield causes.invalid(root, "", f'"{name}" {wording}')
    # Of alternatives that all failed, the real server explains only one.
    for inner in error.context or ():
        if keyword == "allOf" or inner.relative_schema_path[0] == 0:
            yield from _causes(root, inner)


def _cause(field: str, name: str, error: ValidationError) -> Cause:
    keyword = str(error.validator)
    value: Any = error.instance
    limit: Any = error.validator_value
    schema: Any = error.schema
    match keyword:
        case "required":
            return causes.required(f"{field}.{error.message}".removeprefix("."))
        case "type":
            found = "integer" if _is_integer(None, value) else _JSON_TYPES.get(type(value), "number")
            wanted = ",".join(each for each in limit if each != "null")
            return causes.wrong_type(field, found, f'{name} in body must be of type {wanted}: "{found}"')
        case "format":
            return causes.wrong_type(
                field, value, f"{name} in body must be of type {limit}: {causes.show(value)}"
            )
        case "enum":
            return causes.unsupported(
                field, value, [e if isinstance(e, str) else causes.show(e) for e in limit]
            )
        case "additionalProperties":
            key = next(iter(value))
            return causes.invalid(field, key, f"{name}.{key} in body is a forbidden property")
        case "maxLength":
            return causes.too_long(field, limit)
        case "maxItems" | "maxProperties":
            return causes.too_many(field, len(value), limit)
        case "minimum" | "maximum":
            side = "greater" if keyword == "minimum" else "less"
            or_equal = "" if schema.get(f"exclusive{keyword.title()}") else " or equal to"
            return causes.invalid(field, value, f"{name} in body should be {side} than{or_equal} {limit}")
    wording = _WORDING.get(keyword, f"fails {keyword}").replace("{}", str(limit))
    shown = len(value) if keyword in ("minItems", "minProperties") else value
    return causes.invalid(field, shown, f"{name} in body {wording}")
