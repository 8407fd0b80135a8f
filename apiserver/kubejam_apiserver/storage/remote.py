"""etcd clients over gRPC. Each has a TCP connection of its own, which is the cause of kubernetes#111622."""

import asyncio
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from kubejam_apiserver.storage.settings import EtcdSettings, Sharing, WatchStreams
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_etcdshim import api as etcd
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.channel import Channel
from kubejam_etcdshim.grpc.client import RemoteEtcd, trusts_progress
from kubejam_etcdshim.grpc.front import Front
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.tls import client_context, load_identity

_START_TIMEOUT = 10.0
_DRAIN_STEP = 1.0
_DRAIN_TIMEOUT = 120.0


class OverGrpc:
    def __init__(self, settings: EtcdSettings, store: EmbeddedEtcd) -> None:
        self.front = Front(store) if settings.loopback else None
        self._settings = settings
        self._urls = (self.front.url,) if self.front else settings.servers
        self._endpoints = [_endpoint(url, settings) for url in self._urls]
        self._reports_progress = False
        self._tasks = Tasks()
        self._open: set[RemoteEtcd] = set()
        self.own = self._dial()
        self._for_crds: RemoteEtcd | None = None

    @property
    def clients(self) -> int:
        return len(self._open)

    @property
    def connections(self) -> int:
        return sum(len(client.channel.connections) for client in self._open)

    @property
    def streams(self) -> int:
        return sum(len(each.streams) for client in self._open for each in client.channel.connections)

    async def start(self) -> None:
        if self.front is not None:
            await self.front.__aenter__()
        try:
            async with asyncio.timeout(_START_TIMEOUT):
                version = await self.own.version()
        except (TimeoutError, etcd.EtcdError) as error:
            why = str(error) or self.own.channel.last_error or "it does not answer"
            raise CannotRun(f"cannot use etcd at {', '.join(self._urls)}: {why}") from None
        self.own.reports_progress = self._reports_progress = trusts_progress(version)

    def take(self, *, custom: bool) -> etcd.Client:
        if self._settings.clients is Sharing.SHARED:
            return self.own
        if self._settings.clients is Sharing.SHARED_CRDS and custom:
            self._for_crds = self._for_crds or self._dial()
            return self._for_crds
        return self._dial()

    def give_back(self, client: etcd.Client) -> None:
        if isinstance(client, RemoteEtcd) and client not in (self.own, self._for_crds):
            self._tasks.spawn(self._drain(client))

    async def aclose(self) -> None:
        await self._tasks.aclose()
        while self._open:
            await self._open.pop().aclose()
        if self.front is not None:
            await self.front.__aexit__()

    def _dial(self) -> RemoteEtcd:
        client = RemoteEtcd(
            Channel(self._endpoints, self._settings.max_streams),
            shares_streams=self._settings.watch_streams is WatchStreams.SHARED,
            reports_progress=self._reports_progress,
        )
        self._open.add(client)
        return client

    async def _drain(self, client: RemoteEtcd) -> None:
        """Close a client, after giving the requests that still use it time to finish."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_TIMEOUT):
                await asyncio.sleep(_DRAIN_STEP)
                while client.channel.calls:
                    await asyncio.sleep(_DRAIN_STEP)
        await client.aclose()
        self._open.discard(client)


def _endpoint(url: str, settings: EtcdSettings) -> Endpoint:
    secured = settings.ca is not None or bool(settings.identity)
    try:
        parts = urlsplit(url if "://" in url else f"{'https' if secured else 'http'}://{url}")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
            raise ValueError
        host = parts.hostname
        port = parts.port or 2379
    except ValueError:
        raise BadInput(f'--etcd-servers: "{url}" is not a URL such as http://127.0.0.1:2379') from None
    if parts.scheme == "http":
        if secured:
            raise BadInput(f"--etcd-servers: {url} has no TLS, yet certificates are given; use https://")
        return Endpoint(host, port, None)
    try:
        context = client_context(settings.ca)
    except (ssl.SSLError, TypeError, ValueError):
        raise BadInput("--etcd-cafile holds no PEM certificate") from None
    try:
        if settings.identity:
            load_identity(context, settings.identity)
    except ssl.SSLError:
        raise BadInput("--etcd-certfile and --etcd-keyfile are not a PEM certificate and its key") from None
    return Endpoint(host, port, context)
