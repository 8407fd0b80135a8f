"""How many replicas each of a Deployment's ReplicaSets should have next. Plain arithmetic."""

from collections.abc import Sequence
from typing import NamedTuple

from kubejam_apiserver.resources.kinds.workloads import scaled
from kubejam_wire.kube.objects import Object


class Size(NamedTuple):
    wanted: int
    present: int
    available: int


class Limits(NamedTuple):
    replicas: int
    surge: int
    unavailable: int

    @classmethod
    def of(cls, spec: Object) -> "Limits":
        replicas, rolling = spec["replicas"], spec["strategy"].get("rollingUpdate")
        if rolling is None or not replicas:
            return cls(replicas, 0, 0)
        surge = scaled(rolling["maxSurge"], replicas, round_up=True)
        unavailable = scaled(rolling["maxUnavailable"], replicas, round_up=False)
        # Rounding can leave both at zero, and then nothing could ever move.
        return cls(replicas, surge, min(replicas, unavailable) if surge or unavailable else 1)


def roll(limits: Limits, new: Size, old: Sequence[Size]) -> tuple[int, list[int]]:
    """One step of a rolling update. `old` is oldest first.

    The new set grows into the surge. Old replicas go while enough stay available, counting on none
    of the new ones that are not available yet: first those that are unavailable anyway.
    """
    total = new.wanted + sum(max(size.wanted, size.present) for size in old)
    grown = min(limits.replicas, new.wanted + max(0, limits.replicas + limits.surge - total))
    targets = [size.wanted for size in old]
    if grown != new.wanted:
        return grown, targets
    needed = limits.replicas - limits.unavailable
    spare = sum(targets) + min(new.available, new.wanted) - needed
    for index, size in enumerate(old):
        unhealthy = max(0, min(spare, size.wanted - size.available))
        targets[index], spare = targets[index] - unhealthy, spare - unhealthy
    spare = sum(min(size.available, size.wanted) for size in (new, *old)) - needed
    for index, target in enumerate(targets):
        healthy = max(0, min(spare, target))
        targets[index], spare = target - healthy, spare - healthy
    return grown, targets
