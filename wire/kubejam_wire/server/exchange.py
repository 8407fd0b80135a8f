"""One request and its response, with the same interface over HTTP/2 and HTTP/1.1.

Writing never waits. A handler may therefore `start` a response, hand the exchange to whoever
produces its data, and return, so that an idle watch is an object and needs no task.

Bytes that the peer cannot take yet are queued here, up to `max_backlog`. A long body can be queued
as an iterator, which is advanced only as fast as the peer reads and does not count as backlog.
"""

from __future__ import annotations

import asyncio
import logging
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from kubejam_wire.framing import Buffer, ErrorCode, Headers
from kubejam_wire.server.connection import Connection
from kubejam_wire.server.gate import ResponseGate

log = logging.getLogger(__name__)


class BodyTooLarge(Exception):
    def __init__(self, limit: int) -> None:
        super().__init__(f"limit is {limit}")


class Witness(Protocol):
    def finished(self, outcome: str) -> None:
        """Called once, with `complete`, `reset` (by us), `cancelled` (by the peer) or `disconnected`."""


def header_map(fields: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """Return headers as text by name. The values of a repeated header are joined with commas."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in fields:
        name = raw_name.decode("latin-1")
        value = raw_value.decode("latin-1")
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

    def __init__(
        self, link: Connection[Exchange], stream_id: int, method: str, target: str, headers: dict[str, str]
    ) -> None:
        self.link = link
        self.stream_id = stream_id
        self.method = sys.intern(method)
        self.target = target
        self.headers = headers
        self.task: asyncio.Task[None] | None = None
        self.witness: Witness | None = None
        self.gate: ResponseGate | None = None
        self.status = 0
        self.ended = False
        """Whether writes are ignored, because the response was ended or reset, or the peer has left."""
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

    # The handler calls the methods below.

    @property
    def started(self) -> bool:
        return self.status != 0

    def when_ended(self, callback: Callable[[], None]) -> None:
        """Call back as soon as the exchange takes no more writes, which may be at once."""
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
        """Add to the body. If the backlog is over its limit, end the response instead."""
        if self.backlog > self.link.limits.max_backlog:
            self.end()
        elif not self.ended:
            self._put(data)

    def write_lazily(self, chunks: Iterator[bytes]) -> None:
        """Add to the body as the peer reads it. An empty chunk gives other connections a turn."""
        if not self.ended and self.method != "HEAD":
            self._queue(chunks)

    async def drained(self) -> None:
        """Wait until the connection has taken every write so far, or the exchange has ended."""
        if self._pending and not self.ended:
            reached = asyncio.Event()

            def marker() -> Iterator[bytes]:
                reached.set()
                yield from ()

            self._queue(marker())
            self._on_end += (reached.set,)
            await reached.wait()
            self._on_end = tuple(callback for callback in self._on_end if callback != reached.set)

    def end(self, data: bytes = b"") -> None:
        if not self.ended:
            self._stop_writes()
            self._put(data)

    def reset(self, code: ErrorCode) -> None:
        if not self._response_sent or not self._request_ended:
            self._conclude("reset")
            self._send_reset(code)
            self.abandon()

    def fail(self) -> None:
        """Log the exception that is being handled, and reset the stream."""
        log.exception("serving %s %s failed", self.method, self.target)
        self.reset(ErrorCode.INTERNAL_ERROR)

    # The gate, and those who use it, call the methods below.

    @property
    def over(self) -> bool:
        """Whether nothing more will be sent."""
        return self._response_sent

    @property
    def queued(self) -> int:
        """The number of writes that have not been sent. A lazy write counts as one or two."""
        return len(self._pending or ())

    def send_head(self, status: int, headers: Headers) -> None:
        self._send_headers(status, headers)
        self.link.flush_soon()

    def pump_soon(self) -> None:
        self.link.enqueue(self)

    def withdraw(self, key: object) -> None:
        """Undo what was set on the gate under a key."""
        if self.gate is not None:
            self.gate.withdraw(key)

    def interject(self, data: bytes) -> None:
        """Write ahead of the queue, though never into the middle of another write."""
        if self._pending:
            self._pending.insert(1 if self._unfinished() else 0, data)
            self.backlog += len(data)
        else:
            self.write(data)

    def truncate(self, tail: bytes = b"", *, between_writes: bool) -> None:
        """Drop the queue and end cleanly with `tail`. `between_writes` completes a begun write first."""
        if not self._response_sent:
            rest = b"" if self.method == "HEAD" else (self._unfinished() if between_writes else b"") + tail
            self._pending = deque([rest])
            self.backlog = len(rest)
            self.link.enqueue(self)
            self._stop_writes()

    def _unfinished(self) -> bytes:
        head = self._pending[0] if self._pending else None
        return bytes(head) if isinstance(head, memoryview) else b""

    # The connection calls the methods below.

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
        """Drop everything and cancel the handler, because the stream or its connection is gone."""
        self._conclude(outcome)
        self._request_ended = self._response_sent = True
        self._pending = self._body = None
        self.backlog = 0
        self.link.dequeue(self)
        if not self.ended:
            self._stop_writes()
            if self.task is not None:
                self.task.cancel()

    def pump(self) -> None:
        """Move queued data to the connection until a window closes or the connection is full."""
        gate = self.gate
        while (gate is None or gate.admit()) and (pending := self._pending):
            if not self.link.writable:
                self.link.enqueue(self)
                return
            head = pending[0]
            if not isinstance(head, bytes | memoryview):
                if (chunk := next(head, None)) is None:
                    pending.popleft()
                elif not chunk:
                    self.link.postpone(self)
                    return
                else:
                    pending.appendleft(chunk)
                    self.backlog += len(chunk)
                continue
            part = head if gate is None else gate.portion(head)
            last = self.ended and len(pending) == 1 and len(part) == len(head)
            sent = self._send_body(part, last)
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
            sent = self._send_body(data, self.ended)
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
        callbacks = self._on_end
        self._on_end = ()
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
        witness = self.witness
        self.witness = None
        if witness is not None:
            witness.finished(outcome)

    def _wake_reader(self) -> None:
        if self._body_waiter is not None and not self._body_waiter.done():
            self._body_waiter.set_result(None)

    @abstractmethod
    def _send_headers(self, status: int, headers: Headers) -> None: ...

    @abstractmethod
    def _send_body(self, data: Buffer, last: bool) -> int:
        """Return how many bytes were taken. If that is all of them, `last` ends the response."""

    @abstractmethod
    def _send_reset(self, code: ErrorCode) -> None: ...

    @abstractmethod
    def _release(self) -> None:
        """Free the stream, now that the request and the response are both complete."""
