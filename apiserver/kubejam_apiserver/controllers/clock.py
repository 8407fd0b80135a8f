"""The time as controllers see it: emulated time that a test can also move forward.

Stored timestamps are real time in whole seconds, while controllers wait in emulated time. `since`
joins the two. It converts a timestamp once, when it first sees it, and counts emulated time from
then on. A timer therefore goes on where it was after a restart, and keeps its precision at any speed.
"""

from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_wire.kube.objects import parse_timestamp

_TIMESTAMP_RESOLUTION = 1.0


class ControllerClock:
    def __init__(self, emulated: Clock) -> None:
        self.emulated = emulated
        """The clock that kubelets share. It never jumps, so heartbeats are measured on it."""
        self._skipped = 0.0
        self._calendar_origin = realtime.time() - emulated.now()
        self._moments: dict[str, dict[str, tuple[str | None, float]]] = {}

    def now(self) -> float:
        """Return the emulated seconds since the start, including those that were skipped."""
        return self.emulated.now() + self._skipped

    def calendar(self) -> float:
        """Return the Unix time that schedules follow. It is never behind the real time."""
        return max(self._calendar_origin + self.emulated.now(), realtime.time()) + self._skipped

    def skip(self, seconds: float) -> None:
        self._skipped += seconds

    def since(self, uid: str, event: str, timestamp: str | None) -> float:
        """Return the emulated seconds since something happened to an object.

        An event without a timestamp counts from the first call.
        """
        moments = self._moments.setdefault(uid, {})
        if event not in moments or moments[event][0] != timestamp:
            real_age = (
                realtime.time() - parse_timestamp(timestamp) - _TIMESTAMP_RESOLUTION if timestamp else 0
            )
            moments[event] = timestamp, self.now() - max(0, real_age) * self.emulated.speed
        return self.now() - moments[event][1]

    def forget(self, uid: str, event: str | None = None) -> None:
        """Forget one event of an object, or all of them."""
        if event is None:
            self._moments.pop(uid, None)
        elif uid in self._moments:
            self._moments[uid].pop(event, None)
