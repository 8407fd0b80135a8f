"""A pool of HTTP/2 connections to one server, which makes the same choices as Go's.

Up to Go 1.11 the client kept one connection. At the stream limit a request waited and sent nothing,
so the server saw no error. From Go 1.12 it dials another connection. `choose` holds that difference.

When a stream comes free, Go wakes every waiting request, and they race for a lock. The winners below
are drawn so as to match what tests/interop/goprobe/order measures for Go 1.11:

- On a full connection, the requests that have waited longest are favoured, but the order is not strict.
- A request that is sent just as a stream comes free, such as the PATCH after a GET, wins one time in four.
- On a new connection, the first request that was sent after the old one closed wins. The rest have no order.
  The request that follows the winner wins one time in two.
"""

import asyncio
import enum
import random
from collections.abc import Callable, Iterable, Sized
from typing import Protocol, TypeVar

import msgspec

from kubejam_base import realtime
from kubejam_base.tasks import Tasks
from kubejam_wire.client.connection import STREAM_WINDOW, Connection, HealthCheck
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.client.errors import ConnectionLost, DialError, DialTimeout, TransportError
from kubejam_wire.client.stream import Observer, Request, Stream

_DIAL_TIMEOUT = 30.0
_NEWCOMER_WINS = 0.25
_NEWCOMER_WINS_AFTER_DIAL = 0.5
_BIAS_TO_OLDEST = 2.5
"""With this exponent, about seven in ten pairs of waiting requests are served in the order of arrival."""
_RETRY_DELAYS = (0, 1, 2, 4, 8, 16, 32)


class Policy(msgspec.Struct, frozen=True):
    dials_when_full: bool
    unused_streams: int = 0
    most_streams: int = 2**32
    """The client's own limit for a connection, where the server's is higher."""
    stream_window: int = STREAM_WINDOW


GO_1_11 = Policy(dials_when_full=False)
GO_1_12 = Policy(dials_when_full=True, unused_streams=1)
GO_CURRENT = Policy(dials_when_full=True)


class NoRoom(enum.Enum):
    WAIT = enum.auto()
    DIAL = enum.auto()


class Capacity(Protocol):
    @property
    def streams(self) -> Sized: ...
    @property
    def limit(self) -> int: ...
    @property
    def draining(self) -> bool: ...


C = TypeVar("C", bound=Capacity)


def choose(policy: Policy, oldest_first: Iterable[C]) -> C | NoRoom:
    """Return the connection that a request should use, or whether it should wait or dial."""
    for connection in oldest_first:
        if connection.draining:
            continue
        if connection.limit == 0:  # Another connection would be no better.
            return NoRoom.WAIT
        if len(connection.streams) < max(
            1, min(connection.limit, policy.most_streams) - policy.unused_streams
        ):
            return connection
        if not policy.dials_when_full:
            return NoRoom.WAIT
    return NoRoom.DIAL


