"""One gRPC connection to etcd. Calls wait for a stream on it, and for etcd to be there."""

import asyncio
from collections.abc import Sequence

from kubejam_etcdshim.api import CallFailed
from kubejam_etcdshim.grpc.protocol import CONTENT_TYPE, Code, GrpcError, frame, only_message, read_status
from kubejam_wire.client.connection import Connection, HealthCheck
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.client.errors import DialError, TransportError
from kubejam_wire.client.pool import Policy, Pool
from kubejam_wire.client.stream import Request, Stream
from kubejam_wire.kube.ratelimit import Backoff

RECONNECT = Backoff(0.05, 1)

_HEADERS = (CONTENT_TYPE, ("te", "trailers"), ("user-agent", "kubejam"))
_KEEPALIVE = HealthCheck(30, 10)  # As kube-apiserver sets it.


class Channel:
    def __init__(self, endpoints: Sequence[Endpoint], max_streams: int = 0) -> None:
        self.last_error = ""
        self.calls = 0
        """The number of unary calls that are under way."""
        policy = Policy(dials_when_full=False, most_streams=max_streams or 2**32)
        self._pools = [Pool(endpoint, policy, health_check=_KEEPALIVE) for endpoint in endpoints]
        self._closed = False

    @property
    def connections(self) -> list[Connection]:
        return [connection for pool in self._pools for connection in pool.connections]

    async def call(self, method: str, message: bytes, *, repeatable: bool) -> bytes:
        """Make a call, with no deadline. If etcd may have seen it, it is sent again only if repeatable."""
        self.calls += 1
        try:
            failures = 0
            while not self._closed:
                try:
                    return await self._attempt(Request("POST", _path(method), _HEADERS, frame(message)))
                except (TransportError, GrpcError) as error:
                    if isinstance(error, GrpcError) and error.code != Code.UNAVAILABLE:
                        raise
                    self.last_error = str(error)
                    if not repeatable and not isinstance(error, DialError):
                        raise CallFailed(str(error), in_doubt=True) from None
                await asyncio.sleep(RECONNECT.delay(failures))
                failures += 1
            raise CallFailed("the etcd client is closed", in_doubt=True)
        finally:
            self.calls -= 1

    async def open(self, method: str) -> Stream:
        """Open a stream for messages in both directions, waiting until the connection has room for it."""
        return await self._send(Request("POST", _path(method), _HEADERS, endless=True))

    async def aclose(self) -> None:
        self._closed = True
        for pool in self._pools:
            await pool.aclose()

    async def _attempt(self, request: Request) -> bytes:
        with await self._send(request) as stream:
            await stream.response()
            body = await stream.read_all()
        if error := read_status(stream.trailers or stream.headers):
            raise error
        return only_message(body)

    async def _send(self, request: Request) -> Stream:
        pool = self._pools[0]
        stream = pool.submit(request)
        try:
            await stream.sent()
            if stream.ended:
                await stream.response()
        except BaseException as error:
            stream.cancel()
            if isinstance(error, DialError) and pool is self._pools[0]:  # Try the next member.
                self._pools = [*self._pools[1:], pool]
            raise
        return stream


def _path(method: str) -> str:
    return f"/etcdserverpb.{method}"
