"""A backend that sends each request on to another apiserver, with the proxy's own credentials for it."""

from collections.abc import Callable

import anyio

from kubejam.proxy.body import BodyRelay, json_events, protobuf_events
from kubejam_apiserver.codecs import encodings
from kubejam_apiserver.codecs.encodings import Encoding
from kubejam_apiserver.codecs.media import JSON, PROTOBUF
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.users import ADMIN, User
from kubejam_base.errors import CannotRun
from kubejam_wire.client import stream as upstream
from kubejam_wire.client.errors import TransportError
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.access import Access, Credential
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.streaming.relay import Reply, is_passed_on
from kubejam_wire.streaming.upgrade import requested_upgrade

_IMPERSONATE = "impersonate-"
_REPEATABLE = ("impersonate-group", "impersonate-extra-")


class ProxyBackend:
    emulation = None

    def __init__(self, load_access: Callable[[], Access], token: AdminToken) -> None:
        self.access = load_access()
        self.pool = Pool(self.access.endpoint)
        self._load_access = load_access
        self._for_upgrades: Access | None = None
        self._token = token
        self._protobuf_watches: set[Exchange] = set()

    async def authenticate(self, request: Request) -> User:
        """The upstream server decides on impersonation. Here it only names the client in the journal."""
        scheme, _, token = request.header("authorization").partition(" ")
        if scheme.lower() != "bearer" or not self._token.matches(token.strip()):
            raise StatusError(401, "Unauthorized", "Unauthorized")
        if name := request.header("impersonate-user"):
            request.impersonator = ADMIN
            return User(name, ())
        return ADMIN

    async def serve(self, request: Request) -> None:
        if not request.exchange.target.startswith("/"):
            raise StatusError(400, "BadRequest", "the request's target must be a path")
        try:
            if requested_upgrade(request.exchange):
                await self._upgrade(request)
            else:
                await self._forward(request)
        except (TransportError, CannotRun) as error:
            raise StatusError(
                502, "BadGateway", f"kubejam proxy cannot reach its upstream: {error}"
            ) from None

    def watch_encoding(self, exchange: Exchange) -> Encoding:
        return encodings.for_media_type(
            PROTOBUF if exchange in self._protobuf_watches else JSON, pretty=False
        )

    async def _forward(self, request: Request) -> None:
        exchange = request.exchange
        body = await request.body()
        credentials = self.access.credentials
        credential = await credentials.ready()
        stream = await self._send(request, credential, body)
        if stream.status == 401 and await credentials.replace(credential):
            stream.cancel()
            stream = await self._send(request, credentials.current(), body)
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in stream.headers]
        split = None
        if request.verb == "watch" and stream.status == 200 and not stream.header(b"content-encoding"):
            split = json_events
            if (stream.header(b"content-type") or "").startswith(PROTOBUF):
                split = protobuf_events
                self._protobuf_watches.add(exchange)
                exchange.when_ended(lambda: self._protobuf_watches.discard(exchange))
        exchange.start(stream.status, [each for each in headers if not each[0].startswith(":")])
        BodyRelay(stream, exchange, split).start()

    async def _send(self, request: Request, credential: Credential, body: bytes) -> upstream.Stream:
        """Return the upstream stream once its headers have come. It is cancelled when the client's ends."""
        exchange = request.exchange
        target = self.access.path_prefix + exchange.target
        stream = self.pool.submit(
            upstream.Request(exchange.method, target, _headers(request, credential), body)
        )
        exchange.when_ended(stream.cancel)
        await stream.response()
        return stream

    async def _upgrade(self, request: Request) -> None:
        """WebSocket and SPDY need an HTTP/1.1 connection each."""
        exchange = request.exchange
        access = self._for_upgrades = self._for_upgrades or await anyio.to_thread.run_sync(self._load_access)
        headers = _headers(request, await access.credentials.ready())
        connection = await access.endpoint.connect(http2=False)
        try:
            target = access.path_prefix + exchange.target
            upgrade = request.header("upgrade")
            host = access.endpoint.authority
            reply = await Reply.request(connection, exchange.method, host, target, headers, upgrade=upgrade)
            await reply.pass_to(exchange)
        finally:
            await anyio.aclose_forcefully(connection)


def _headers(request: Request, credential: Credential) -> list[tuple[str, str]]:
    """Return the client's headers, with the upstream credentials in place of the proxy's token."""
    headers = [*credential.headers]
    impersonating = any(name.startswith(_IMPERSONATE) for name, _ in headers)
    for name, value in request.exchange.headers.items():
        if impersonating and name.startswith(_IMPERSONATE):
            raise StatusError(
                403, "Forbidden", "the proxy's kubeconfig impersonates a user, so a client cannot"
            )
        if name.startswith(
            _REPEATABLE
        ):  # The server has joined the repeats, and Kubernetes would not split them.
            headers += ((name, each) for each in value.split(", "))
        elif name != "authorization" and is_passed_on(name):
            headers.append((name, value))
    return headers