class Pool:
    def __init__(
        self,
        endpoint: Endpoint,
        policy: Policy = GO_CURRENT,
        *,
        health_check: HealthCheck | None = None,
        rng: random.Random | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.connections: list[Connection] = []
        self.dialled = 0
        self.peak_streams = 0
        """The most streams that one connection has had open."""
        self.first_full: float | None = None
        """The `realtime.monotonic()` at which a request first had to wait at the stream limit."""
        self.observe: Callable[[Stream], Observer] | None = None
        """If set, this is called to give each new stream an observer."""
        self._policy = policy
        self._health_check = health_check
        self._rng = rng or random.Random()
        self._tasks = Tasks()
        self._waiters: dict[Stream, None] = {}
        self._newcomer: Stream | None = None
        """The first request that has begun to wait since streams were last assigned."""
        self._dialler: Stream | None = None
        """The first request that has been sent since the last connection closed."""
        self._retries: dict[Stream, asyncio.TimerHandle] = {}
        self._longest_wait = 0.0
        self._past_goaways = 0
        self._dialling = False
        self._assignment_due = False
        self._closed = False

    def __repr__(self) -> str:
        streams = " ".join(f"{len(c.streams)}/{c.limit}" for c in self.connections) or "no"
        return f"<Pool {streams} streams, {self.waiting} waiting>"

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    @property
    def goaways(self) -> int:
        """The number of connections on which the server has sent GOAWAY."""
        return self._past_goaways + sum(connection.got_goaway for connection in self.connections)

    @property
    def full(self) -> bool:
        return choose(self._policy, self.connections) is NoRoom.WAIT

    @property
    def longest_wait(self) -> float:
        """The longest wait for a stream in seconds, counting requests that gave up or still wait."""
        return max([self._longest_wait, *(stream.waited for stream in self._waiters)])

    def forget_waits(self) -> None:
        """Start `longest_wait` afresh, as after a warm-up."""
        self._longest_wait = 0.0

    def submit(self, request: Request) -> Stream:
        """Send a request as soon as there is a stream for it."""
        stream = Stream(request)
        if self.observe is not None:
            stream.observer = self.observe(stream)
        self._place(stream)
        return stream

    def close_all(self) -> None:
        """Close every connection and fail its streams. Waiting requests stay, and cause a new dial."""
        for connection in list(self.connections):
            connection.close("the client closed the connection")

    def close_idle(self) -> None:
        for connection in list(self.connections):
            if not connection.streams:
                connection.close("the client closed the connection")

    async def aclose(self) -> None:
        self._closed = True
        self._fail([*self._waiters, *self._retries], ConnectionLost("the pool is closed"))
        self.close_all()
        await self._tasks.aclose()

    # Streams and connections call the methods below.

    def withdraw(self, stream: Stream) -> None:
        if stream in self._retries:
            self._retries.pop(stream).cancel()
        else:
            del self._waiters[stream]
            stream.end_wait()
            self._longest_wait = max(self._longest_wait, stream.waited)

    def consumed(self, stream: Stream, size: int) -> None:
        """Do nothing, because a waiting stream has no window to reopen."""

    def write(self, stream: Stream, data: bytes) -> None:
        raise RuntimeError("the request has no stream yet")

    def changed(self, connection: Connection) -> None:
        if connection.closed and connection in self.connections:
            self.connections.remove(connection)
            self._past_goaways += connection.got_goaway
        self._assign_soon()

    def retry(self, stream: Stream, error: TransportError) -> None:
        if stream.attempts > len(_RETRY_DELAYS):
            stream.finish(error)
            return

        def again() -> None:
            del self._retries[stream]
            self._place(stream)

        stream.holder = self
        delay = _RETRY_DELAYS[stream.attempts - 1]
        self._retries[stream] = asyncio.get_running_loop().call_later(delay, again)

    def _place(self, stream: Stream) -> None:
        self._retire_old_identities()
        choice = choose(self._policy, self.connections)
        if self._closed:
            stream.finish(ConnectionLost("the pool is closed"))
        elif isinstance(choice, Connection) and not self._waiters:
            self._send(choice, stream)
        else:
            stream.holder = self
            stream.begin_wait()
            self._waiters[stream] = None
            self._newcomer = self._newcomer or stream
            if not self.connections and self._dialler not in self._waiters:
                self._dialler = stream
            self._assign_soon()

    def _retire_old_identities(self) -> None:
        """Drain the connections that were made with a client certificate that has been replaced."""
        if self.endpoint.renewed_tls is not None:
            for connection in [c for c in self.connections if c.tls is not self.endpoint.current_tls]:
                connection.drain()

    def _send(self, connection: Connection, stream: Stream) -> None:
        stream.attempts += 1
        connection.send(stream)
        self.peak_streams = max(self.peak_streams, len(connection.streams))

    def _assign_soon(self) -> None:
        if self._waiters and not self._assignment_due:
            self._assignment_due = True
            asyncio.get_running_loop().call_soon(self._assign_streams)

    def _assign_streams(self) -> None:
        self._assignment_due = False
        self._retire_old_identities()
        newcomer = self._newcomer
        self._newcomer = None
        candidates: list[Stream] = []
        while self._waiters:
            choice = choose(self._policy, self.connections)
            if isinstance(choice, NoRoom):
                if choice is NoRoom.WAIT:
                    self.first_full = self.first_full or realtime.monotonic()
                elif not self._dialling:  # Waiting requests share one dial.
                    self._dialling = True
                    self._tasks.spawn(self._dial())
                return
            if not candidates:
                candidates = list(self._waiters)
                picked = self._pick_first(candidates, newcomer)
            else:
                picked = candidates.pop(self._rng.randrange(len(candidates)))
            self.withdraw(picked)
            self._send(choice, picked)

    def _pick_first(self, oldest_first: list[Stream], newcomer: Stream | None) -> Stream:
        """Remove and return the request that gets the first of the free streams."""
        dialler = self._dialler
        chance = _NEWCOMER_WINS
        if dialler is not None and dialler.ended:
            chance = _NEWCOMER_WINS_AFTER_DIAL
            self._dialler = None
        if dialler is not None and dialler in self._waiters:
            index = oldest_first.index(dialler)
        elif newcomer is not None and newcomer in self._waiters and self._rng.random() < chance:
            index = oldest_first.index(newcomer)
        else:
            index = int(len(oldest_first) * self._rng.random() ** _BIAS_TO_OLDEST)
        return oldest_first.pop(index)

    async def _dial(self) -> None:
        try:
            self.connections.append(await self._connect())
            self.dialled += 1
        except DialError as error:
            self._fail(list(self._waiters), error)
        finally:
            self._dialling = False
        self._assign_soon()

    async def _connect(self) -> Connection:
        authority = self.endpoint.authority
        connection = None
        try:
            async with asyncio.timeout(_DIAL_TIMEOUT):
                socket = await self.endpoint.connect()
                connection = Connection(
                    socket, self.endpoint, self, self._tasks, self._health_check, self._policy.stream_window
                )
                await connection.greeted.wait()
        except TimeoutError:
            if connection is not None:
                connection.close("no SETTINGS came")
            raise DialTimeout(f"{authority} did not answer in {_DIAL_TIMEOUT:g} s") from None
        if connection.draining:
            raise DialError(f"{authority} closed the connection before it took a request")
        return connection

    def _fail(self, streams: list[Stream], error: TransportError) -> None:
        for stream in streams:
            self.withdraw(stream)
            stream.finish(error)
