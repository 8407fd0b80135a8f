"""One apiserver: its storage, its controllers and its port."""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

from kubejam_apiserver.admission.definitions import DefinitionLifecycle
from kubejam_apiserver.admission.namespaces import NamespaceLifecycle
from kubejam_apiserver.admission.scheduling import SchedulingAdmission
from kubejam_apiserver.admission.service_accounts import ServiceAccountAdmission
from kubejam_apiserver.admission.services import ServiceAllocation
from kubejam_apiserver.admission.unemulated import warn_of_unemulated
from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.controllers.manager import ControllerManager
from kubejam_apiserver.front.chain import FilterChain
from kubejam_apiserver.front.control import Control
from kubejam_apiserver.front.faults.rules import Faults
from kubejam_apiserver.front.journal.journal import Journal
from kubejam_apiserver.metrics.page import Metrics
from kubejam_apiserver.registry.bootstrap import create_system_objects
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.routes.deadline import within_deadline
from kubejam_apiserver.routes.router import Router
from kubejam_apiserver.routes.watch import OpenWatches
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.clients import make_clients
from kubejam_apiserver.storage.compactor import compact_periodically
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.kube.access import Access, Credential, Credentials, bearer
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener
from kubejam_wire.tls import client_context

if TYPE_CHECKING:
    from kubejam_apiserver.front.audit.auditor import Auditor

MOST_EVENTS = 20_000
"""In the built-in store. Their hour to live is no bound under churn."""

_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class ControlPlane:
    """Use it with `async with`. It is ready to serve once that has been entered.

    A restart keeps what `__init__` makes, and replaces what `_assemble` makes.
    """

    def __init__(self, settings: ServerSettings, clock: Clock, identity: Identity | None = None) -> None:
        self.settings = settings
        self.clock = clock
        self.identity = identity or Identity()
        self.authority = self.identity.authority
        self.token = self.identity.token
        self.token_listeners: list[Callable[[str], None]] = []
        """Each is called with the new token after a rotation."""
        self.store = EmbeddedEtcd(most_leased_keys=MOST_EVENTS)
        """Unused if the settings name another etcd."""
        self.metrics = Metrics(self)
        self.auditor: Auditor | None = None
        if settings.audit is not None:
            from kubejam_apiserver.front.audit import auditor

            self.auditor = auditor.Auditor(settings.audit, clock, settings.request_timeout)
        self.journal = Journal(lambda: self.listener.links)
        self.faults = Faults(self)
        self.controllers = ControllerManager(settings, clock, self.identity)
        self._tasks = Tasks()
        self._local_host = _LOOPBACK_FOR_WILDCARD.get(settings.bind_address, settings.bind_address)
        self._public_host = settings.advertise_address or self._local_host
        hosts = (self._local_host, self._public_host, "localhost", "127.0.0.1", *settings.tls_sans)
        self._tls = self.authority.server_context(hosts, settings.client_cas)
        self._assemble(settings.port)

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
        """Where other processes reach the server."""
        host = self._public_host
        return f"https://{f'[{host}]' if ':' in host else host}:{self.listener.port}"

    def access(self) -> Access:
        """The administrator's way in from this machine, over TLS like anyone else's."""
        tls = client_context(self.authority.pem)
        return Access(Endpoint(self._local_host, self.listener.port, tls), _CurrentToken(self))

    def rotate_token(self) -> str:
        """The old one gets 401 from now on. Watches that it has opened go on, as on a real server."""
        self.token = secrets.token_urlsafe(32)
        for listener in self.token_listeners:
            listener(self.token)
        return self.token

    async def restart(self, downtime: float = 0) -> None:
        """The data and the address stay. Connections and watch history go, as with a real restart."""
        await self._stop()
        await asyncio.sleep(downtime)
        self._assemble(self.listener.port)
        await self._start()

    async def compact(self, revision: int | None = None) -> None:
        await self.registry.compact(revision)

    def _assemble(self, port: int) -> None:
        settings, tokens = self.settings, self.identity.tokens
        self.etcd = make_clients(settings.etcd, self.store)
        self.registry = Registry(self.etcd, settings.etcd.prefix)
        self.registry.admission += (
            NamespaceLifecycle(self.registry),
            DefinitionLifecycle(self.registry),
            ServiceAccountAdmission(self.registry, token_secrets=settings.token_secrets),
            SchedulingAdmission(self.registry),
            ServiceAllocation(self.registry),
            warn_of_unemulated,
        )
        self.watches = OpenWatches(self.clock)
        authenticator = Authenticator(lambda: self.token, tokens, self.registry, settings.request_timeout)
        router = Router(self.registry, authenticator, self.watches)
        router.paths["/metrics"] = self.metrics.serve
        observers = (self.journal.observe, self.metrics.observe, *([self.auditor] if self.auditor else ()))
        filters = (self.faults.filter, partial(within_deadline, settings.request_timeout))
        self.listener: Listener = Listener(
            FilterChain(authenticator, observers, filters, router, Control(self)),
            self._tls,
            settings.bind_address,
            port,
            Limits(max_streams=settings.max_streams),
        )
        self.listener.on_accept = self.faults.greet

    async def _start(self) -> None:
        await self.etcd.start()
        await self.registry.start()
        await create_system_objects(self.registry, self.listener.port)
        await self.controllers.start(self.registry)
        self._tasks.spawn(self.watches.make_rounds())
        if interval := self.settings.etcd.compaction_interval:
            self._tasks.spawn(compact_periodically(self.etcd.own, interval))
        await self.listener.start()

    async def _stop(self) -> None:
        await self.listener.aclose()
        await self.controllers.aclose()
        await self.registry.aclose()
        await self._tasks.aclose()
        await self.etcd.aclose()


class _CurrentToken(Credentials):
    """The server's own nodes live through a rotation."""

    def __init__(self, server: ControlPlane) -> None:
        super().__init__(bearer(server.token))
        self._server = server
        self._token = server.token

    def current(self) -> Credential:
        if self._token != self._server.token:
            self._token = self._server.token
            self._held = Credential(bearer(self._token))
        return self._held
