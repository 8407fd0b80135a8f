"""A connection that has gone silent, as behind a balancer that has forgotten it.

The socket is still read, so that a peer's close is noticed. Nothing is lost: what was held is
delivered when the silence ends, as TCP would retransmit it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from hypercorn.events import Event, RawData

if TYPE_CHECKING:
    from kubejam_wire.server.link import Link

_MOST_HELD = 32 << 20
_REPLAYED_AT_ONCE = 64 << 10


class Blackhole:
    """It stands between hypercorn's reader and the HTTP layer."""

    def __init__(self, link: Link) -> None:
        self.inbound: set[object] = set()
        self.outbound: set[object] = set()
        """Each holds the keys of those who want that direction silent."""
        self._link = link
        self._held = bytearray()
        self._replaying = False

    @property
    def silent(self) -> bool:
        return bool(self.inbound or self.outbound)

    async def handle(self, event: Event) -> None:
        if not isinstance(event, RawData) or not (self.inbound or self._held):
            await self._link.http.handle(event)
        elif len(self._held) > _MOST_HELD:
            self._link.abort()
        else:
            self._held += event.data

    def withdraw(self, key: object) -> None:
        self.inbound.discard(key)
        self.outbound.discard(key)
        self._link.flush_soon()
        if self._held and not self._replaying:
            self._replaying = True
            self._link.tasks.spawn(self._replay())

    async def _replay(self) -> None:
        while self._held and not self.inbound and not self._link.closing:
            data = bytes(self._held[:_REPLAYED_AT_ONCE])
            await self._link.http.handle(RawData(data))
            del self._held[: len(data)]
        self._replaying = False
