"""The latest requests, and all those that are still open. The journal keeps no headers or bodies."""

from collections import deque
from collections.abc import Awaitable, Iterable
from itertools import chain, islice, takewhile
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from kubejam_apiserver.calls import WebhookCall
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.journal.connections import Connection, describe, open_records
from kubejam_apiserver.front.journal.entry import Client, Entry, Record, client_of, current_epoch
from kubejam_apiserver.front.journal.match import OUTCOME_KEYS, REQUEST_KEYS, Match
from kubejam_apiserver.front.request import Request
from kubejam_base.checking.errors import unknown
from kubejam_base.errors import BadInput
from kubejam_wire.server.link import Link

CAPACITY = 10_000
_KEYS = REQUEST_KEYS | OUTCOME_KEYS
_FILTERS = (*_KEYS, "query", "since", "limit")


class Journal:
    def __init__(self) -> None:
        self.links: Iterable[Link] = ()
        """The server's open connections, oldest first."""
        self._clients: WeakKeyDictionary[Link, Client] = WeakKeyDictionary()
        self._records: deque[Record] = deque(maxlen=CAPACITY)
        self._count = 0

    def __repr__(self) -> str:
        return f"<Journal {len(self._records)} of {self._count} requests>"

    @property
    def dropped(self) -> int:
        """The number of requests that were pushed out by newer ones, or cleared."""
        return self._count - len(self._records)

    def observe(self, proceed: Handler, request: Request) -> Awaitable[None]:
        if request.path != "/metrics":  # Scrapes would push out what a test asks about.
            link = request.exchange.link
            known = self._clients.get(link)
            if (client := client_of(request, known)) is not known:
                self._clients[link] = client
            request.exchange.witness = self._add(Record.of_request(self._count + 1, client, request))
        return proceed(request)

    def begin_call(self, call: WebhookCall) -> Record:
        return self._add(Record.of_call(self._count + 1, call))

    def clients(self) -> list[tuple[Link, Client]]:
        """Return each open connection that has made a recorded request, with its client, oldest first."""
        return [
            (link, self._clients[link]) for link in self.links if link in self._clients and not link.closing
        ]

    def connections(self, *, streams: bool = True) -> list[Connection]:
        return describe(self.clients(), streams=streams)

    def entries(self, /, **filters: Any) -> list[Entry]:
        """Return the matching entries, oldest first: those after the id `since`, and the last `limit`."""
        for key in filters:
            if key not in _FILTERS:
                raise unknown("filter", key, _FILTERS)
        since = _whole(filters, "since") or 0
        limit = _whole(filters, "limit")
        match = Match(filters, _KEYS)
        newest_first = chain(reversed(self._records), self._dropped_but_open(since))
        found = islice(filter(match, takewhile(lambda record: record.id > since, newest_first)), limit)
        epoch = current_epoch()
        return [record.entry(epoch) for record in found][::-1]

    def records(self, since: int) -> list[Record]:
        """Return the records after an id, oldest first. Those of open requests go on changing."""
        return [*takewhile(lambda record: record.id > since, reversed(self._records))][::-1]

    def clear(self) -> None:
        """Forget the requests that have ended."""
        self._records.clear()

    def _add(self, record: Record) -> Record:
        self._count += 1
        self._records.append(record)
        return record

    def _dropped_but_open(self, since: int) -> Iterable[Record]:
        if since < (dropped := self.dropped):
            records = (r for link in self.links for r in open_records(link) if r.id <= dropped)
            yield from sorted(records, key=attrgetter("id"), reverse=True)


def _whole(filters: dict[str, Any], key: str) -> int | None:
    value = filters.pop(key, None)
    if value is not None and not (str(value).isdecimal() and len(str(value)) < 19):
        raise BadInput(f'{key} must be a whole number from 0 up, not "{value}"')
    return None if value is None else int(value)
