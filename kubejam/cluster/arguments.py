"""Checks of what a caller passes, and the built-in exceptions that it gets back."""

import math
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, TypeVar, cast

from kubejam_apiserver import names
from kubejam_apiserver.controllers import table
from kubejam_apiserver.status import StatusError
from kubejam_base.errors import BadInput, CannotRun
from kubejam_kubelet.releases import Release, find_release

T = TypeVar("T")

_WORDS = {int: "a whole number", float: "a number", str: "a string"}


class PlainErrors:
    """A class, since `contextmanager` would put a page of its own source in pytest's report."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        __tracebackhide__ = True
        if isinstance(error, BadInput | StatusError):
            raise ValueError(str(error)) from None
        if isinstance(error, CannotRun):
            raise RuntimeError(str(error)) from None


def checked(name: str, value: Any, kind: type[T]) -> T:
    if isinstance(value, bool) or not isinstance(value, (int, float) if kind is float else kind):
        raise TypeError(f"{name} must be {_WORDS[kind]}, not {value!r:.80}")
    return cast(T, value)


def within(name: str, value: Any, least: int, most: int) -> int:
    number = checked(name, value, int)
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {number}")
    return number


def seconds(name: str, value: Any) -> float:
    number = checked(name, value, float)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be zero or more seconds, not {number}")
    return number


def release(value: Any) -> Release:
    return find_release(checked("release", value, str))


def controllers(value: Any) -> tuple[str, ...]:
    choices = value.split(",") if isinstance(value, str) else value
    if not isinstance(choices, Iterable):
        raise TypeError(f'controllers must be a string such as "*" or "none", or a list, not {value!r:.80}')
    chosen = tuple(checked("a controller's name", choice, str).strip() for choice in choices)
    table.select(chosen)
    return chosen


def labels(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise TypeError(f"labels must be a dict, not {value!r:.80}")
    for key, text in value.items():
        checked("a label's key", key, str), checked(f'the label "{key}"', text, str)
        for problem in (*names.qualified_name(key), *names.label_value(text)):
            raise ValueError(f'the label "{key}={text}" is invalid: {problem}')
    return dict(value)


def rule(value: Any, keys: dict[str, Any]) -> dict[str, Any]:
    given = {"fault": value} if isinstance(value, str) else {} if value is None else value
    if not isinstance(given, Mapping):
        raise TypeError(f"a rule is a dict, or the name of a fault, not {value!r:.80}")
    return deepcopy({**given, **keys})
