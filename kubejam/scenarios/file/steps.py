"""The sections that say what happens: the workload, and the steps of the timeline."""

from collections.abc import Iterator
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from kubejam.load.units import Bytes
from kubejam.manifests import Manifest, parse_manifests, unpack_manifests
from kubejam.scenarios.file.values import NUMBER, Time, numbered, only_one, require
from kubejam_base.checking import values
from kubejam_base.documents import read_text
from kubejam_wire.kube.objects import Object

ACTIONS = ("rule", "apply", "patch", "delete", "stop", "start", "restart", "snapshot", "restore", "run")

_MOST_BYTES = 256 << 20
_LARGEST_PADDING = 250 << 10
_OPTIONS = {
    "name": ("rule",),
    "namespace": ("apply", "patch", "delete"),
    "body": ("patch",),
    "downtime": ("restart",),
    "stagger": ("stop", "start", "restart"),
    "bump": ("restore",),
}


def read_rule_keys(value: Any) -> Object:
    """The keys of a rule are checked later, when the control plane that it needs is known."""
    return values.mapping(value)


class Workload(Struct, frozen=True, kw_only=True):
    object: Object | None = None
    file: str | None = None
    count: Annotated[int, Meta(ge=0, le=20_000)] = 1
    size: Bytes = 0

    def __post_init__(self) -> None:
        only_one(self, ("object", "file"))
        require(self.size <= _LARGEST_PADDING, "size", "it must be at most 250Ki, to fit in an annotation")
        require(self.count * self.size <= _MOST_BYTES, "size", "the copies would take more than 256Mi")

    def manifests(self, folder: Path, number: int) -> list[Manifest]:
        """Return one copy. `folder` is where the scenario file lies."""
        if self.file is None:
            return unpack_manifests(numbered(self.object, number))
        return parse_manifests(read_text(folder / self.file).replace(NUMBER, str(number)), self.file)


class Step(Struct, frozen=True, kw_only=True):
    time: Time | None = None
    """A step without a time is taken before the nodes and clients start."""
    enabled: bool = field(default=True, name="if")
    every: Time = 0
    times: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    note: str = ""

    rule: Annotated[Object, read_rule_keys] | None = None
    apply: Workload | None = None
    patch: str | None = None
    delete: str | None = None
    stop: str | tuple[str, ...] | None = None
    start: str | tuple[str, ...] | None = None
    restart: str | tuple[str, ...] | None = None
    snapshot: str | None = None
    restore: str | None = None
    run: tuple[str, ...] | None = None

    name: str = ""
    namespace: str = ""
    body: Object | None = None
    downtime: Time = 0
    stagger: Time = 0
    bump: Annotated[int, Meta(ge=0, le=2**62)] = 0

    def __post_init__(self) -> None:
        action = self.action
        require(getattr(self, action), action, "it is empty")
        for key, actions in _OPTIONS.items():
            require(action in actions or not getattr(self, key), key, f"it goes with {' or '.join(actions)}")
        require(self.body or action != "patch", "patch", "it needs a body")
        require(self.every or self.times is None, "times", "say how far apart they are, with every")
        require(not 0 < self.every < 0.1, "every", "it must be at least 100ms")
        require(self.time is not None or not self.every, "every", "give the time of the first one")
        if action in ("patch", "delete"):
            resource, _, name = getattr(self, action).partition("/")
            require(resource and name and "/" not in name, action, "write RESOURCE/NAME, such as pod/web")

    @property
    def action(self) -> str:
        return only_one(self, ACTIONS)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of what it stops, starts or restarts."""
        given = self.stop or self.start or self.restart or ()
        return (given,) if isinstance(given, str) else given

    def occurrences(self, end: float) -> Iterator[float]:
        """Yield each time before `end` at which the step is due."""
        if self.time is not None and self.enabled:
            times = islice(count(self.time, self.every), self.times if self.every else 1)
            yield from takewhile(lambda time: time < end, times)
