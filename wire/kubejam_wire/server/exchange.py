"""One request and its response, the same over HTTP/2 and HTTP/1.1.

An exchange stands where hypercorn's ASGI stream would. Writing never waits, so a handler may
`start` a response, hand the exchange to whoever produces its data, and return: an idle watch is
an object, not a task.

Bytes that the peer cannot take yet queue here, up to `max_backlog`. A long body can be queued as
an iterator, which is drawn only as fast as the peer reads and does not count as backlog.
"""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Protocol

from kubejam_wire.framing import Buffer, ErrorCode, Headers

if TYPE_CHECKING:
    from kubejam_wire.server.gate import ResponseGate
    from kubejam_wire.server.link import Link


class BodyTooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"limit is {limit}")


class Witness(Protocol):
    def finished(self, outcome: str) -> None:
        """Once: `complete`, `reset` by us, `cancelled` by the peer, or `disconnected`."""


def header_map(fields: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """The values of a repeated header are joined with commas."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in fields:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


class Exchange(ABC):
    __slots__ = (
        "_body",
        "_body_waiter",
        "_on_end",
        "_pending",
        "_received",
        "_request_ended",
        "_response_sent",
        "backlog",
        "ended",
        "gate",
        "headers",
        "link",
        "method",
        "status",
        "stream_id",
        "target",
        "task",
        "witness",
    )

    def __init__(self, link: Link, stream_id: int, method: str, target: str, headers: dict[str, str]) -> None:
        self.link = link
        self.stream_id = stream_id
        self.method = method
        self.target = target
        self.headers = headers
        self.task: asyncio.Task[None] | None = None
        self.witness: Witness | None = None
        self.gate: ResponseGate | None = None
        self.status = 0
        self.ended = False
        """No more writes are taken: the response was ended or reset, or the peer has left."""
        self.backlog = 0
        self._on_end: tuple[Callable[[], None], ...] = ()
        self._pending: deque[Buffer | Iterator[bytes]] | None = None
        self._body: list[bytes] | None = None
        self._body_waiter: asyncio.Future[None] | None = None
        self._received = 0
        self._request_ended = False
        self._response_sent = False

    def __repr__(self) -> str:
        return f"<Exchange {self.method} {self.target}, {self.backlog} bytes queued>"

    # For the handler.

    @property
    def started(self) -> bool:
        return self.status != 0

    def when_ended(self, callback: Callable[[], None]) -> None:
        """Call it once the exchange takes no more writes, which may be now."""
        if self.ended:
            callback()
        else:
            self._on_end += (callback,)

    async def body(self) -> bytes:
        limit = self.link.limits.max_body
        if not self._request_ended and self._received <= limit:
            self._body_waiter = asyncio.get_running_loop().create_future()
            await self._body_waiter
        if self._received > limit:
            raise BodyTooLarge(limit)
        return b"".join(self._body or ())

    def respond(self, status: int, headers: Headers, body: bytes) -> None:
        self.start(status, (*headers, ("content-length", str(len(body)))))
        self.end(body)

    def start(self, status: int, headers: Headers) -> None:
        if not self.ended:
            self.status = status
            if self.gate is None:
                self.send_head(status, headers)
            else:
                self.gate.head = status, headers
                self.link.enqueue(self)

    def write(self, data: bytes) -> None:
        """Past the backlog limit the response ends instead, after the writes before this one."""
        if self.backlog > self.link.limits.max_backlog:
            self.end()
        elif not self.ended:
            self._put(data)

    def write_lazily(self, chunks: Iterator[bytes]) -> None:
        if not self.ended and self.method != "HEAD":
            self._queue(chunks)

    def end(self, data: bytes = b"") -> None:
        if not self.ended:
            self._stop_writes()
            self._put(data)

    def reset(self, code: ErrorCode) -> None:
        if not self._response_sent or not self._request_ended:
            self._conclude("reset")
            self._send_reset(code)
            self.abandon()

    # For whoever works its gate.

    @property
    def over(self) -> bool:
        """Nothing more will be sent."""
        return self._response_sent

    @property
    def queued(self) -> int:
        """How many writes have not left yet. A lazy one counts as one or two."""
        return len(self._pending or ())

    def send_head(self, status: int, headers: Headers) -> None:
        self._send_headers(status, headers)
        self.link.flush_soon()

    def interject(self, data: bytes) -> None:
        """Write ahead of the queue, though never into the middle of another write."""
        if self._pending:
            self._pending.insert(1 if self._unfinished() else 0, data)
            self.backlog += len(data)
        else:
            self.write(data)

    def truncate(self, tail: bytes = b"", *, between_writes: bool) -> None:
        """Drop the queue, and end cleanly with `tail`."""
        if not self._response_sent:
            rest = b"" if self.method == "HEAD" else (self._unfinished() if between_writes else b"") + tail
            self._pending, self.backlog = deque([rest]), len(rest)
            self.link.enqueue(self)
            self._stop_writes()

    def _unfinished(self) -> bytes:
        head = self._pending[0] if self._pending else None
        return bytes(head) if isinstance(head, memoryview) else b""

    # For the connection.

    def receive(self, data: bytes) -> None:
        self._received += len(data)
        if self.ended or self._received > self.link.limits.max_body:
            self._body = None
            self._wake_reader()
        elif self._body is None:
            self._body = [data]
        else:
            self._body.append(data)

    def receive_end(self) -> None:
        self._request_ended = True
        self._wake_reader()
        if self._response_sent:
            self._release()

    def abandon(self, outcome: str = "disconnected") -> None:
        """The stream or its connection is gone."""
        self._conclude(outcome)
        self._request_ended = self._response_sent = True
        self._pending, self._body, self.backlog = None, None, 0
        self.link.dequeue(self)
        if not self.ended:
            self._stop_writes()
            if self.task is not None:
                self.task.cancel()

    def pump(self) -> None:
        """Move queued data to the connection until a window shuts or the turn's share is used."""
        gate = self.gate
        while (gate is None or gate.admit()) and (pending := self._pending):
            if not self.link.writable:
                self.link.enqueue(self)
                return
            head = pending[0]
            if not isinstance(head, bytes | memoryview):
                if (chunk := next(head, None)) is None:
                    pending.popleft()
                else:
                    pending.appendleft(chunk)
                    self.backlog += len(chunk)
                continue
            part = head if gate is None else gate.portion(head)
            last = self.ended and len(pending) == 1 and len(part) == len(head)
            sent = self._send_data(part, last)
            self.backlog -= sent
            if sent < len(head):
                pending[0] = memoryview(head)[sent:]
            else:
                pending.popleft()
            if gate is not None:
                gate.passed(sent, whole=sent == len(head))
            if sent < len(part):
                self.link.stall(self)
                return
            if last:
                self._finish()
        if not self._pending:
            self._pending = None

    def _put(self, data: Buffer) -> None:
        if self.method == "HEAD":
            data = b""
        if self._pending is None and self.link.writable and self.gate is None:
            sent = self._send_data(data, self.ended)
            self.link.flush_soon()
            if sent == len(data):
                if self.ended:
                    self._finish()
                return
            data = memoryview(data)[sent:]
        self.backlog += len(data)
        self._queue(data)

    def _queue(self, item: Buffer | Iterator[bytes]) -> None:
        if self._pending is None:
            self._pending = deque()
            self.link.enqueue(self)
        self._pending.append(item)
        if self.gate is not None:
            self.gate.read_gauges()

    def _stop_writes(self) -> None:
        self.ended = True
        callbacks, self._on_end = self._on_end, ()
        for callback in callbacks:
            callback()

    def _finish(self) -> None:
        # After an early reply the stream stays open, and the rest of the request is discarded.
        self._response_sent = True
        self._conclude("complete")
        if self._request_ended:
            self._release()

    def _conclude(self, outcome: str) -> None:
        if self.gate is not None:
            self.gate.close()
        witness, self.witness = self.witness, None
        if witness is not None:
            witness.finished(outcome)

    def _wake_reader(self) -> None:
        if self._body_waiter is not None and not self._body_waiter.done():
            self._body_waiter.set_result(None)

    @abstractmethod
    def _send_headers(self, status: int, headers: Headers) -> None: ...

    @abstractmethod
    def _send_data(self, data: Buffer, last: bool) -> int:
        """Return how much was taken. `last` ends the response if that is all of it."""

    @abstractmethod
    def _send_reset(self, code: ErrorCode) -> None: ...

    @abstractmethod
    def _release(self) -> None:
        """Both directions are complete."""
