"""A Kubernetes API client on the pool. Like client-go's, several can share its connections."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_base.durations import format_duration
from kubejam_wire.client.errors import TransportError
from kubejam_wire.client.pool import Pool
from kubejam_wire.client.stream import Request, Stream
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.ratelimit import TokenBucket

Params = Mapping[str, str]
T = TypeVar("T")

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"
MAX_RETRIES = 10
_JSON = "application/json"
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
    ) -> None:
        """`timeout` is in emulated seconds, and includes the wait for a stream.

        `observe` gets each attempt and its real seconds, once it has ended or become an open watch.
        """
        self.pool = pool
        self.clock = clock
        self.warnings: set[str] = set()
        """The first few warnings that the server has sent."""
        self._access = access
        self._bucket = bucket
        self._timeout = timeout
        self._observe = observe
        self._headers = (("accept", _JSON), ("user-agent", user_agent))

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

    async def list(self, path: str, params: Params) -> Object:
        """Return a whole collection, following `continue` tokens from page to page."""
        page = listing = await self.get(path, params)
        items = listing["items"] = listing.get("items") or []
        while token := page["metadata"].get("continue"):
            rest = {key: value for key, value in params.items() if key != "resourceVersion"}
            page = await self.get(path, rest | {"continue": token})
            items.extend(page.get("items") or ())
        return listing

    async def watch(self, path: str, params: Params) -> Stream:
        """Open a watch and return its stream. As in client-go, it has no rate limit and no deadline."""
        return await self._authenticated(lambda: self._watch(path, params))

    async def _watch(self, path: str, params: Params) -> Stream:
        with self._attempt(self._request("GET", path, {**params, "watch": "true"})) as stream:
            try:
                await stream.response()
                if stream.status != 200:
                    raise refusal(stream.status, await stream.read_all())
            except BaseException:
                stream.cancel()
                raise
            return stream

    async def request(
        self,
        method: str,
        path: str,
        params: Params | None = None,
        body: Any = None,
        content_type: str = _JSON,
    ) -> Object:
        return await self._authenticated(lambda: self._exchange(method, path, params, body, content_type))

    async def _authenticated(self, ask: Callable[[], Awaitable[T]]) -> T:
        """A 401 means that nothing was done, so even a write is sent again if newer credentials exist."""
        used = await self._access.credentials.ready()
        try:
            return await ask()
        except ApiError as error:
            if error.code != 401 or not await self._access.credentials.replace(used):
                raise
        return await ask()

    async def _exchange(
        self, method: str, path: str, params: Params | None, body: Any, content_type: str
    ) -> Object:
        if self._timeout is not None:
            timeout = format_duration(self.clock.wire_seconds(self._timeout))
            params = {**(params or {}), "timeout": timeout}
        request = self._request(method, path, params, body, content_type)
        stream = None
        try:
            async with asyncio.timeout(self._timeout and self.clock.real(self._timeout)):
                for retries_left in range(MAX_RETRIES, -1, -1):
                    if self._bucket is not None:
                        await self._bucket.take()
                    with self._attempt(request) as stream:
                        await stream.response()
                        data = await stream.read_all()
                    delay = retry_after(stream.status, stream.header(b"retry-after"))
                    if delay is None or not retries_left:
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
        return _decode(stream.status, data)

    def prepare(self, method: str, target: str, body: bytes = b"", content_type: str = _JSON) -> Request:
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

    def _request(
        self, method: str, path: str, params: Params | None, body: Any = None, content_type: str = _JSON
    ) -> Request:
        data = b"" if body is None else msgspec.json.encode(body)
        return self.prepare(method, with_query(path, params), data, content_type)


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


def _decode(status: int, data: bytes) -> Object:
    if not 200 <= status < 300:
        raise refusal(status, data)
    try:
        return msgspec.json.decode(data, type=Object)
    except msgspec.DecodeError as error:
        raise ApiError(status, f"the reply is not a JSON object: {error}") from None


def refusal(status: int, data: bytes) -> ApiError:
    try:
        body = msgspec.json.decode(data, type=Object)
    except msgspec.DecodeError:
        body = {}
    if body.get("message"):
        return ApiError.from_status(body | {"code": status})
    return ApiError(status, f"HTTP {status}: {data[:200].decode(errors='replace').strip()}")
