"""What a scenario is, and what passes between a run and the process of each variant."""

import enum
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from kubejam.manifests import Manifest
from kubejam.report.axes import figure
from kubejam.report.model import Chart, Series
from kubejam.terminal import printable
from kubejam_base.clock import MAX_SPEED

RESULT_FORMAT = 1

Measured = dict[str, Any]


class Verdict(enum.StrEnum):
    INCIDENT = "incident"
    HEALTHY = "healthy"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True, slots=True)
class Variant:
    name: str
    differs: str
    expected: Verdict | None = Verdict.HEALTHY
    """It is None if either verdict will do."""


@dataclass(frozen=True, slots=True)
class Row:
    """A line of the table: one measured value, for every variant."""

    label: str
    key: str
    unit: str = ""

    def text(self, measured: Measured) -> str:
        value = measured.get(self.key)
        if value is None:
            return "-"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            value = f"{value:.0f}" if abs(value) >= 10 else figure(float(f"{value:.2g}"))
        return printable(f"{value} {self.unit}".strip())


class Order(msgspec.Struct, frozen=True):
    """One variant to run."""

    scenario: str
    variant: str
    settings: dict[str, Any]
    speed: float
    workload: list[Manifest]
    text: str = ""
    """The text of the user's scenario file, whose path is then in `scenario`."""


class Progress(msgspec.Struct, frozen=True, tag=True):
    seconds: float
    done: int
    total: int
    note: str
    alarming: bool


class Outcome(msgspec.Struct, frozen=True, tag=True):
    verdict: Verdict
    measured: Measured
    explanation: str
    series: Series = {}


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    upstream: str
    summary: str
    settings: type[msgspec.Struct]
    variants: Sequence[Variant]
    rows: Sequence[Row]
    run: Callable[[Order, Callable[[Progress], None]], Awaitable[Outcome]]
    charts: Sequence[Chart] = ()
    workload: Callable[[Path | None], list[Manifest]] | None = None
    """Returns the checked manifests of a user's template, or the built-in ones. None if it takes no -f."""
    emulated_time: bool = True
    """It is False if the scenario runs in real time and ignores `--speed`."""
    max_speed: float = MAX_SPEED
    check: Callable[[str, dict[str, Any]], object] = lambda variant, settings: None
    """Raises BadInput if a variant cannot run with these settings."""
    text: str = ""
    """The scenario file. It is empty for a scenario that is a Python program."""


def setting_text(value: object) -> str:
    """Return a setting's value as it is written after `--set`."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode().removesuffix(".0")
