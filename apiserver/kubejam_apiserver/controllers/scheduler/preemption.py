"""Finds pods of lower priority whose deletion would make room for a pod."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kubejam_apiserver.controllers.scheduler.fit import Fit
from kubejam_apiserver.controllers.scheduler.placement import Obstacle
from kubejam_apiserver.controllers.scheduler.usage import Demands, Usage
from kubejam_apiserver.controllers.summaries import Node

NO_VICTIMS = Obstacle(("No preemption victims found for incoming pod",))

_MOST_CANDIDATES = 100


class Preemption(NamedTuple):
    node: str
    victims: list[Demands]

    @property
    def cost(self) -> tuple[bool, int, int, int]:
        """Victims that are terminating already cost nothing."""
        priorities = [victim.priority for victim in self.victims if not victim.meta.deletion_timestamp]
        return bool(priorities), max(priorities, default=0), len(priorities), sum(priorities)


def plan_preemption(
    priority: int, nodes: Iterable[Node], usage: Usage, make_fit: Callable[[], Fit]
) -> Preemption | list[Obstacle]:
    """Return the preemption that costs least, or else what stands in the way on each node."""
    plans = []
    obstacles = []
    any_is_lower = any(other < priority for other in usage.priorities)
    for node in nodes:
        outcome = _plan_on(node, priority, usage, make_fit) if any_is_lower else NO_VICTIMS
        if isinstance(outcome, Obstacle):
            obstacles.append(outcome)
        else:
            plans.append(outcome)
            if len(plans) == _MOST_CANDIDATES:
                break
    return min(plans, key=lambda plan: plan.cost) if plans else obstacles


def _plan_on(node: Node, priority: int, usage: Usage, make_fit: Callable[[], Fit]) -> Preemption | Obstacle:
    """Take all lower pods off the node in memory, and put back as many as the pod can live with."""
    name = node.metadata.name
    lower = [pod for pod in usage.on(name).pods.values() if pod.priority < priority]
    if not lower:
        return NO_VICTIMS
    lower.sort(
        key=lambda pod: (bool(pod.meta.deletion_timestamp), -pod.priority, pod.meta.creation_timestamp)
    )
    for pod in lower:
        usage.move(pod.meta.key, None)
    obstacle = make_fit().obstacle(node)
    victims = []
    for pod in lower:
        usage.move(pod.meta.key, (name, pod))
        if not obstacle and make_fit().obstacle(node):
            usage.move(pod.meta.key, None)
            victims.append(pod)
    for pod in victims:
        usage.move(pod.meta.key, (name, pod))
    return obstacle or Preemption(name, victims)
