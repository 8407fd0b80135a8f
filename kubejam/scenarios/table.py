"""The scenarios by name, and the check of a user's choice of variants and settings."""

import importlib
from collections.abc import Sequence
from typing import Any

import msgspec

from kubejam.scenarios.model import Scenario, Variant
from kubejam_base.checking.assignments import assigned, parse_assignment
from kubejam_base.checking.errors import Invalid, unknown
from kubejam_base.checking.sections import read
from kubejam_base.errors import BadInput

_NAMES = (
    "stream-exhaustion",
    "etcd-watch-leak",
    "crd-etcd-clients",
    "audit-buffer",
    "daemonset-churn",
    "dead-connection",
    "slow-watcher",
)
SCENARIOS: dict[str, Scenario] = {
    name: importlib.import_module(f"kubejam.scenarios.{name.replace('-', '_')}.scenario").SCENARIO
    for name in _NAMES
}


def find_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise unknown("scenario", name, SCENARIOS)
    return SCENARIOS[name]


def choose_variants(scenario: Scenario, names: Sequence[str]) -> list[Variant]:
    known = {variant.name: variant for variant in scenario.variants}
    for name in names:
        if name not in known:
            raise unknown("variant", name, known)
    return [known[name] for name in dict.fromkeys(names or known)]


def parse_settings(scenario: Scenario, assignments: Sequence[str]) -> dict[str, Any]:
    """Return every setting of the scenario: those that `KEY=VALUE` texts give, and the defaults."""
    try:
        given: dict[str, Any] = {}
        for assignment in assignments:
            given = assigned(given, *parse_assignment(assignment))
        return msgspec.structs.asdict(read(scenario.settings, given))
    except Invalid as error:
        raise BadInput(f"--set: {error}") from None


def setting_text(value: object) -> str:
    """Return a setting's value as it is written after `--set`."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode().removesuffix(".0")
