"""CronJob."""

import zoneinfo
from collections.abc import Iterator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.cron import parse_schedule
from kubejam_apiserver.resources.checks import NOT_NEGATIVE, fields, invalid, one_of, required
from kubejam_apiserver.resources.kinds.jobspec import JOB_SPEC
from kubejam_apiserver.resources.kinds.podspec.disabled import PodSpecKind
from kubejam_apiserver.resources.kinds.podspec.warnings import name_warnings, pod_warnings
from kubejam_wire.kube.objects import Object

_LONGEST_NAME = 52  # The names of its Jobs are eleven characters longer.


def _check_schedule(path: str, schedule: str) -> Causes:
    if "TZ=" in schedule:
        yield causes.invalid(
            path, schedule, "cannot use TZ or CRON_TZ in schedule, use timeZone field instead"
        )
        return
    try:
        parse_schedule(schedule)
    except ValueError as error:
        yield causes.invalid(path, schedule, str(error))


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


def _is_time_zone(name: str) -> bool:
    """Return whether the zone exists. On a machine without a time zone database, any name passes."""
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return not zoneinfo.available_timezones()
    return True


KINDS = {"cronjobs": CronJob()}
