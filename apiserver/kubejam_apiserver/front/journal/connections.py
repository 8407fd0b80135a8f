"""The open connections, and the requests that hold their streams."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import cast

import msgspec

from kubejam_apiserver.front.journal.entry import Entry, Record, current_epoch
from kubejam_wire.server.link import Link


class Connection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: int
    peer: str
    protocol: str
    user: str
    user_agent: str
    node: str
    """The node whose pods it has watched, as a kubelet does."""
    limit: int
    open: int
    holders: dict[str, int]
    """Open streams by verb and resource, most first."""
    age_seconds: float
    streams: list[Entry] | None = None


def open_records(link: Link) -> list[Record]:
    witnesses = [exchange.witness for exchange in link.http.exchanges.values()]
    return cast("list[Record]", [*filter(None, witnesses)])


def describe(links: Iterable[Link], *, streams: bool = True) -> list[Connection]:
    """Those that have made a request for the journal, oldest first."""
    now, epoch, described = time.monotonic(), current_epoch(), []
    for link in links:
        if (client := link.client) is not None and not link.closing:
            records = open_records(link)
            connection = Connection(
                id=link.id,
                peer=link.peer,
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
