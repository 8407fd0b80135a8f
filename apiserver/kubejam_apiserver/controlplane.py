"""Wires the store, the apiservers, the controllers and the front together."""

import asyncio
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Self

from kubejam_apiserver.admission.unemulated import Unemulated
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.auth.usage import Usage
from kubejam_apiserver.backend import EmulatedBackend
from kubejam_apiserver.emulation import EmulatedCluster
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.audit.counters import Counters
from kubejam_apiserver.front.front import Front
from kubejam_apiserver.metrics import readings
from kubejam_apiserver.metrics.page import Metrics
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.routes.watch import OpenWatches
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.clients import Clients, make_clients
from kubejam_apiserver.storage.lag import CacheControl
from kubejam_apiserver.webhooks.client import WebhookClient
from kubejam_base.clock import Clock
from kubejam_base.metrics import Family
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.kube.access import Access, Credential, Credentials, bearer
from kubejam_wire.server.link import Limits
from kubejam_wire.tls import client_context

if TYPE_CHECKING:
    from kubejam_apiserver.flowcontrol.control import FlowControl
    from kubejam_apiserver.front.audit.auditor import Auditor

MOST_EVENTS = 20_000
"""The built-in store keeps this many Events. Their hour to live does not bound them under churn."""

_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class ControlPlane:
    """Use it with `async with`. It serves once that has been entered."""

    def __init__(self, settings: ServerSettings, clock: Clock, identity: Identity | None = None) -> None:
        self.settings = settings
        self.clock = clock
        self.identity = identity or Identity()
        self.authority = self.identity.authority
        self.store = EmbeddedEtcd(most_leased_keys=MOST_EVENTS)
        """The built-in store. It stays empty if the settings name another etcd."""
        self.metrics = Metrics(lambda: self.registry.catalog)
        self.metrics.sources.append(self._read_metrics)
        self.auditor: Auditor | None = None
        if settings.audit is not None:
            from kubejam_apiserver.front.audit import auditor

            self.auditor = auditor.Auditor(settings.audit, clock, settings.request_timeout)
        self._admin_token = AdminToken(self.identity.token)
        self._usage = Usage()
        self.unemulated = Unemulated()
        self._front = Front(self._admin_token, [self.metrics.observe, *filter(None, [self.auditor])])
        self.journal = self._front.journal
        self.faults = self._front.faults
        self.add_filter = self._front.add_filter
        self.webhooks = WebhookClient(self.faults, settings.service_routes)
        self._flow_control: FlowControl | None = None
        limits = settings.max_requests_inflight, settings.max_mutating_requests_inflight
        if settings.priority_and_fairness or limits != (None, None):
            from kubejam_apiserver.flowcontrol import control

            self._flow_control = control.FlowControl(settings, clock)
            self.metrics.sources.append(self._flow_control.metrics)
        self.cluster = EmulatedCluster(settings, clock, self.identity, self.store, self._make_backend)
        self.controllers = self.cluster.own.controllers
        self._local_host = _LOOPBACK_FOR_WILDCARD.get(settings.bind_address, settings.bind_address)
        self._public_host = settings.advertise_address or self._local_host
        hosts = (self._local_host, self._public_host, "localhost", "127.0.0.1", *settings.tls_sans)
        self._tls = self.authority.server_context(hosts, settings.client_cas)
        self._bind(settings.port)

    async def __aenter__(self) -> Self:
        try:
            if self.auditor is not None:
                await self.auditor.__aenter__()
            await self._start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()
        self.faults.clear()
        await self.store.aclose()
        if self.auditor is not None:
            await self.auditor.__aexit__()

    @property
    def url(self) -> str:
        """The address at which other processes reach the server."""
        host = self._public_host
        return f"https://{f'[{host}]' if ':' in host else host}:{self.listener.port}"

    @property
    def backend(self) -> EmulatedBackend:
        """The backend that the controllers use. It is also the apiserver, if there is only one."""
        return self.cluster.own.backend

    @property
    def registry(self) -> Registry:
        return self.backend.registry

    @property
    def watches(self) -> OpenWatches:
        return self.backend.watches

    @property
    def etcd(self) -> Clients:
        return self.backend.etcd

    @property
    def token(self) -> str:
        return self._admin_token.value

    @property
    def token_listeners(self) -> list[Callable[[str], None]]:
        return self._admin_token.listeners

    def rotate_token(self) -> str:
        return self._admin_token.rotate()

    def access(self) -> Access:
        """Return what a client on this machine needs to connect as the administrator."""
        endpoint = Endpoint(self._local_host, self.listener.port, client_context(self.authority.pem))
        return Access(endpoint, _CurrentToken(self._admin_token))

    async def restart(self, downtime: float = 0) -> None:
        """Keep the data and the address, but lose connections and watch history, as a real restart does."""
        await self._stop()
        await asyncio.sleep(downtime)
        self._bind(self.listener.port)
        await self._start()

    async def compact(self, revision: int | None = None) -> None:
        await self.cluster.compact(revision)

    def _make_backend(self, caches: CacheControl) -> EmulatedBackend:
        return EmulatedBackend(
            self.settings,
            self.clock,
            make_clients(self.settings.etcd, self.store),
            self.identity,
            self._admin_token,
            self._usage,
            self.unemulated,
            webhooks=self.webhooks,
            paths={"/metrics": self.metrics.serve},
            flow_control=self._flow_control,
            caches=caches,
        )

    def _bind(self, port: int) -> None:
        limits = Limits(max_streams=self.settings.max_streams)
        self.listener = self._front.bind(
            self.cluster.balancer, self._tls, self.settings.bind_address, port, limits
        )

    async def _start(self) -> None:
        await self.cluster.start(self.listener.port)
        await self.listener.start()

    async def _stop(self) -> None:
        await self.listener.aclose()
        await self.cluster.stop()

    def _read_metrics(self) -> Iterator[Family]:
        yield from readings.connections(self.listener.links, self.settings.max_streams)
        yield from readings.etcd(self.etcd)
        yield from readings.objects(self.registry, self.metrics.labeller)
        yield from readings.audit(self.auditor.counters if self.auditor else Counters())


class _CurrentToken(Credentials):
    """Follows each rotation of the token, so that the server's own nodes stay authenticated."""

    def __init__(self, token: AdminToken) -> None:
        super().__init__(bearer(token.value))
        self._token = token
        self._value = token.value

    def current(self) -> Credential:
        if self._value != self._token.value:
            self._value = self._token.value
            self._held = Credential(bearer(self._value))
        return self._held
