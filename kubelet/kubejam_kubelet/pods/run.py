"""One run of a container, from its start to its exit, with its log."""

from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from kubejam_base import realtime

KILLED = 137
OOM_KILLED = "OOMKilled"

_MAX_LOG_LINES = 100_000


class Run(msgspec.Struct, eq=False):
    """Its times are Unix times. A container that restarts gets a new run."""

    image: str
    number: int
    """The container's restart count during this run."""
    started: float = msgspec.field(default_factory=realtime.time)
    finished: float | None = None
    exit_code: int = 0
    reason: str = ""
    message: str | None = None
    lines_written: int = 0
    """The number of log lines so far. It exceeds `len(log)` once the oldest lines have been dropped."""
    _log: deque[tuple[float, str]] | None = None
    _listeners: tuple[Callable[[], None], ...] = ()

    @property
    def log(self) -> Sequence[tuple[float, str]]:
        """The time and the text of each line, without its line ending."""
        return self._log or ()

    def write(self, text: str) -> None:
        if self._log is None:
            self._log = deque(maxlen=_MAX_LOG_LINES)
        lines = text.removesuffix("\n").split("\n")
        now = realtime.time()
        self._log.extend((now, line) for line in lines)
        self.lines_written += len(lines)
        self._notify()

    def finish(self, exit_code: int, reason: str | None = None, message: str | None = None) -> None:
        self.finished = realtime.time()
        self.exit_code = exit_code
        self.reason = reason or ("Error" if exit_code else "Completed")
        self.message = message
        self._notify()

    def listen(self, listener: Callable[[], None]) -> None:
        """Call the listener whenever lines are written, and when the run ends."""
        self._listeners = (*self._listeners, listener)

    def unlisten(self, listener: Callable[[], None]) -> None:
        self._listeners = tuple(other for other in self._listeners if other != listener)

    def _notify(self) -> None:
        for listener in self._listeners:
            listener()
