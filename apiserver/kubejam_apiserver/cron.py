"""A CronJob's schedule, read as Kubernetes reads it with the Go library robfig/cron.

Python's cron libraries follow Vixie cron, which differs in three ways. Here a step makes a `*`
count as a restriction when the two day fields are combined, a local time that daylight saving skips
does not run, and one that it repeats runs twice.
"""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple

from kubejam_base.durations import parse_duration

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_HORIZON = 6 * 366 * 86400
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class _Bounds(NamedTuple):
    low: int
    high: int
    names: tuple[str, ...] = ()


_FIELDS = (
    _Bounds(0, 59),
    _Bounds(0, 23),
    _Bounds(1, 31),
    _Bounds(1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    _Bounds(0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)


class _Field(NamedTuple):
    values: frozenset[int]
    is_star: bool


@dataclass(frozen=True, slots=True)
class Interval:
    """The schedule `@every DURATION`."""

    seconds: int

    def first_after(self, moment: float, zone: tzinfo) -> int | None:
        return int(moment) + self.seconds

    def last_between(self, start: float, end: float, zone: tzinfo) -> int | None:
        runs = int(end - int(start)) // self.seconds
        return int(start) + runs * self.seconds if runs > 0 else None


@dataclass(frozen=True, slots=True)
class Calendar:
    """A schedule of five fields. Its methods take and return Unix times."""

    minutes: _Field
    hours: _Field
    days: _Field
    months: _Field
    weekdays: _Field

    def first_after(self, moment: float, zone: tzinfo) -> int | None:
        """Return the next run, or None if the schedule names a day that never comes."""
        time = int(moment) // 60 * 60 + 60
        while time < moment + _HORIZON:
            local = datetime.fromtimestamp(time, zone)
            if not self._runs_on(local):
                # A day can be two hours short, so its end is approached hour by hour.
                time += max(0, 21 - local.hour) * 3600 + (60 - local.minute) * 60
            elif local.hour not in self.hours.values:
                time += (30 - local.minute % 30) * 60
            elif local.minute not in self.minutes.values:
                time += 60
            else:
                return time
        return None

    def last_between(self, start: float, end: float, zone: tzinfo) -> int | None:
        """Return the latest run after `start` that is not after `end`."""
        time = int(end) // 60 * 60
        while time > max(start, end - _HORIZON):
            local = datetime.fromtimestamp(time, zone)
            if not self._runs_on(local):
                time -= max(0, local.hour - 3) * 3600 + (local.minute + 1) * 60
            elif local.hour not in self.hours.values:
                time -= (local.minute % 30 + 1) * 60
            elif local.minute not in self.minutes.values:
                time -= 60
            else:
                return time
        return None

    def _runs_on(self, local: datetime) -> bool:
        matches = local.day in self.days.values, local.isoweekday() % 7 in self.weekdays.values
        combine = all if self.days.is_star or self.weekdays.is_star else any
        return local.month in self.months.values and combine(matches)


def parse_schedule(text: str) -> Calendar | Interval:
    """Read a schedule. Raises ValueError with the message that Kubernetes gives."""
    if text.startswith("@every "):
        try:
            return Interval(max(1, int(parse_duration(text.removeprefix("@every ")))))
        except ValueError as error:
            raise ValueError(f"failed to parse duration {text}: {error}") from None
    if text.startswith("@") and text not in _DESCRIPTORS:
        raise ValueError(f"unrecognized descriptor: {text}")
    fields = _DESCRIPTORS.get(text, text).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(f"expected exactly 5 fields, found {len(fields)}: [{' '.join(fields)}]")
    return Calendar(*map(_parse_field, fields, _FIELDS))


def _parse_field(text: str, bounds: _Bounds) -> _Field:
    terms = [_parse_term(term, bounds) for term in text.split(",") if term]
    values = frozenset(value for term in terms for value in term.values)
    return _Field(values, any(term.is_star for term in terms))


def _parse_term(term: str, bounds: _Bounds) -> _Field:
    span, *steps = term.split("/")
    ends = span.split("-")
    is_star = ends[0] in ("*", "?")
    first = bounds.low if is_star else _parse_number(ends[0], bounds)
    if not is_star and len(ends) > 2:
        raise ValueError(f"too many hyphens: {term}")
    last = bounds.high if is_star or (steps and len(ends) == 1) else _parse_number(ends[-1], bounds)
    if len(steps) > 1:
        raise ValueError(f"too many slashes: {term}")
    step = _parse_number(steps[0]) if steps else 1
    if first < bounds.low:
        raise ValueError(f"beginning of range ({first}) below minimum ({bounds.low}): {term}")
    if last > bounds.high:
        raise ValueError(f"end of range ({last}) above maximum ({bounds.high}): {term}")
    if first > last:
        raise ValueError(f"beginning of range ({first}) beyond end of range ({last}): {term}")
    if step == 0:
        raise ValueError(f"step of range should be a positive number: {term}")
    return _Field(frozenset(range(first, last + 1, step)), is_star and step == 1)


def _parse_number(text: str, bounds: _Bounds | None = None) -> int:
    if bounds and text.lower() in bounds.names:
        return bounds.low + bounds.names.index(text.lower())
    if not _INTEGER.fullmatch(text):
        raise ValueError(f'failed to parse int from {text}: strconv.Atoi: parsing "{text}": invalid syntax')
    if int(text) < 0:
        raise ValueError(f"negative number ({int(text)}) not allowed: {text}")
    return int(text)
