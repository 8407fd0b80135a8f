"""Changes, and what each means to one watch.

A watch sees an object that enters its selection as ADDED, and one that leaves it as DELETED, in
its last matching state but at the new revision.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection
from kubejam_base import realtime

WatchEvent = tuple[str, Record]


class Sink(Protocol):
    """Storage calls a sink during a commit, so the sink must neither wait nor write."""

    def backlog(self, events: Iterator[WatchEvent]) -> None:
        """Take the events that the watch starts with. There may be many, so they are read lazily."""

    def caught_up(self, revision: int) -> None:
        """The initial state, which was that of `revision`, is complete."""

    def event(self, event_type: str, record: Record) -> None: ...

    def bookmark(self, revision: int) -> None: ...

    def ended(self, error: StatusError | None) -> None:
        """Storage has ended the watch."""


class Subscription(Protocol):
    def request_bookmark(self) -> None: ...

    def cancel(self) -> None: ...


class Change:
    __slots__ = ("current", "departed", "revision", "time")

    def __init__(self, revision: int, previous: Record | None, current: Record | None) -> None:
        self.revision = revision
        self.time = realtime.monotonic()
        self.current = current
        self.departed = previous and previous.at(revision)

    def seen_by(self, selection: Selection) -> WatchEvent | None:
        departed = self.departed
        current = self.current
        if departed is not None and not selection.matches(departed):
            departed = None
        if current is not None and selection.matches(current):
            return ("ADDED" if departed is None else "MODIFIED"), current
        return None if departed is None else ("DELETED", departed)


def as_added(records: Iterable[Record]) -> Iterator[WatchEvent]:
    return (("ADDED", record) for record in records)
