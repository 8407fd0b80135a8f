"""What an exploration has found."""

import enum
from dataclasses import dataclass, field

from kubejam.explore.plans import Plan
from kubejam.explore.trace import Difference, Trace


class Outcome(enum.Enum):
    PASSED = enum.auto()
    FAILED = enum.auto()
    UNCONFIRMED = enum.auto()
    NOT_FIRED = enum.auto()
    CUT = enum.auto()


@dataclass(slots=True)
class Finding:
    plan: Plan
    trace: Trace
    differences: list[Difference]
    plans: list[Plan] = field(default_factory=list)
    """Every plan of this kind that ends in the same differences."""

    @property
    def step(self) -> int:
        """The step after which the state differs."""
        return len(self.trace.steps) - 1


@dataclass(slots=True)
class Result:
    healthy: Trace | None = None
    outcomes: dict[Plan, Outcome] = field(default_factory=dict)
    """Each plan counts as cut until it has been decided."""
    sentences: dict[Plan, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    dropped: int = 0
    varying: list[Difference] = field(default_factory=list)
    """What differs between runs without a fault, and so was not compared."""
    obstacle: str = ""
    """Why no plan could be tried, if that is so."""
    seconds: float = 0

    def count(self, outcome: Outcome) -> int:
        return sum(each is outcome for each in self.outcomes.values())

    @property
    def is_inconclusive(self) -> bool:
        none_tried = bool(self.outcomes) and not self.count(Outcome.PASSED)
        return not self.findings and bool(self.obstacle or self.count(Outcome.CUT) or none_tried)
