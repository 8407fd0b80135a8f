"""CronJob."""

import re
import zoneinfo
from contextlib import suppress

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.kinds.job import validate_job_spec
from kubejam_base.durations import parse_duration
from kubejam_wire.kube.objects import Object

_LONGEST_NAME = 52  # Its Jobs' names add eleven characters.
_SHORTHANDS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_FIELDS = ((0, 59, ""), (0, 23, ""), (1, 31, ""), (1, 12, _MONTHS), (0, 6, "sun mon tue wed thu fri sat"))
_TERM = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/0*[1-9][0-9]*)?", re.ASCII)


class CronJob(Kind):
    has_generation = True

    def validate(self, obj: Object) -> Causes:
        spec, name = obj["spec"], obj["metadata"].get("name", "")
        if len(name) > _LONGEST_NAME and not names.dns_subdomain(name):
            yield causes.invalid("metadata.name", name, f"must be no more than {_LONGEST_NAME} characters")
        if not spec["schedule"]:
            yield causes.required("spec.schedule")
        elif problem := _schedule_problem(spec["schedule"]):
            yield causes.invalid("spec.schedule", spec["schedule"], problem)
        if "timeZone" in spec and not _is_time_zone(spec["timeZone"]):
            yield causes.invalid("spec.timeZone", spec["timeZone"], "unknown time zone")
        policy = spec["concurrencyPolicy"]
        yield from causes.check_choice("spec.concurrencyPolicy", policy, ("Allow", "Forbid", "Replace"))
        for field in ("startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"):
            yield from causes.check_not_negative(f"spec.{field}", spec.get(field))
        job = spec["jobTemplate"]["spec"]
        yield from validate_job_spec("spec.jobTemplate.spec", job)
        if "selector" in job:
            problem = "`selector` will be auto-generated"
            yield causes.invalid("spec.jobTemplate.spec.selector", job["selector"], problem)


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
        return f"expected exactly {len(_FIELDS)} fields, found {len(parts)}"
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
    """Without a time zone database on the machine, any name passes."""
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return not zoneinfo.available_timezones()
    return True
