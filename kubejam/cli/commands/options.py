"""Flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click import IntRange, option
from click.types import FuncParamType

from kubejam_base.durations import parse_duration

Command = TypeVar("Command", bound=Callable[..., Any])


def _read(path: str) -> str:
    from kubejam_base.documents import read_text

    return read_text(Path(path))


def _positive_duration(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise ValueError("it must be more than 0")
    return seconds


PATH = click.Path(path_type=Path, readable=False)
"""A path that click does not check, because the command gives a better error."""
PEM = FuncParamType(_read)
PORT = IntRange(0, 65535)
COUNT = IntRange(0, 2**31 - 1)
DURATION = FuncParamType(parse_duration)
POSITIVE_DURATION = FuncParamType(_positive_duration)

YES = option("--yes", is_flag=True, help="Do not ask before using a real cluster.")
POD_BEHAVIOUR = option("--pod-behaviour", type=PATH, metavar="FILE", help="Rules for how containers behave.")
OUT = option("--out", type=PATH, metavar="DIR", help="Write result.json and report.html here.")


def speed(default: float) -> Callable[[Command], Command]:
    meaning = "Emulated seconds per real second, at most 20."
    return option("--speed", type=float, default=default, metavar="X", help=meaning)


def as_kubectl(command: Command) -> Command:
    command = option("--context", metavar="NAME", help="As for kubectl.")(command)
    return option("--kubeconfig", type=PATH, metavar="FILE", help="As for kubectl.")(command)
