"""A value against an OpenAPI v3 schema, with the real server's causes.

Patterns go through RE2, which has Go's syntax and takes linear time.
"""

import base64
import datetime
import ipaddress
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from typing import Any

import msgspec
import re2
from jsonschema import Draft4Validator, ValidationError, validators

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Cause, Causes
from kubejam_apiserver.resources.custom.shapes import EMBEDDED
from kubejam_apiserver.resources.shapes import Path, Reading, ShapeError, Time, format_path
from kubejam_wire.kube.objects import Object

INT_OR_STRING = "x-kubernetes-int-or-string"
NO_OLD_VALUE: Any = object()

_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer"}
_WORDING = {
    "minLength": "should be at least {} chars long",
    "minItems": "should have at least {} items",
    "minProperties": "should have at least {} properties",
    "multipleOf": "should be a multiple of {}",
    "pattern": "should match '{}'",
    "allOf": "must validate all the schemas (allOf)",
    "anyOf": "must validate at least one schema (anyOf)",
    "oneOf": "must validate one and only one schema (oneOf)",
    "not": "must not validate the schema (not)",
}


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Callable[[str], object]:
    """Raises ValueError."""
    options = re2.Options()
    options.log_errors = False
    try:
        search: Callable[[str], object] = re2.compile(pattern, options).search
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
    return search


def _matching(pattern: str) -> Callable[[str], object]:
    def check(text: str) -> None:
        if not compile_pattern(f"^(?i:{pattern})$")(text):
            raise ValueError(text)

    return check


_FORMATS: dict[str, Callable[[str], object]] = {
    "byte": lambda text: base64.b64decode(text, validate=True),
    "cidr": lambda text: ipaddress.ip_interface(text if "/" in text else ""),
    "date": lambda text: datetime.datetime.strptime(text, "%Y-%m-%d"),
    "date-time": lambda text: Time("seconds").read(text.upper(), None, Reading()),
    "duration": _matching(r"-?([0-9.]+\s*[a-zµ]+\s*)+|0"),
    "email": _matching(r"[^@\s]+@[^@\s]+"),
    "hostname": _matching(r"[\pL\d]([-\pL\d]*[\pL\d])?(\.[\pL\d]([-\pL\d]*[\pL\d])?)*"),
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "mac": _matching(r"[0-9a-f]{2}([-:][0-9a-f]{2}){5,19}"),
    "uri": _matching(r"([a-z][-+.a-z0-9]*:|/)\S*"),
    "uuid": _matching(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
}

Errors = Iterator[ValidationError]


def _pattern(_: Any, pattern: str, value: Any, schema: Object) -> Errors:
    if isinstance(value, str) and not compile_pattern(pattern)(value):
        yield ValidationError("")


def _format(_: Any, name: str, value: Any, schema: Object) -> Errors:
    try:
        if isinstance(value, str) and name in _FORMATS:
            _FORMATS[name](value)
    except (ValueError, ShapeError):
        yield ValidationError("")


def _required(_: Any, names: list[str], value: Any, schema: Object) -> Errors:
    for name in names if isinstance(value, dict) else ():
        if name not in value:
            yield ValidationError("", path=[name])


def _embedded(validator: Any, flag: bool, value: Any, schema: Object) -> Errors:
    return _required(validator, ["apiVersion", "kind"] if flag else [], value, schema)


def _list_type(_: Any, list_type: str, value: Any, schema: Object) -> Errors:
    keys, seen = schema.get("x-kubernetes-list-map-keys"), set()
    for index, item in enumerate(value) if isinstance(value, list) and list_type != "atomic" else ():
        identity = {key: item.get(key) for key in keys} if keys and isinstance(item, dict) else item
        if (encoded := msgspec.json.encode(identity, order="sorted")) in seen:
            yield ValidationError("", path=[index], instance=identity)
        seen.add(encoded)


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator,
    {
        "pattern": _pattern,
        "format": _format,
        "required": _required,
        EMBEDDED: _embedded,
        "x-kubernetes-list-type": _list_type,
    },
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
    if not schema.get("multipleOf", 1) > 0:
        del converted["multipleOf"]
    return converted


class SchemaValidator:
    def __init__(self, schema: Object) -> None:
        self._validator = _Validator(_draft_4(schema))

    def causes(self, value: Any, old: Any = NO_OLD_VALUE, root: str = "") -> Causes:
        """A part that an update leaves as it was may stay invalid, so a schema can be tightened."""
        for error in self._validator.iter_errors(value):
            steps = list(error.absolute_path)
            judged = steps[:-1] if error.validator in ("required", "x-kubernetes-list-type") else steps
            if old is NO_OLD_VALUE or _at(old, judged) != _at(value, judged):
                start: Path = (None, root) if root else None
                # Of the alternatives that all failed, the real server explains the first.
                for each in (error, *(e for e in error.context or () if e.relative_schema_path[0] == 0)):
                    yield _cause(
                        format_path(reduce(lambda p, step: (p, step), each.absolute_path, start)), each
                    )


def _at(value: Any, steps: list[str | int]) -> Any:
    """A list is compared whole, since its items have no identity from one write to the next."""
    for step in steps:
        if isinstance(step, int):
            break
        value = value.get(step, NO_OLD_VALUE) if isinstance(value, dict) else NO_OLD_VALUE
    return value


def _cause(field: str, error: ValidationError) -> Cause:
    keyword = str(error.validator)
    value: Any = error.instance
    limit: Any = error.validator_value
    schema: Any = error.schema
    match keyword:
        case "required" | "x-kubernetes-embedded-resource":
            return causes.required(field)
        case "type":
            found = "null" if value is None else _JSON_TYPES.get(type(value), "number")
            wanted = ",".join(name for name in limit if name != "null")
            return causes.wrong_type(field, found, f'{field} in body must be of type {wanted}: "{found}"')
        case "format":
            return causes.wrong_type(field, value, f"{field} in body must be of type {limit}")
        case "enum":
            return causes.unsupported(field, value, limit)
        case "maxLength":
            return causes.too_long(field, limit)
        case "maxItems" | "maxProperties":
            return causes.too_many(field, len(value), limit)
        case "x-kubernetes-list-type":
            return causes.duplicate(field, value)
        case "minimum" | "maximum":
            side = "greater" if keyword == "minimum" else "less"
            or_equal = "" if schema.get(f"exclusive{keyword.title()}") else " or equal to"
            return causes.invalid(field, value, f"{field} in body should be {side} than{or_equal} {limit}")
    wording = _WORDING.get(keyword, f"fails {keyword}").replace("{}", str(limit))
    return causes.invalid(field or "<nil>", value, f"{field} in body {wording}")
