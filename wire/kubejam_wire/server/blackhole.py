"""A connection that has gone silent, as if a load balancer in between had forgotten it.

The socket is still read, so that the server notices when the peer closes it. Nothing is lost: the
bytes that were held are delivered when the silence ends, as TCP would retransmit them.
"""

from collections.abc import Awaitable, Callable

from kubejam_base.tasks import Tasks

_MAX_HELD_BYTES = 32 << 20
_REPLAYED_AT_ONCE = 64 << 10


class Blackhole:
    """Stands between the socket and the HTTP layer, and holds what arrives during a silence."""

    def __init__(
        self, deliver: Callable[[bytes], Awaitable[None]], abort: Callable[[], None], tasks: Tasks
    ) -> None:
        self.inbound: set[object] = set()
        self.outbound: set[object] = set()
        """Each set has a key for every caller that wants that direction to be silent."""
        self._deliver = deliver
        self._abort = abort
        self._tasks = tasks
        self._held = bytearray()
        self._replaying = False

    @property
    def silent(self) -> bool:
        return bool(self.inbound or self.outbound)

    async def feed(self, data: bytes) -> None:
        if not (self.inbound or self._held):
            await self._deliver(data)
        elif len(self._held) > _MAX_HELD_BYTES:
            self._abort()
        else:
            self._held += data

    def withdraw(self, key: object) -> None:
        """End the silence that was asked for under a key."""
        self.inbound.discard(key)
        self.outbound.discard(key)
        if self._held and not self._replaying:
            self._replaying = True
            self._tasks.spawn(self._replay())

    async def _replay(self) -> None:
        while self._held and not self.inbound:
            data = bytes(self._held[:_REPLAYED_AT_ONCE])
            await self._deliver(data)
            del self._held[: len(data)]
        self._replaying = False
