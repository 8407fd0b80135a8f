"""One request, from the wait for a stream to the last byte of its response."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol, Self

import msgspec

from kubejam_base import realtime
from kubejam_wire.client.errors import Cancelled, ConnectionLost, TransportError


class Request(msgspec.Struct, frozen=True):
    method: str
    target: str
    headers: Sequence[tuple[str, str]] = ()
    body: bytes = b""
    endless: bool = False
    """Whether more of the body follows through `Stream.write`."""


class Holder(Protocol):
    """The pool holds a stream while it waits, and a connection holds it after that."""

    def withdraw(self, stream: "Stream") -> None: ...

    def consumed(self, stream: "Stream", size: int) -> None: ...

    def write(self, stream: "Stream", data: bytes) -> None: ...


class Follower(Protocol):
    """Takes a response body by callback, from the connection's reader. It must not raise."""

    def on_data(self, data: bytes) -> None: ...

    def on_end(self, error: TransportError | None) -> None: ...


class Observer(Protocol):
    """Sees a response arrive, whoever reads it and however it ends. It must not raise."""

    def saw_headers(self) -> None: ...

    def saw_data(self, data: bytes) -> None: ...

    def saw_end(self, error: TransportError | None) -> None: ...


class Stream:
    """A request and its response. Leaving its `with` block cancels it if it has not ended."""

    __slots__ = (
        "_chunks",
        "_error",
        "_follower",
        "_paced",
        "_waiter",
        "_waiting_since",
        "_waits",
        "attempts",
        "ended",
        "headers",
        "holder",
        "id",
        "observer",
        "request",
        "status",
        "trailers",
    )

    def __init__(self, request: Request) -> None:
        self.request = request
        self.holder: Holder | None = None
        self.observer: Observer | None = None
        self.id = 0
        self.attempts = 0
        self.status = 0
        self.headers: Sequence[tuple[bytes, bytes]] = ()
        self.trailers: Sequence[tuple[bytes, bytes]] = ()
        self.ended = False
        self._waits = 0.0
        self._waiting_since: float | None = None
        self._chunks: deque[bytes] | None = None
        self._error: TransportError | None = None
        self._follower: Follower | None = None
        self._paced = False
        self._waiter: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    @property
    def waiting(self) -> bool:
        return self._waiting_since is not None

    @property
    def waited(self) -> float:
        """The seconds that the request has waited for a dial or for room on a full connection."""
        since = self._waiting_since
        return self._waits + (0.0 if since is None else realtime.monotonic() - since)

    def header(self, name: bytes) -> str | None:
        return next((v.decode("latin-1") for n, v in self.headers if n == name), None)

    async def sent(self) -> None:
        """Wait until the request has a stream."""
        await self._until(lambda: not self.waiting)

    def write(self, data: bytes) -> None:
        """Add to an endless request, once it has been sent."""
        if self.holder is not None:
            self.holder.write(self, data)

    async def response(self) -> None:
        """Wait for the status and headers."""
        await self._until(lambda: self.status != 0)
        if not self.status:
            raise self._error or ConnectionLost("the stream ended without a response")

    async def read(self) -> bytes:
        """Return the next part of the body, or b"" at its end. Unread data closes the stream's window."""
        await self._until(lambda: bool(self._chunks))
        if self._chunks:
            data = self._chunks.popleft()
            self.acknowledge(len(data))
            return data
        if self._error is not None:
            raise self._error
        return b""

    async def read_all(self) -> bytes:
        parts = []
        while part := await self.read():
            parts.append(part)
        return b"".join(parts)

    def follow(self, follower: Follower, *, paced: bool = False) -> None:
        """Deliver the rest of the body by callback, so that no task has to wait for it.

        A `paced` follower reopens the stream's window itself, by calling `acknowledge`.
        """
        self._paced = paced
        chunks = self._chunks
        self._chunks = None
        self.headers = ()
        self._follower = follower
        for data in chunks or ():
            if self._follower is follower:
                self.acknowledge(0 if paced else len(data))
                follower.on_data(data)
        if self.ended:
            self._tell_follower()

    def acknowledge(self, size: int) -> None:
        """Let the server send this many more bytes."""
        if size and self.holder is not None:
            self.holder.consumed(self, size)

    def cancel(self, reason: TransportError | None = None) -> None:
        """Stop waiting, or send RST_STREAM CANCEL. A follower is not called again."""
        self._follower = None
        if self.holder is not None:
            self.holder.withdraw(self)
        self.finish(reason or Cancelled("the request was cancelled"))

    # The holder calls the methods below.

    def begin_wait(self) -> None:
        self._waiting_since = realtime.monotonic()

    def end_wait(self) -> None:
        self._waits = self.waited
        self._waiting_since = None
        self._wake()

    def deliver_headers(self, status: int, headers: Sequence[tuple[bytes, bytes]]) -> None:
        self.status = status
        self.headers = headers
        self._wake()
        if self.observer is not None:
            self.observer.saw_headers()

    def deliver(self, data: bytes) -> None:
        if self.observer is not None:
            self.observer.saw_data(data)
        if self._follower is not None:
            self.acknowledge(0 if self._paced else len(data))
            self._follower.on_data(data)
        elif data:
            if self._chunks is None:
                self._chunks = deque()
            self._chunks.append(data)
            self._wake()

    def finish(self, error: TransportError | None = None) -> None:
        if not self.ended:
            self.ended = True
            self._error = error
            self.holder = None
            self._wake()
            observer = self.observer
            self.observer = None
            if observer is not None:
                observer.saw_end(error)
            self._tell_follower()

    def _tell_follower(self) -> None:
        follower = self._follower
        self._follower = None
        if follower is not None:
            follower.on_end(self._error)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not self.ended and not condition():
            self._waiter = asyncio.get_running_loop().create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
