"""Checks the arguments of `Cluster`, and turns kubejam's errors into Python's built-in ones."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from kubejam.errors import ApiError
from kubejam_apiserver import names
from kubejam_apiserver.controllers import table
from kubejam_apiserver.status import StatusError
from kubejam_base.checking import values
from kubejam_base.checking.errors import Invalid, WrongType
from kubejam_base.checking.sections import read
from kubejam_base.checking.values import whole
from kubejam_base.errors import BadInput, CannotRun
from kubejam_kubelet.releases import Release, find_release

SECONDS = values.number(0)


class PlainErrors:
    """Inside its `with` block, errors become ApiError, TypeError, ValueError or RuntimeError.

    It is a class because `contextmanager` would put a page of its own source in pytest's report.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        __tracebackhide__ = True
        if isinstance(error, Invalid) and error.wrong_type:
            raise TypeError(str(error)) from None
        if isinstance(error, StatusError):
            raise ApiError(str(error), error.code, error.reason, error.details) from None
        if isinstance(error, BadInput):
            raise ValueError(str(error)) from None
        if isinstance(error, CannotRun):
            raise RuntimeError(str(error)) from None


def checked(name: str, value: Any, kind: Any) -> Any:
    """Return an argument as a `kind`, which is a type or a reader, or raise TypeError or ValueError."""
    __tracebackhide__ = True
    with PlainErrors():
        return read(kind, value, name)


def release(value: Any) -> Release:
    return find_release(checked("release", value, str))


def controllers(value: Any) -> tuple[str, ...]:
    choices = checked("controllers", checked("controllers", value, _list_of_names), tuple[str, ...])
    chosen = tuple(choice.strip() for choice in choices)
    table.select(chosen)
    return chosen


def labels(value: Any) -> dict[str, str]:
    given: dict[str, str] = checked("labels", _as_dict(value), dict[str, str])
    for key, text in given.items():
        checked("a label's key", key, str)
        for problem in (*names.qualified_name(key), *names.label_value(text)):
            raise ValueError(f'the label "{key}={text}" is invalid: {problem}')
    return given


def rule(value: Any, keys: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a fault rule that is given as a mapping or a fault's name, with more keys."""
    given = checked("a rule", _as_dict(value), str | dict[str, Any] | None) or {}
    return deepcopy(({"fault": given} if isinstance(given, str) else given) | keys)


def _as_dict(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else value


def _list_of_names(value: Any) -> list[Any]:
    if not isinstance(value, Iterable):
        raise WrongType('a string such as "*" or "none", or a list')
    return value.split(",") if isinstance(value, str) else list(value)


def as_json(name: str, value: Any) -> bytes:
    try:
        return json.dumps(value, allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"{name} can hold only what JSON can: {error}") from None


def optional_count(name: str, value: int | None) -> int | None:
    return None if value is None else checked(name, value, whole(0))
