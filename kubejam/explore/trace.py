"""The record of one run. Step 0 is the controller's start, and the workload's steps count from 1."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kubejam_wire.kube.objects import Object

Actor = Literal["controller", "workload", "cluster"]
MomentKind = Literal["step", "read", "write", "fault", "process"]
FieldPath = tuple[str, ...]


class Ref(NamedTuple):
    resource: str
    namespace: str
    name: str

    def __str__(self) -> str:
        path = "/".join(filter(None, (self.namespace, self.name)))
        return f"{self.resource.partition('.')[0]} {path}".strip()


class Change(NamedTuple):
    """One change to the store. `old` is None for a creation, and `new` for a removal."""

    step: int
    actor: Actor
    ref: Ref
    old: Object | None
    new: Object | None


class Write(NamedTuple):
    """A request of the controller that changes something."""

    step: int
    verb: str
    ref: Ref
    subresource: str
    fields: frozenset[FieldPath]
    """The fields that an update changes, apart from those in which only a time changes."""
    conditional: bool
    """Whether it names a resourceVersion, so that it can meet a conflict."""
    position: int
    """How many changes came before it."""


@dataclass(slots=True)
class Moment:
    """One line of a timeline."""

    seconds: float
    kind: MomentKind
    text: str
    outcome: str = ""


class Difference(NamedTuple):
    subject: Ref
    """The object, with `*` for the random parts of its name."""
    aspect: FieldPath
    """A field, or one of the constants below."""
    found: str | None
    """The value without its random parts, or None if it is absent. Equal differences have equal values."""
    text: str
    lasting: bool = False
    """Whether no later write can undo it."""

    @property
    def place(self) -> tuple[Ref, FieldPath]:
        return self.subject, self.aspect

    @property
    def identity(self) -> tuple[Ref, FieldPath, str | None]:
        return self.subject, self.aspect, self.found


EXISTENCE: FieldPath = ()
FEWER = "fewer"
"""What a difference in EXISTENCE has found if objects are missing."""
CREATIONS: FieldPath = ("", "created")
DELETIONS: FieldPath = ("", "deleted")
WHOLE_RUN = Ref("", "", "")
"""The subject of a difference that concerns no object, such as a check that fails."""


class StepRecord(NamedTuple):
    title: str
    end: int
    """How many changes there were when the step was over."""
    seconds: float
    """How long the step's own action took."""
    busy: float
    """How long the store went on changing, from the start of the step."""
    watched: frozenset[str]
    """The resources that the controller was watching at the end."""


@dataclass(slots=True)
class Trace:
    changes: list[Change] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    steps: list[StepRecord] = field(default_factory=list)
    timeline: list[Moment] = field(default_factory=list)
    read: set[str] = field(default_factory=set)
    read_from_cache: set[str] = field(default_factory=set)
    """The resources that the controller read with resourceVersion=0, which may show the past."""
    longest_pause: float = 0
    """The longest time for which the store was unchanged within a step, and then changed again."""
    fault_position: int | None = None
    """How many changes came before the fault. It is None if the fault never fired."""
    inapplicable: bool = False
    """Whether the workload could not do its usual work under the fault, so that nothing can be compared."""
    longest_difference: float = 0
    """The longest time for which the state differed from the healthy one, and then became equal."""
    differences: list[Difference] = field(default_factory=list)
    """What differed after the last step in `steps`. A run ends at the first step that differs."""
    output: str = ""
    """The last lines that the controller printed."""
