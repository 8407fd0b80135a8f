"""The scenarios by name, and a user's choices checked against them."""

import importlib
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args, get_origin

import msgspec

from kubejam.scenarios.model import Scenario, Variant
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
            if isinstance(given[key], float) and not math.isfinite(given[key]):
                raise ValueError(text)
        except (msgspec.ValidationError, ValueError):
            wanted = _wanted(fields[key].type)
            problem = f'"{text}" will not do' if equals else "it has no value"
            raise BadInput(f"--set {key}: {problem}; write {key}={wanted}") from None
    try:
        return msgspec.structs.asdict(scenario.settings(**given))
    except ValueError as error:  # From a `__post_init__`, about settings that do not go together.
        raise BadInput(f"--set: {error}") from None


def setting_text(value: object) -> str:
    """As `--set` takes it."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode().removesuffix(".0")


def _wanted(annotation: Any) -> str:
    """What may follow `KEY=`. A description that speaks of N is that of a number."""
    description = next((meta.description for meta in getattr(annotation, "__metadata__", ())), None)
    kind = annotation.__origin__ if hasattr(annotation, "__metadata__") else annotation
    if description:
        return f"{'N' if 'N' in description.split() else 'VALUE'} with {description}"
    if get_origin(kind) is Literal:
        return "|".join(map(setting_text, get_args(kind)))
    return {bool: "true|false", int: "N with a whole number", float: "N with a number"}.get(kind, "VALUE")


def _unknown(what: str, name: str, known: Iterable[str]) -> BadInput:
    return BadInput(f'there is no {what} "{name}"; choose from: {", ".join(known)}')
