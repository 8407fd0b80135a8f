"""The pool as an httpx transport, for ordinary requests. Bulk watches use the pool directly."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx

from kubejam_wire.client.errors import ConnectionLost, DialError, TransportError
from kubejam_wire.client.pool import Pool
from kubejam_wire.client.stream import Request, Stream

# HTTP/2 has no use for these, and the connection writes content-length itself.
_NOT_SENT = frozenset(("host", "connection", "keep-alive", "transfer-encoding", "upgrade", "content-length"))


class PoolTransport(httpx.AsyncBaseTransport):
    """httpx's `pool` timeout bounds the wait for a stream, and its `read` timeout each wait for data."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        endpoint = self.pool.endpoint
        if (url.scheme, url.host, url.port or 443) != ("https", endpoint.host, endpoint.port):
            raise httpx.UnsupportedProtocol(f"this client reaches only https://{endpoint.authority}")
        timeouts = request.extensions.get("timeout", {})
        fields = ((n.decode("latin-1").lower(), v.decode("latin-1")) for n, v in request.headers.raw)
        headers = [field for field in fields if field[0] not in _NOT_SENT]
        body = await request.aread()
        stream = self.pool.submit(Request(request.method, url.raw_path.decode(), headers, body))
        try:
            async with _as_httpx(timeouts.get("pool"), httpx.PoolTimeout("no stream came free")):
                await stream.sent()
            async with _as_httpx(timeouts.get("read"), httpx.ReadTimeout("no response came")):
                await stream.response()
        except BaseException:
            stream.cancel()
            raise
        return httpx.Response(
            stream.status,
            headers=stream.headers,
            stream=_Body(stream, timeouts.get("read")),
            extensions={"http_version": b"HTTP/2", "stream_wait": stream.waited},
        )

    async def aclose(self) -> None:
        await self.pool.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: Stream, timeout: float | None) -> None:
        self._stream = stream
        self._timeout = timeout

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            async with _as_httpx(self._timeout, httpx.ReadTimeout("no more data came")):
                data = await self._stream.read()
            if not data:
                return
            yield data

    async def aclose(self) -> None:
        self._stream.cancel()


@asynccontextmanager
async def _as_httpx(timeout: float | None, expired: httpx.TimeoutException) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        raise expired from None
    except DialError as error:
        raise httpx.ConnectError(str(error)) from error
    except ConnectionLost as error:
        raise httpx.ReadError(str(error)) from error
    except TransportError as error:
        raise httpx.RemoteProtocolError(str(error)) from error
