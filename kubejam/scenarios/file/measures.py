"""The sections that say what is measured, and which values make which verdict.

A measure has one source, a window of time, and a statistic. A source gives either events, each of
which has a time and a value, or a level, which is sampled all through the run.
"""

import operator
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Struct, field

from kubejam.scenarios.file.parts import Selection
from kubejam.scenarios.file.values import LONGEST, Amount, Time, only_one, require
from kubejam_apiserver.front.journal.match import OUTCOME_KEYS, REQUEST_KEYS, Match
from kubejam_base.checking import values
from kubejam_base.checking.errors import unknown
from kubejam_base.errors import BadInput

EVENT_SOURCES = ("requests", "dials", "calls", "heartbeat_failures", "exits", "host_lag")
LEVEL_SOURCES = ("objects", "running_pods", "stale", "connections", "streams", "metric", "fired", "value")
EVENT_STATISTICS = (
    "count",
    "rate",
    "share",
    "sum",
    "max",
    "p50",
    "p99",
    "longest_gap",
    "first_at",
    "last_at",
)
LEVEL_STATISTICS = ("max", "min", "mean", "final", "increase", "seconds", "first_at", "last_at")
JOURNAL_KEYS = REQUEST_KEYS | OUTCOME_KEYS

_BY_MEMBER = ("member",)
_GROUPINGS = {
    "requests": tuple(JOURNAL_KEYS),
    "dials": ("user", "user_agent", "backend"),
    "calls": _BY_MEMBER,
    "heartbeat_failures": _BY_MEMBER,
    "exits": _BY_MEMBER,
}
_TIMES = ("seconds", "longest_gap", "first_at", "last_at")
_COMPARISONS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}

Pattern = str | int | tuple[str | int, ...]


def read_match(value: Any) -> dict[str, Any]:
    """The keys of a match are checked by its measure."""
    return values.mapping(value)


class Peers(Struct, frozen=True, kw_only=True):
    """The connections of some clients, chosen as in a rule's `match`."""

    user: Pattern | None = None
    user_agent: Pattern | None = None
    backend: Pattern | None = None

    def __post_init__(self) -> None:
        self.match()

    def match(self) -> Match:
        given = {key: getattr(self, key) for key in _GROUPINGS["dials"]}
        return Match({key: value for key, value in given.items() if value is not None})


class Connections(Peers, frozen=True, kw_only=True):
    silent: bool | None = None


class Calls(Struct, frozen=True, kw_only=True):
    client: str
    verb: Literal["get", "list", "create", "patch"] | None = None
    failed: bool | None = None


class Objects(Selection, frozen=True, kw_only=True):
    with_condition: str = ""
    without_condition: str = ""


class RunningPods(Struct, frozen=True, kw_only=True):
    name: str = ""
    namespace: str = ""


class Metric(Struct, frozen=True, kw_only=True):
    name: str
    labels: dict[str, str | int] = {}


class Measure(Struct, frozen=True, kw_only=True):
    requests: Annotated[dict[str, Any], read_match] | None = None
    dials: Peers | None = None
    calls: Calls | None = None
    heartbeat_failures: str | None = None
    exits: str | None = None
    host_lag: Literal[True] | None = None
    objects: Objects | None = None
    running_pods: RunningPods | None = None
    stale: str | None = None
    connections: Connections | None = None
    streams: Connections | None = None
    metric: Metric | None = None
    fired: str | None = None
    value: Amount | None = None

    start: Time = field(default=0, name="from")
    end: Time = field(default=LONGEST, name="to")
    statistic: str = ""
    by: str = ""

    label: str = ""
    row: bool = True
    chart: str = ""
    style: Literal["line", "limit", "band", "marks"] = "line"
    alarming: bool = False

    def __post_init__(self) -> None:
        source = self.source
        statistics = EVENT_STATISTICS if self.has_events else LEVEL_STATISTICS
        if self.reduction not in statistics:
            require(False, "statistic", str(unknown(f"statistic of {source}", self.statistic, statistics)))
        if self.by and self.by not in (groupings := _GROUPINGS.get(source, ())):
            problem = unknown("grouping", self.by, groupings) if groupings else f"{source} has no groups"
            require(False, "by", str(problem))
        require(self.by or self.statistic != "share", "statistic", "say whose share it is, with by")
        require(self.start < self.end, "to", "it must be later than from")
        require(self.has_events or self.style != "marks", "style", f"{source} has no events to mark")
        try:
            Match(self.requests or {}, JOURNAL_KEYS)
        except BadInput as error:
            require(False, "requests", str(error))

    @property
    def source(self) -> str:
        return only_one(self, (*EVENT_SOURCES, *LEVEL_SOURCES))

    @property
    def has_events(self) -> bool:
        return self.source in EVENT_SOURCES

    @property
    def reduction(self) -> str:
        """The statistic that is given, or else the usual one of the source."""
        return self.statistic or ("count" if self.has_events else "max")

    @property
    def unit(self) -> str:
        of_times = self.source in ("requests", "calls", "host_lag")
        if self.statistic in _TIMES or (of_times and self.statistic in ("sum", "max", "p50", "p99")):
            return "s"
        return "/s" if self.statistic == "rate" else ""


class Bounds(Struct, frozen=True, kw_only=True):
    above: Amount | None = None
    at_least: Amount | None = None
    below: Amount | None = None
    at_most: Amount | None = None

    def __post_init__(self) -> None:
        if not any(self._given()):
            raise ValueError(f"it needs one of: {', '.join(_COMPARISONS)}")

    def __str__(self) -> str:
        return " and ".join(f"{key.replace('_', ' ')} {bound:g}" for key, bound in self._given())

    def hold_for(self, value: float) -> bool:
        return all(_COMPARISONS[key](value, bound) for key, bound in self._given())

    def _given(self) -> Iterator[tuple[str, float]]:
        return ((key, bound) for key in _COMPARISONS if (bound := getattr(self, key)) is not None)


Conditions = dict[str, Bounds]
"""Bounds on measures, by their names. All of them must hold."""


class Finding(Struct, frozen=True, kw_only=True):
    when: Conditions = {}
    says: str = ""


class Verdicts(Struct, frozen=True, kw_only=True):
    incident: Finding
    healthy: Finding = Finding()

    def __post_init__(self) -> None:
        require(self.incident.when, "incident", "it needs at least one condition under when")
