"""The last requests, and every one that is still open. No header or body is kept."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, islice, takewhile
from operator import attrgetter
from typing import Any

from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.journal.connections import open_records
from kubejam_apiserver.front.journal.entry import Entry, Record, current_epoch
from kubejam_apiserver.front.journal.match import OUTCOME_KEYS, REQUEST_KEYS, Match, unknown
from kubejam_apiserver.front.request import Request
from kubejam_base.errors import BadInput
from kubejam_wire.server.link import Link

CAPACITY = 10_000
_KEYS = REQUEST_KEYS | OUTCOME_KEYS
_FILTERS = (*_KEYS, "query", "since", "limit")


class Journal:
    def __init__(self, links: Callable[[], Iterable[Link]]) -> None:
        self._links = links
        self._records: deque[Record] = deque(maxlen=CAPACITY)
        self._count = 0

    def __repr__(self) -> str:
        return f"<Journal {len(self._records)} of {self._count} requests>"

    @property
    def dropped(self) -> int:
        """How many of the oldest requests have made room, or were cleared."""
        return self._count - len(self._records)

    async def observe(self, proceed: Handler, request: Request) -> None:
        if request.path != "/metrics":  # Scrapes would push out what a test asks about.
            self._count += 1
            record = request.exchange.witness = Record(self._count, request)
            self._records.append(record)
        await proceed(request)

    def entries(self, /, **filters: Any) -> list[Entry]:
        """Oldest first. `since` is an id to start after, and `limit` keeps the last so many."""
        for key in filters:
            if key not in _FILTERS:
                raise unknown("filter", key, _FILTERS)
        since, limit = _whole(filters, "since") or 0, _whole(filters, "limit")
        match = Match(filters, _KEYS)
        newest_first = chain(reversed(self._records), self._dropped_but_open(since))
        found = islice(filter(match, takewhile(lambda record: record.id > since, newest_first)), limit)
        epoch = current_epoch()
        return [record.entry(epoch) for record in found][::-1]

    def clear(self) -> None:
        """Requests that are still open stay."""
        self._records.clear()

    def _dropped_but_open(self, since: int) -> Iterable[Record]:
        if since < (dropped := self.dropped):
            records = (r for link in self._links() for r in open_records(link) if r.id <= dropped)
            yield from sorted(records, key=attrgetter("id"), reverse=True)


def _whole(filters: dict[str, Any], key: str) -> int | None:
    value = filters.pop(key, None)
    if value is not None and not (str(value).isdecimal() and len(str(value)) < 19):
        raise BadInput(f'{key} must be a whole number from 0 up, not "{value}"')
    return None if value is None else int(value)
