"""CronJob."""

import re
import zoneinfo
from collections.abc import Iterator
from contextlib import suppress

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import NOT_NEGATIVE, fields, invalid, one_of, required
from kubejam_apiserver.resources.kinds.jobspec import JOB_SPEC
from kubejam_apiserver.resources.kinds.podspec.disabled import PodSpecKind
from kubejam_apiserver.resources.kinds.podspec.warnings import name_warnings, pod_warnings
from kubejam_base.durations import parse_duration
from kubejam_wire.kube.objects import Object

_LONGEST_NAME = 52  # The names of its Jobs are eleven characters longer.
_SHORTHANDS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_FIELDS = ((0, 59, ""), (0, 23, ""), (1, 31, ""), (1, 12, _MONTHS), (0, 6, "sun mon tue wed thu fri sat"))
_TERM = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/0*[1-9][0-9]*)?", re.ASCII)


def _check_schedule(path: str, schedule: str) -> Causes:
    if problem := _schedule_problem(schedule):
        yield causes.invalid(path, schedule, problem)


def _check_time_zone(path: str, name: str) -> Causes:
    if not name:
        yield causes.invalid(path, name, "timeZone must be nil or non-empty string")
    elif name.lower() == "local":
        problem = "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"
        yield causes.invalid(path, name, problem)
    elif not _is_time_zone(name):
        yield causes.invalid(path, name, f"unknown time zone {name}")


_SPEC = fields(
    schedule=required(_check_schedule),
    startingDeadlineSeconds=NOT_NEGATIVE,
    timeZone=_check_time_zone,
    concurrencyPolicy=one_of("Allow", "Forbid", "Replace"),
    jobTemplate=fields(
        spec=fields(
            JOB_SPEC,
            selector=invalid("`selector` will be auto-generated"),
            manualSelector=one_of(False),
        )
    ),
    successfulJobsHistoryLimit=NOT_NEGATIVE,
    failedJobsHistoryLimit=NOT_NEGATIVE,
)


class CronJob(PodSpecKind):
    has_generation = True
    checks = staticmethod(fields(spec=_SPEC))
    pod_spec_path = ("spec", "jobTemplate", "spec", "template", "spec")

    def validate_create(self, obj: Object) -> Causes:
        if len(name := obj["metadata"].get("name", "")) > _LONGEST_NAME:
            yield causes.invalid("metadata.name", name, f"must be no more than {_LONGEST_NAME} characters")

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if old is None:
            yield from name_warnings(obj, "Pod names and hostnames")
        if old is None or self.starts_generation(obj, old):
            yield from pod_warnings(
                "spec.jobTemplate.spec.template.", obj["spec"]["jobTemplate"]["spec"]["template"]
            )


def _schedule_problem(schedule: str) -> str | None:
    if "TZ=" in schedule:
        return "cannot use TZ or CRON_TZ in schedule, use timeZone field instead"
    if schedule.startswith("@"):
        with suppress(ValueError):
            if schedule in _SHORTHANDS or parse_duration(schedule.removeprefix("@every ")):
                return None
        return f"unrecognized descriptor: {schedule}"
    parts = schedule.split()
    if len(parts) != len(_FIELDS):
        return f"expected exactly {len(_FIELDS)} fields, found {len(parts)}: [{' '.join(parts)}]"
    for part, (low, high, words) in zip(parts, _FIELDS, strict=True):
        for term in filter(None, part.lower().split(",")):
            if not _term_is_valid(term, low, high, words.split()):
                return f"{term} is not a value, range or step within {low}-{high}"
    return None


def _term_is_valid(term: str, low: int, high: int, words: list[str]) -> bool:
    parsed = _TERM.fullmatch(term)
    if parsed is None:
        return False
    try:
        ends = [low + words.index(e) if e in words else int(e) for e in parsed.groups() if e]
    except ValueError:
        return False
    return [low, *ends, high] == sorted([low, *ends, high])


def _is_time_zone(name: str) -> bool:
    """Return whether the zone exists. On a machine without a time zone database, any name passes."""
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return not zoneinfo.available_timezones()
    return True


KINDS = {"cronjobs": CronJob()}
