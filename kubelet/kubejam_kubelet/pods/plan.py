"""What a pod's containers will do. Nothing really runs, so three annotations say."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from kubejam_base.durations import parse_duration
from kubejam_wire.kube.objects import Object

RUN_FOR = "kubejam/run-for"
EXIT_CODE = "kubejam/exit-code"
READY_AFTER = "kubejam/ready-after"

_DEFAULT_RUN = 1.0

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Plan:
    run_for: float | None
    """None: until the pod is deleted."""
    exit_code: int
    ready_after: float
    restarts: bool


def plan(pod: Object) -> Plan:
    """Raises ValueError, naming the annotation that cannot be read."""
    annotations = pod["metadata"].get("annotations") or {}

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(annotations[key]) if key in annotations else None
        except ValueError as error:
            raise ValueError(f"annotation {key}: {error}") from None

    policy = pod["spec"].get("restartPolicy", "Always")
    run_for, exit_code = read(RUN_FOR, parse_duration), read(EXIT_CODE, _parse_exit_code)
    if run_for is None and (policy != "Always" or exit_code is not None):
        run_for = _DEFAULT_RUN
    restarts = policy == "Always" or (policy == "OnFailure" and bool(exit_code))
    return Plan(run_for, exit_code or 0, read(READY_AFTER, parse_duration) or 0, restarts)


def _parse_exit_code(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 256):
        raise ValueError(f'invalid exit code "{text}": write a number from 0 to 255')
    return int(text)
