"""The scenarios by name, and a user's choices checked against them."""

import importlib
import pkgutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from kubejam.scenarios.model import Scenario, Variant
from kubejam_wire.errors import BadInput

_FOUND: list[Scenario] = [
    importlib.import_module(f"kubejam.scenarios.{found.name}.scenario").SCENARIO
    for found in pkgutil.iter_modules([str(Path(__file__).parent)])
    if found.ispkg
]
SCENARIOS = {scenario.name: scenario for scenario in _FOUND}


def find_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise _unknown("scenario", name, SCENARIOS)
    return SCENARIOS[name]


def choose_variants(scenario: Scenario, names: Sequence[str]) -> list[Variant]:
    known = {variant.name: variant for variant in scenario.variants}
    for name in names:
        if name not in known:
            raise _unknown("variant", name, known)
    return [known[name] for name in dict.fromkeys(names or known)]


def parse_settings(scenario: Scenario, assignments: Sequence[str]) -> dict[str, Any]:
    """Every setting of the scenario, from `KEY=VALUE` texts and its defaults."""
    fields = {field.name: field for field in msgspec.structs.fields(scenario.settings)}
    given = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if key not in fields:
            raise _unknown("setting", key, fields)
        try:
            given[key] = msgspec.convert(text, fields[key].type, strict=False)
        except msgspec.ValidationError:
            wanted = fields[key].type.__metadata__[0].description
            problem = f'"{text}" will not do' if equals else "it has no value"
            raise BadInput(f"--set {key}: {problem}; write {key}=N with {wanted}") from None
    return msgspec.structs.asdict(scenario.settings(**given))


def _unknown(what: str, name: str, known: Iterable[str]) -> BadInput:
    return BadInput(f'there is no {what} "{name}"; choose from: {", ".join(known)}')
