"""One emulated apiserver, behind the interface that the front calls.

A request passes: deadline → route → decode and default → admission → validation → storage.
"""

from collections.abc import Mapping
from functools import partial
from typing import Self

from kubejam_apiserver.admission.table import default_plugins
from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.calls import WebhookCalls
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.chain import Handler, chained
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.routes.deadline import within_deadline
from kubejam_apiserver.routes.router import Router
from kubejam_apiserver.routes.watch import OpenWatches, Watch
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.clients import Clients
from kubejam_apiserver.storage.compactor import compact_periodically
from kubejam_apiserver.users import User
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.server.exchange import Exchange


class EmulatedBackend:
    """It keeps nothing that it cannot read from etcd again, so a restart replaces it with a new one."""

    def __init__(
        self,
        settings: ServerSettings,
        clock: Clock,
        etcd: Clients,
        identity: Identity,
        admin_token: AdminToken,
        webhook_calls: WebhookCalls,
        paths: Mapping[str, Handler],
    ) -> None:
        """`paths` holds the handlers of routes outside the Kubernetes API, such as /metrics."""
        self.speed = clock.speed
        self.etcd = etcd
        self.registry = Registry(etcd, settings.etcd.prefix)
        self.registry.admission.extend(default_plugins(self.registry, settings, webhook_calls))
        self.watches = OpenWatches(clock)
        self._settings = settings
        self._tasks = Tasks()
        self._authenticator = Authenticator(
            admin_token, identity.tokens, self.registry, settings.request_timeout
        )
        router = Router(self.registry, self._authenticator, self.watches, paths)
        self._handle = chained([partial(within_deadline, settings.request_timeout)], router)

    async def start(self) -> None:
        await self.etcd.start()
        await self.registry.start()
        self._tasks.spawn(self.watches.send_bookmarks())
        if interval := self._settings.etcd.compaction_interval:
            self._tasks.spawn(compact_periodically(self.etcd.own, interval))

    async def aclose(self) -> None:
        await self.registry.aclose()
        await self._tasks.aclose()
        await self.etcd.aclose()

    # The front's `Backend` interface.

    @property
    def emulation(self) -> Self:
        return self

    async def authenticate(self, request: Request) -> User:
        return await self._authenticator.authenticate(request)

    async def serve(self, request: Request) -> None:
        await self._handle(request)

    # The front's `Emulation` interface.

    @property
    def catalog(self) -> Catalog:
        return self.registry.catalog

    async def revision(self) -> int:
        return await self.registry.revision()

    async def compact(self, revision: int | None = None) -> None:
        await self.registry.compact(revision)

    def find_watch(self, exchange: Exchange) -> Watch | None:
        return self.watches.find(exchange)
