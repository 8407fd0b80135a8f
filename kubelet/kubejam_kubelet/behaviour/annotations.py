"""The three annotations with which a pod sets the behaviour of its own regular containers."""

from collections.abc import Callable, Mapping
from typing import Any

from kubejam_base.durations import parse_duration
from kubejam_kubelet.behaviour.rule import Behaviour

RUN_FOR = "kubejam/run-for"
EXIT_CODE = "kubejam/exit-code"
READY_AFTER = "kubejam/ready-after"


def _parse_exit_code(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 256):
        raise ValueError(f'invalid exit code "{text}": write a number from 0 to 255')
    return int(text)


_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    RUN_FOR: ("run_for", parse_duration),
    EXIT_CODE: ("exit_code", _parse_exit_code),
    READY_AFTER: ("ready_after", parse_duration),
}


def annotated_behaviour(annotations: Mapping[str, str]) -> Behaviour | None:
    """Return what the annotations set, if anything. A ValueError names the one that cannot be read."""
    found = {}
    for annotation, (key, parse) in _KEYS.items():
        if annotation in annotations:
            try:
                found[key] = parse(annotations[annotation])
            except ValueError as error:
                raise ValueError(f"annotation {annotation}: {error}") from None
    return Behaviour(**found) if found else None
