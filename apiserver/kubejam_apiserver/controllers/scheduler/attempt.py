"""One attempt to find a node for a pod. It only decides, and neither waits nor writes."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kubejam_apiserver.controllers.scheduler.candidates import Candidates
from kubejam_apiserver.controllers.scheduler.fit import Fit
from kubejam_apiserver.controllers.scheduler.placement import Cause, Obstacle
from kubejam_apiserver.controllers.scheduler.preemption import Preemption, plan_preemption
from kubejam_apiserver.controllers.scheduler.usage import Demands, Usage
from kubejam_apiserver.controllers.summaries import Key, Node
from kubejam_wire.kube.objects import Object

_PREEMPTION = " no new claims to deallocate, preemption: "
_NOT_HELPFUL = Obstacle(("Preemption is not helpful for scheduling",))


class Failure(NamedTuple):
    message: str
    causes: set[Cause]
    preemption: Preemption | None = None


class Attempt(NamedTuple):
    pod: Demands
    spec: Object
    candidates: Candidates
    nodes: Mapping[Key, Node]
    usage: Usage
    volume_obstacle: Callable[[Node], Obstacle | None] | None

    def may_fit_any(self, changed: set[str]) -> Node | bool:
        """Return one of the changed nodes that fits, and drop from the set those that still do not.

        True means that only a search of all nodes can tell.
        """
        fit = self._fit()
        while changed:
            name = changed.pop()
            if node := self.nodes.get(("", name)):
                obstacle = self.candidates.placement.obstacle(node) or fit.obstacle(node)
                if obstacle is None:
                    changed.add(name)
                    return node
                if obstacle.cause != "node":
                    return True
        return False

    def search(self, *, compares: bool) -> Node | Failure:
        """Return the first node that fits, or the best of several if `compares` is true."""
        fit = self._fit()
        names = self.candidates.names
        fitting: list[Node] = []
        rejected: list[tuple[Node, Obstacle]] = []
        for name in names:
            node = self.nodes["", name]
            if obstacle := fit.obstacle(node):
                rejected.append((node, obstacle))
                continue
            fitting.append(node)
            if not compares or len(fitting) == fit.nodes_to_compare:
                break
        names.rotate(-len(fitting) - len(rejected))
        if not fitting:
            return self._explain(rejected)
        return fit.best(fitting) if len(fitting) > 1 else fitting[0]

    def refuse(self, problem: str) -> Failure:
        """Describe a problem with the pod's claims, which keeps it from every node."""
        # The real message ends like this, with an internal error of a plugin that did not get to run.
        return Failure(self._message(problem, " not found"), {"volumes"})

    def _fit(self) -> Fit:
        placement = self.candidates.placement
        return Fit(self.pod, self.spec, placement, self.nodes, self.usage, self.volume_obstacle)

    def _explain(self, rejected: list[tuple[Node, Obstacle]]) -> Failure:
        obstacles = self.candidates.excluded + Counter(obstacle for _, obstacle in rejected)
        causes: set[Cause] = {"node", *(obstacle.cause for obstacle in obstacles)}
        reasons = _histogram(obstacles)
        hopeful = [node for node, obstacle in rejected if obstacle.preemption_may_help]
        if self.spec.get("preemptionPolicy") == "Never":
            return Failure(
                self._message(reasons, f"{_PREEMPTION}not eligible due to preemptionPolicy=Never."), causes
            )
        outcome = plan_preemption(self.pod.priority, hopeful, self.usage, self._fit)
        if isinstance(outcome, Preemption):
            return Failure(self._message(reasons, ""), causes, outcome)
        remaining = Counter(outcome) + Counter({_NOT_HELPFUL: len(self.nodes) - len(hopeful)})
        return Failure(self._message(reasons, _PREEMPTION + self._summarize(_histogram(remaining))), causes)

    def _summarize(self, reasons: str) -> str:
        return f"0/{len(self.nodes)} nodes are available: {reasons}."

    def _message(self, reasons: str, ending: str) -> str:
        return self._summarize(reasons) + ending if self.nodes else "no nodes available to schedule pods"


def _histogram(obstacles: Counter[Obstacle]) -> str:
    reasons = Counter[str]()
    for obstacle, nodes in obstacles.items():
        reasons.update(dict.fromkeys(obstacle.reasons, nodes))
    return ", ".join(sorted(f"{nodes} {reason}" for reason, nodes in reasons.items()))
