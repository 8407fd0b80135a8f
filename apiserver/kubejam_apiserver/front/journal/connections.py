"""The open connections, and the requests that hold their streams."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from kubejam_apiserver.front.journal.entry import Client, Entry, Record, current_epoch
from kubejam_base import realtime
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.link import Link


class Connection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: int
    peer: str
    backend: int
    protocol: str
    user: str
    user_agent: str
    node: str
    """The node whose pods it has watched, as a kubelet does."""
    limit: int
    open: int
    holders: dict[str, int]
    """The number of open streams for each verb and resource, largest first."""
    age_seconds: float
    streams: list[Entry] | None = None


def record_of(exchange: Exchange) -> Record | None:
    """Return the journal's record of an open request. Control requests and scrapes have none."""
    return exchange.witness if isinstance(exchange.witness, Record) else None


def open_records(link: Link) -> list[Record]:
    return [record for exchange in link.http.exchanges.values() if (record := record_of(exchange))]


def describe(clients: Iterable[tuple[Link, Client]], *, streams: bool) -> list[Connection]:
    now = realtime.monotonic()
    epoch = current_epoch()
    described = []
    for link, client in clients:
        records = open_records(link)
        connection = Connection(
            id=link.id,
            peer=link.peer,
            backend=client.backend,
            protocol=client.protocol,
            user=client.user,
            user_agent=client.user_agent,
            node=client.node,
            limit=link.http.max_streams,
            open=len(records),
            holders=dict(Counter([record.action.label for record in records]).most_common()),
            age_seconds=round(now - link.opened, 3),
            streams=[record.entry(epoch) for record in records] if streams else None,
        )
        described.append(connection)
    return described
