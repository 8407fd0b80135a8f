"""The scenarios by name, and the check of a user's choice of variants and settings."""

import importlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from kubejam.scenarios.model import Scenario, Variant
from kubejam_base.checking.assignments import assigned, parse_assignment
from kubejam_base.checking.errors import Invalid, unknown
from kubejam_base.checking.sections import read
from kubejam_base.documents import read_text
from kubejam_base.errors import BadInput

# These measure what a file cannot, such as the streams to etcd. Each names the file that is most like it.
_PROGRAMS = {
    "stream-exhaustion": "reconnect-storm",
    "etcd-watch-leak": "relist-storm",
    "crd-etcd-clients": "relist-storm",
    "audit-buffer": "sticky-backend",
    "daemonset-churn": "stale-list",
    "slow-watcher": "idle-balancer",
}
_FILES = {path.stem: path for path in sorted(Path(__file__).with_name("incidents").glob("*.yaml"))}


class _BuiltIn(Mapping[str, Scenario]):
    """Each scenario is loaded when it is first asked for, so that a run pays only for its own."""

    def __iter__(self) -> Iterator[str]:
        return iter((*_PROGRAMS, *_FILES))

    def __len__(self) -> int:
        return len(_PROGRAMS) + len(_FILES)

    def __getitem__(self, name: str) -> Scenario:
        return _load(name)


SCENARIOS = _BuiltIn()


def find_scenario(name: str) -> Scenario:
    """Return a built-in scenario, or the one in the file at that path."""
    if name in SCENARIOS:
        return SCENARIOS[name]
    if "." in name or "/" in name or os.path.isfile(name):  # noqa: PTH113 (it takes a name of any length)
        return read_scenario(read_text(Path(name)), name, name)
    raise unknown("scenario", name, SCENARIOS)


def read_scenario(text: str, source: str, name: str) -> Scenario:
    from kubejam.scenarios.file.reading import ScenarioFile
    from kubejam.scenarios.from_file import scenario_of

    return scenario_of(ScenarioFile(text, source), name)


def file_text(scenario: Scenario) -> str:
    if not scenario.text:
        raise BadInput(
            f"{scenario.name} is a Python program, because it measures what a scenario file cannot; "
            f"the nearest file is: kubejam repro {_PROGRAMS[scenario.name]} --print"
        )
    return scenario.text


@cache
def _load(name: str) -> Scenario:
    if name not in _PROGRAMS:
        return read_scenario(read_text(_FILES[name]), str(_FILES[name]), name)
    module = importlib.import_module(f"kubejam.scenarios.{name.replace('-', '_')}.scenario")
    scenario: Scenario = module.SCENARIO
    return scenario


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
