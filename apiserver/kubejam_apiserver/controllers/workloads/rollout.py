"""Works out how many replicas each of a Deployment's ReplicaSets should have next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kubejam_apiserver.resources.budgets import scaled
from kubejam_wire.kube.objects import Object


class Size(NamedTuple):
    """The replicas of one ReplicaSet."""

    wanted: int
    present: int
    available: int
    total_then: int = 0
    """The most replicas that the whole Deployment could have when this ReplicaSet was last scaled."""


class Limits(NamedTuple):
    replicas: int
    surge: int
    unavailable: int

    @classmethod
    def of(cls, spec: Object) -> "Limits":
        replicas = spec["replicas"]
        rolling = spec["strategy"].get("rollingUpdate")
        if rolling is None or not replicas:
            return cls(replicas, 0, 0)
        surge = scaled(rolling["maxSurge"], replicas, round_up=True)
        unavailable = scaled(rolling["maxUnavailable"], replicas, round_up=False)
        # Rounding can leave both at zero, and then nothing could ever move.
        return cls(replicas, surge, min(replicas, unavailable) if surge or unavailable else 1)

    @property
    def total(self) -> int:
        return self.replicas + self.surge


def roll(limits: Limits, new: Size, old: Sequence[Size]) -> tuple[int, list[int]]:
    """Return the sizes of the new and the old ReplicaSets after one step of a rolling update.

    The new one grows as far as the surge allows. If it cannot, the old ones shrink, oldest first, as
    far as enough replicas stay available. Replicas that are unavailable anyway go first.
    """
    total = new.wanted + sum(max(size.wanted, size.present) for size in old)
    grown = min(limits.replicas, new.wanted + max(0, limits.total - total))
    targets = [size.wanted for size in old]
    if grown != new.wanted:
        return grown, targets
    needed = limits.replicas - limits.unavailable
    spare = sum(targets) + min(new.available, new.wanted) - needed
    for index, size in enumerate(old):
        unhealthy = max(0, min(spare, size.wanted - size.available))
        targets[index] -= unhealthy
        spare -= unhealthy
    spare = sum(min(size.available, size.wanted) for size in (new, *old)) - needed
    for index, target in enumerate(targets):
        healthy = max(0, min(spare, target))
        targets[index] -= healthy
        spare -= healthy
    return grown, targets


def scale_in_proportion(limits: Limits, sizes: Sequence[Size]) -> list[int]:
    """Return the sizes after a Deployment is scaled in the middle of a rollout. `sizes` is oldest first.

    Each ReplicaSet keeps its share. What rounding leaves over goes to the largest.
    """
    targets = [size.wanted for size in sizes]
    before = sum(targets)
    left = limits.total - before
    growing = left > 0
    order = sorted(range(len(sizes)), key=lambda index: (-targets[index], -index if growing else index))
    for index in order:
        size = sizes[index]
        share = math.floor(size.wanted * limits.total / (size.total_then or before) + 0.5) - size.wanted
        change = (min if growing else max)(share, left) if left else 0
        targets[index] += change
        left -= change
    targets[order[0]] = max(0, targets[order[0]] + left)
    return targets
