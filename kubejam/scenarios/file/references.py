"""Checks that whatever a plan names exists: groups, rules, measures, resources, files and programs."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from kubejam.manifests import Manifest
from kubejam.scenarios.file.measures import Measure
from kubejam.scenarios.file.parts import Selection
from kubejam.scenarios.file.plan import APISERVER, Plan
from kubejam.scenarios.file.steps import Step, Workload
from kubejam.scenarios.file.values import numbered
from kubejam_apiserver.front.faults.table import read_rule
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.resources.shapes import Reading, ShapeError
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.selection import parse_selection
from kubejam_base.checking.errors import Invalid, unknown
from kubejam_base.errors import BadInput
from kubejam_wire.kube.names import ApiResource, check_resource_filter, closest_resource, find_resource

IN_TEXT = re.compile(r"\$\{(\w+)\}")
"""A setting or a measure inside a text."""

_MOST_OBJECTS = 50_000
_MOST_STEPS = 100_000


@contextmanager
def located(*place: str | int) -> Iterator[None]:
    """Turn a refusal inside the block into a mistake at a place of the file."""
    try:
        yield
    except (BadInput, StatusError, ShapeError, ValueError) as error:
        raise Invalid.at(place, str(error)) from None


def check_references(plan: Plan, folder: Path) -> None:
    _check_groups(plan, folder)
    for index, workload in enumerate(plan.workload):
        with located("workload", index):
            _check_workload(workload, folder)
    taken = 0
    for index, step in enumerate(plan.timeline):
        with located("timeline", index, step.action):
            _check_step(plan, step, folder)
        with located("timeline", index, "time"):
            _check_in_time(plan, step.time or 0)
            if (taken := taken + sum(1 for _ in step.occurrences(plan.duration))) > _MOST_STEPS:
                raise BadInput(f"the timeline would take more than {_MOST_STEPS} steps")
    for name, measure in plan.measures.items():
        with located("measures", name, measure.source):
            _check_measure(plan, measure)
        with located("measures", name, "from"):
            _check_in_time(plan, measure.start)
    _check_conditions(plan)


def _check_groups(plan: Plan, folder: Path) -> None:
    members = {member for names in plan.members().values() for member in names}
    for section, groups, others in (("fleet", plan.fleet, ()), ("clients", plan.clients, plan.fleet)):
        for name in groups:
            if name == APISERVER or name in others or name in members:
                raise Invalid.at((section, name), "another part of the scenario has that name")
    for name, nodes in plan.fleet.items():
        each = 1 + nodes.configmaps_per_pod + nodes.secrets_per_pod
        if nodes.nodes * nodes.pods_per_node * each > _MOST_OBJECTS:
            raise Invalid.at(("fleet", name), f"its pods would need more than {_MOST_OBJECTS} objects")
    for name, clients in plan.clients.items():
        for key, selections in (("watches", clients.watches), ("requests", clients.requests)):
            for index, selection in enumerate(selections):
                with located("clients", name, key, index):
                    _check_selection(selection)
        if clients.command:
            with located("clients", name, "command"):
                _check_program(clients.command, folder)


def _check_step(plan: Plan, step: Step, folder: Path) -> None:
    members = plan.members()
    parts = [*members, *(member for names in members.values() for member in names)]
    if step.rule is not None:
        _, fault = read_rule(step.rule, _catalog())
        if (getattr(fault, "backend", None) or 0) >= plan.control_plane.apiservers:
            raise unknown("backend", step.rule["backend"], map(str, range(plan.control_plane.apiservers)))
        if step.name in parts:
            raise BadInput(f'another part of the scenario is called "{step.name}"')
    if step.apply is not None:
        _check_workload(step.apply, folder)
    if target := step.patch or step.delete:
        _builtin_resource(target.partition("/")[0])
    for target in step.targets:
        rules = _rule_names(plan) if step.stop else []
        if target not in parts:
            _choose("group, member or rule" if rules else "group or member", target, [*members, *rules])
        if step.time is None:
            raise BadInput("it needs a time; to keep a group from starting, give it started: false")
    if step.restore is not None:
        earlier = (each for each in plan.timeline if each.enabled and (each.time or 0) <= (step.time or 0))
        if step.enabled and step.restore not in [each.snapshot for each in earlier]:
            raise BadInput(f'no earlier step takes a snapshot called "{step.restore}"')
    if step.run is not None:
        _check_program(step.run, folder)


def _check_measure(plan: Plan, measure: Measure) -> None:
    clients = plan.clients.items()
    caller = measure.calls.client if measure.calls else None
    if measure.requests is not None:
        check_resource_filter(_resources(), measure.requests)
    if measure.objects is not None:
        _check_selection(measure.objects)
    for what, given, choices in (
        ("group of nodes", measure.heartbeat_failures, list(plan.fleet)),
        ("client with requests", caller, [n for n, c in clients if c.requests]),
        ("client with watches", measure.stale, [n for n, c in clients if c.watches]),
        ("client with a command", measure.exits, [n for n, c in clients if c.command]),
        ("rule", measure.fired, _rule_names(plan)),
    ):
        if given is not None:
            _choose(what, given, choices)


def _check_conditions(plan: Plan) -> None:
    for name in plan.until:
        with located("until", name):
            _choose("measure", name, plan.measures)
    for verdict, finding in (("incident", plan.verdict.incident), ("healthy", plan.verdict.healthy)):
        for name in finding.when:
            with located("verdict", verdict, "when", name):
                _choose("measure", name, plan.measures)
        for name in IN_TEXT.findall(finding.says):
            with located("verdict", verdict, "says"):
                _choose("measure", name, plan.measures)


def _check_in_time(plan: Plan, time: float) -> None:
    if time >= plan.duration:
        raise BadInput(f"{time:g} s is not before the end of the run, whose duration is {plan.duration:g} s")


def _check_workload(workload: Workload, folder: Path) -> None:
    for manifest in workload.manifests(folder, 0):
        _check_manifest(manifest)


def _check_manifest(manifest: Manifest) -> None:
    """Check the kind and the fields. A custom resource is checked when it is applied."""
    api_version = manifest.obj["apiVersion"]
    kind = manifest.obj["kind"]
    if resource := _catalog().by_kind(api_version, kind):
        reading = Reading(partial=True)
        resource.shape.read(manifest.obj, None, reading)
        if reading.unknown:
            raise manifest.error(f'a {kind} has no field "{reading.unknown[0]}"')
    elif api_version.rpartition("/")[0] in {each.group for each in _resources()}:
        raise manifest.error(f"Kubernetes 1.34 has no kind {kind} in {api_version}")


def _check_selection(selection: Selection) -> None:
    if resource := _builtin_resource(selection.resource):
        parse_selection(resource.rules, "", *numbered([selection.selector, selection.field_selector], 0))


def _check_program(command: Sequence[str], folder: Path) -> None:
    program = command[0]
    if not shutil.which(str((folder / program).absolute()) if "/" in program else program):
        raise BadInput(f'there is no program "{program}"; give the program and each argument as an entry')


def _builtin_resource(name: str) -> Resource | None:
    """Return None for a name with a group that is not built in, since it may be defined later."""
    if found := find_resource(_resources(), name):
        return _resources()[found]
    if "." in name:
        return None
    close = closest_resource(_resources(), name)
    hint = f'did you mean "{close.plural}"?' if close else "write a custom one as PLURAL.GROUP"
    raise BadInput(f'there is no resource "{name}"; {hint}')


def _rule_names(plan: Plan) -> list[str]:
    return [step.name for step in plan.timeline if step.name]


def _choose(what: str, given: str, choices: Collection[str]) -> None:
    if given not in choices:
        raise unknown(what, given, choices) if choices else BadInput(f'there is no {what} "{given}"')


_catalog = cache(Catalog)


@cache
def _resources() -> dict[ApiResource, Resource]:
    return {ApiResource.from_discovery(each.api_version, each.discovery): each for each in _catalog()}
