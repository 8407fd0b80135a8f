"""What a user with `kubectl get -w` would see: Jobs finishing, heartbeats, and the node's readiness."""

from abc import ABC, abstractmethod
from itertools import pairwise

from kubejam_base.clock import Clock
from kubejam_wire.kube.objects import (
    HEARTBEAT_ANNOTATION,
    Object,
    condition,
    condition_is_true,
    dig,
    pod_is_finished,
)


class _Observer(ABC):
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def replace(self, items: list[Object]) -> None:
        for obj in items:
            self.apply("MODIFIED", obj)

    @abstractmethod
    def apply(self, event_type: str, obj: Object) -> None: ...


class Completions(_Observer):
    """Records when each Job, or each Pod that no controller owns, succeeded or failed for good."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.times: dict[str, float] = {}
        self.failed = 0

    def apply(self, event_type: str, obj: Object) -> None:
        meta = obj["metadata"]
        failed = condition_is_true(obj, "Failed") or obj["status"].get("phase") == "Failed"
        finished = failed or condition_is_true(obj, "Complete") or pod_is_finished(obj)
        if finished and not meta.get("ownerReferences") and meta["uid"] not in self.times:
            self.times[meta["uid"]] = self._clock.now()
            self.failed += failed

    def longest_gap(self, start: float, end: float) -> float:
        return max(later - earlier for earlier, later in pairwise((start, *self.times.values(), end)))


class Heartbeats(_Observer):
    """Records when a heartbeat reached the API, as a renewed Lease or as a Node's status."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.times: list[float] = []
        self._last: dict[str, object] = {}

    def apply(self, event_type: str, obj: Object) -> None:
        meta = obj["metadata"]
        beat = (
            dig(obj, "spec", "renewTime"),
            (condition(obj, "Ready") or {}).get("lastHeartbeatTime"),
            dig(meta, "annotations", HEARTBEAT_ANNOTATION),
        )
        if self._last.get(meta["uid"], beat) != beat:
            self.times.append(self._clock.now())
        self._last[meta["uid"]] = beat


class Readiness(_Observer):
    """Records when the node stopped being Ready, and when it was Ready again."""

    def __init__(self, clock: Clock, heartbeats: Heartbeats) -> None:
        super().__init__(clock)
        self._heartbeats = heartbeats
        self._changes: list[float] = []

    @property
    def ready(self) -> bool:
        return len(self._changes) % 2 == 0

    def apply(self, event_type: str, obj: Object) -> None:
        self._heartbeats.apply(event_type, obj)
        if condition_is_true(obj, "Ready") != self.ready:
            self._changes.append(self._clock.now())

    def outages(self, now: float) -> list[tuple[float, float]]:
        return list(zip(self._changes[::2], [*self._changes[1::2], now], strict=False))
