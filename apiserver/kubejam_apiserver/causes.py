"""The causes of a 422 reply. Each says what is wrong with one field, in Kubernetes' wording."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple


class Cause(NamedTuple):
    reason: str
    field: str
    message: str


Causes = Iterator[Cause]

_LONGEST_VALUE = 1000


def show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def _cause(reason: str, field: str, *parts: str) -> Cause:
    return Cause(reason, field, ": ".join(filter(None, parts)))


def required(field: str, detail: str = "") -> Cause:
    return _cause("FieldValueRequired", field, "Required value", detail)


def invalid(field: str, value: Any, detail: str) -> Cause:
    return _cause("FieldValueInvalid", field, "Invalid value", show(value), detail)


def wrong_type(field: str, value: Any, detail: str) -> Cause:
    return _cause("FieldValueTypeInvalid", field, "Invalid value", show(value), detail)


def forbidden(field: str, detail: str) -> Cause:
    return _cause("FieldValueForbidden", field, "Forbidden", detail)


def duplicate(field: str, value: Any, detail: str = "") -> Cause:
    return _cause("FieldValueDuplicate", field, "Duplicate value", show(value), detail)


def not_found(field: str, value: Any, detail: str = "") -> Cause:
    return _cause("FieldValueNotFound", field, "Not found", show(value), detail)


def internal(field: str, detail: str) -> Cause:
    return _cause("InternalError", field, "Internal error", detail)


def too_long(field: str, limit: int) -> Cause:
    return _cause(
        "FieldValueTooLong",
        field,
        "Too long",
        f"may not be more than {limit} byte{'' if limit == 1 else 's'}",
    )


def too_many(field: str, number: int, limit: int) -> Cause:
    allowed = f"must have at most {limit} item{'' if limit == 1 else 's'}"
    return _cause("FieldValueTooMany", field, f"Too many: {number}", allowed)


def unsupported(field: str, value: Any, choices: Iterable[Any]) -> Cause:
    supported = "supported values: " + ", ".join(map(show, choices))
    return _cause("FieldValueNotSupported", field, "Unsupported value", show(value), supported)


def check_choice(field: str, value: Any, choices: Iterable[Any]) -> Causes:
    if value is not None and value not in choices:
        yield unsupported(field, value, choices)


def check_not_negative(field: str, value: int | None) -> Causes:
    if value is not None and value < 0:
        yield invalid(field, value, "must be greater than or equal to 0")


def check_unchanged(field: str, value: Any, old: Any) -> Causes:
    if value != old:
        yield invalid(field, value, "field is immutable")
