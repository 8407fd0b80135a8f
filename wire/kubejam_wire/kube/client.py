"""A Kubernetes API client on the pool. Like client-go's, several can share its connections."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

from msgspec.structs import replace

from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_base.durations import format_duration
from kubejam_wire.client.errors import ConnectionLost, DialTimeout, PingUnanswered, TransportError
from kubejam_wire.client.pool import Pool
from kubejam_wire.client.stream import Request, Stream
from kubejam_wire.kube import media
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.media import JSON, PROTOBUF
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.ratelimit import TokenBucket

Params = Mapping[str, str]
T = TypeVar("T")

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"
MAX_RETRIES = 10
_RETRY_AFTER_LOSS = 1.0
_WARNINGS_KEPT = 8


class ApiError(Exception):
    """The server answered, with something other than success."""

    def __init__(self, code: int, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason

    @classmethod
    def from_status(cls, status: Object) -> "ApiError":
        return cls(status.get("code", 500), status.get("message", ""), status.get("reason", ""))


class RequestTimeout(TransportError):
    def __init__(self, *, starved: bool) -> None:
        cause = "waiting for a stream on a full connection" if starved else "waiting for the server"
        super().__init__(f"timed out {cause}")
        self.starved = starved


REQUEST_ERRORS = (ApiError, TransportError)


class Client:
    def __init__(
        self,
        access: Access,
        pool: Pool,
        clock: Clock,
        *,
        user_agent: str = "kubejam",
        bucket: TokenBucket | None = None,
        timeout: float | None = None,
        observe: Callable[[Stream, float], None] | None = None,
        protobuf: bool = False,
        retries_reads: bool = False,
    ) -> None:
        """`timeout` is in emulated seconds, and includes the wait for a stream.

        `observe` gets each attempt and its real seconds, once it has ended or become an open watch.
        With `protobuf`, the client speaks protobuf and accepts gzip, and each body needs its kind.
        With `retries_reads`, a GET or a watch that loses its connection before the headers is sent
        again, and a watch follows Retry-After, as in recent releases of client-go.
        """
        self.pool = pool
        self.clock = clock
        self.warnings: set[str] = set()
        """The first few warnings that the server has sent."""
        self._access = access
        self._bucket = bucket
        self._timeout = timeout
        self._observe = observe
        self._retries_reads = retries_reads
        self._content_type = PROTOBUF if protobuf else JSON
        self._headers = (("accept", f"{PROTOBUF},{JSON}" if protobuf else JSON), ("user-agent", user_agent))

    def accepting(self, media_types: str) -> "Client":
        """Return a client on the same connections that asks for another form of reply."""
        other = copy.copy(self)
        other._headers = (("accept", media_types), *self._headers[1:])
        return other

    async def get(self, path: str, params: Params | None = None) -> Object:
        return await self.request("GET", path, params)

    async def post(self, path: str, body: Object) -> Object:
        return await self.request("POST", path, body=body)

    async def put(self, path: str, body: Object) -> Object:
        return await self.request("PUT", path, body=body)

    async def patch(self, path: str, body: Any, kind: str = STRATEGIC_MERGE_PATCH) -> Object:
        return await self.request("PATCH", path, body=body, content_type=kind)

    async def delete(self, path: str, options: Object | None = None) -> Object:
        return await self.request("DELETE", path, body=options)

    async def list(self, path: str, params: Params, *, metadata_only: bool = False) -> Object:
        """Return a whole collection, following `continue` tokens from page to page.

        The result has the first page's metadata. With `metadata_only`, its items may be left out.
        """
        get = partial(self.request, "GET", path, metadata_only=metadata_only)
        page = listing = await get(params)
        items = listing["items"] = listing.get("items") or []
        while token := page["metadata"].get("continue"):
            try:
                page = await get(_without(params, "resourceVersion") | {"continue": token})
            except ApiError as error:
                if error.code != 410 or "limit" not in params:
                    raise
                # The token has expired, so client-go's pager asks for everything in one reply.
                return await self.list(path, _without(params, "limit"), metadata_only=metadata_only)
            items.extend(page.get("items") or ())
        return listing

    async def watch(self, path: str, params: Params) -> Stream:
        """Open a watch and return its stream. As in client-go, it has no rate limit and no deadline."""
        return await self._authenticated(lambda: self._watch(path, params))

    async def request(
        self,
        method: str,
        path: str,
        params: Params | None = None,
        body: Any = None,
        content_type: str | None = None,
        *,
        metadata_only: bool = False,
    ) -> Object:
        content_type = content_type or self._content_type
        data = b"" if body is None else media.encode(body, content_type)
        if self._timeout is not None:
            params = {**(params or {}), "timeout": format_duration(self.clock.wire_seconds(self._timeout))}
        target = with_query(path, params)

        async def send() -> Object:
            request = self.prepare(method, target, data, content_type)
            if self._content_type == PROTOBUF:
                request = replace(request, headers=(*request.headers, ("accept-encoding", "gzip")))
            return _decode(*await self._exchange(request), metadata_only=metadata_only)

        return await self._authenticated(send)

    async def _authenticated(self, ask: Callable[[], Awaitable[T]]) -> T:
        """A 401 means that nothing was done, so even a write is sent again if newer credentials exist."""
        used = await self._access.credentials.ready()
        try:
            return await ask()
        except ApiError as error:
            if error.code != 401 or not await self._access.credentials.replace(used):
                raise
        return await ask()

    async def _watch(self, path: str, params: Params) -> Stream:
        request = self.prepare("GET", with_query(path, {**params, "watch": "true"}))
        retries_left = MAX_RETRIES if self._retries_reads else 0
        while True:
            with self._attempt(request) as stream:
                try:
                    await stream.response()
                    if stream.status == 200:
                        return stream
                    data = await stream.read_all()
                except BaseException as error:
                    stream.cancel()
                    if not (retries_left and not stream.status and ends_watch_quietly(error)):
                        raise
            if (delay := self._retry_delay(stream)) is None or not retries_left:
                raise _refusal(stream, data)
            retries_left -= 1
            await asyncio.sleep(delay)
            if self._bucket is not None:
                await self._bucket.take()

    async def _exchange(self, request: Request) -> tuple[Stream, bytes]:
        """Send a request, again if client-go would, and return the last attempt and its body."""
        survives_loss = self._retries_reads and request.method == "GET"
        stream = None
        try:
            async with asyncio.timeout(self._timeout and self.clock.real(self._timeout)):
                for retries_left in range(MAX_RETRIES, -1, -1):
                    if self._bucket is not None:
                        await self._bucket.take()
                    with self._attempt(request) as stream:
                        try:
                            await stream.response()
                            data = await stream.read_all()
                        except ConnectionLost:
                            if stream.status or not (survives_loss and retries_left):
                                raise
                    if (delay := self._retry_delay(stream)) is None or not retries_left:
                        break
                    await asyncio.sleep(delay)
        except TimeoutError:
            error = RequestTimeout(starved=stream is not None and stream.waiting and self.pool.full)
            if stream is not None:
                stream.cancel(error)
            raise error from None
        finally:
            if stream is not None:
                stream.cancel()
        assert stream is not None
        if (warning := stream.header(b"warning")) and len(self.warnings) < _WARNINGS_KEPT:
            self.warnings.add(warning.partition('"')[2].removesuffix('"'))
        return stream, data

    def _retry_delay(self, stream: Stream) -> float | None:
        """Return the real seconds until the next attempt, or None if the reply is final."""
        if not stream.status:
            return self.clock.real(_RETRY_AFTER_LOSS)
        return retry_after(stream.status, stream.header(b"retry-after"))

    def prepare(self, method: str, target: str, body: bytes = b"", content_type: str = JSON) -> Request:
        """Return a request for the pool, with the current credentials."""
        headers = (*self._headers, *self._access.headers())
        if body:
            headers = (*headers, ("content-type", content_type))
        return Request(method, self._access.path_prefix + target, headers, body)

    @contextmanager
    def _attempt(self, request: Request) -> Iterator[Stream]:
        started = realtime.monotonic()
        stream = self.pool.submit(request)
        try:
            yield stream
        finally:
            if self._observe is not None:
                self._observe(stream, realtime.monotonic() - started)


def with_query(path: str, params: Params | None) -> str:
    return f"{path}?{urlencode(sorted(params.items()))}" if params else path


@asynccontextmanager
async def connect(access: Access, *, timeout: float | None = None) -> AsyncIterator[Client]:
    """Yield a client that has its own connections, runs in real time and has no rate limit."""
    client = Client(access, Pool(access.endpoint), Clock(), timeout=timeout)
    try:
        yield client
    finally:
        await client.pool.aclose()


def retry_after(status: int, header: str | None) -> int | None:
    """Return the seconds after which client-go repeats a request, or None if it does not."""
    retriable = status == 429 or status >= 500
    return int(header) if retriable and header and header.isdecimal() and len(header) < 10 else None


def ends_watch_quietly(error: BaseException | None) -> bool:
    """Return whether client-go takes an error of a watch for its normal end."""
    return isinstance(error, ConnectionLost | DialTimeout) and not isinstance(error, PingUnanswered)


def refusal(status: int, data: bytes, *, protobuf: bool = False) -> ApiError:
    """Return the error for a reply that is not a success."""
    with suppress(ValueError):
        if (body := media.decode(data, protobuf=protobuf)).get("message"):
            return ApiError.from_status(body | {"code": status})
    return ApiError(status, f"HTTP {status}: {data[:200].decode(errors='replace').strip()}")


def _refusal(stream: Stream, data: bytes) -> ApiError:
    return refusal(stream.status, data, protobuf=media.is_protobuf(stream.header(b"content-type")))


def _decode(stream: Stream, data: bytes, *, metadata_only: bool) -> Object:
    protobuf = media.is_protobuf(stream.header(b"content-type"))
    try:
        data = media.decompress(data, stream.header(b"content-encoding"))
        if 200 <= stream.status < 300:
            return media.decode(data, protobuf=protobuf, metadata_only=metadata_only)
    except ValueError as error:
        wanted = "protobuf" if protobuf else "JSON"
        raise ApiError(stream.status, f"the reply is not a {wanted} object: {error}") from None
    raise _refusal(stream, data)


def _without(params: Params, key: str) -> dict[str, str]:
    return {name: value for name, value in params.items() if name != key}
