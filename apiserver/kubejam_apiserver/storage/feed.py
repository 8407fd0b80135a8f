"""A watch from inside the server."""

from collections.abc import Callable, Iterator

from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.etcd import EtcdStorage
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection
from kubejam_apiserver.storage.watching import WatchEvent


class Feed:
    """Calls a function with every object in a storage, and then with every change."""

    def __init__(self, on_event: Callable[[str, Record], None]) -> None:
        self._on_event = on_event

    async def start(self, storage: EtcdStorage) -> None:
        await storage.watch(Selection(storage.rules), self, version=None, initial=True)

    def backlog(self, events: Iterator[WatchEvent]) -> None:
        for event in events:
            self.event(*event)

    def event(self, event_type: str, record: Record) -> None:
        self._on_event(event_type, record)

    def caught_up(self, revision: int) -> None:
        pass

    def bookmark(self, revision: int) -> None:
        pass

    def ended(self, error: StatusError | None) -> None:
        pass
