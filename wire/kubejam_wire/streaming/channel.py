"""A byte stream that shares its connection with others, and the copying between streams."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.abc import ByteStream

STREAM_ERRORS = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError)

_LARGEST_PIECE = 32 << 10


class Channel(ByteStream):
    """Whoever reads the connection calls `feed`, which waits while the channel's reader is behind.

    Bytes count as read only when the reader asks for more. With no buffer, the connection's end is
    therefore never noticed before the reader has dealt with everything that came earlier.
    """

    def __init__(
        self,
        send: Callable[[bytes], Awaitable[None]],
        send_eof: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.buffer_size = 0
        self._send = send
        self._send_eof = send_eof
        self._pieces: deque[bytes] = deque()
        self._unread = 0
        self._with_reader = 0
        self._at_end = False
        self._changed = asyncio.Event()

    async def feed(self, data: bytes) -> None:
        if data and not self._at_end:
            self._pieces.append(data)
            self._unread += len(data)
            self._notify()
            while self._unread > self.buffer_size and not self._at_end:
                await self._changed.wait()

    def feed_eof(self) -> None:
        """End the input. What has been fed can still be read, and later input is dropped."""
        self._at_end = True
        self._notify()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        self._unread -= self._with_reader
        self._with_reader = 0
        self._notify()
        while not self._pieces:
            if self._at_end:
                raise anyio.EndOfStream
            await self._changed.wait()
        data = self._pieces.popleft()
        if len(data) > max_bytes:
            self._pieces.appendleft(data[max_bytes:])
        self._with_reader = min(len(data), max_bytes)
        return data[:max_bytes]

    async def send(self, item: bytes) -> None:
        for start in range(0, len(item), _LARGEST_PIECE):
            await self._send(item[start : start + _LARGEST_PIECE])

    async def send_eof(self) -> None:
        send_eof = self._send_eof
        self._send_eof = None
        if send_eof is not None:
            await send_eof()

    async def aclose(self) -> None:
        self.feed_eof()
        await self.send_eof()

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()


async def copy(source: ByteStream, target: ByteStream) -> None:
    """Copy until the source ends, or until either stream breaks."""
    with suppress(*STREAM_ERRORS):
        async for data in source:
            await target.send(data)


async def splice(client: ByteStream, server: ByteStream, *, half_close: bool) -> None:
    """Copy in both directions until the server's side ends. `half_close` passes on the client's end."""

    async def send_input() -> None:
        await copy(client, server)
        if half_close:
            with suppress(*STREAM_ERRORS):
                await server.send_eof()
        async for _ in client:  # The server has stopped reading, and the connection must not stall.
            pass

    async with asyncio.TaskGroup() as group:
        sending = group.create_task(send_input())
        await copy(server, client)
        sending.cancel()
