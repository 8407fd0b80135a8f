"""One emulated apiserver, behind the interface that the front calls.

A request passes: deadline → authorize → route → decode and default → admission → validation → storage.
"""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Self

from kubejam_apiserver.admission.table import default_plugins
from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.auth.impersonation import impersonate, impersonates
from kubejam_apiserver.auth.usage import Usage
from kubejam_apiserver.calls import WebhookCalls
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.attributes import attributes_of
from kubejam_apiserver.front.chain import Filter, Handler, chained
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.routes.deadline import within_deadline
from kubejam_apiserver.routes.router import Router
from kubejam_apiserver.routes.watch import OpenWatches, Watch
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.clients import Clients
from kubejam_apiserver.storage.compactor import compact_periodically
from kubejam_apiserver.users import ACCOUNT_PREFIX, ANONYMOUS, User, parse_account
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.objects import CLOCK_PATH
from kubejam_wire.server.exchange import Exchange

if TYPE_CHECKING:
    from kubejam_apiserver.auth.findings import RbacReport


class EmulatedBackend:
    """A backend keeps nothing that it cannot read from etcd again, so a restart replaces it."""

    def __init__(
        self,
        settings: ServerSettings,
        clock: Clock,
        etcd: Clients,
        identity: Identity,
        admin_token: AdminToken,
        usage: Usage,
        webhook_calls: WebhookCalls,
        paths: Mapping[str, Handler],
    ) -> None:
        """`paths` holds the handlers of routes outside the Kubernetes API, such as /metrics."""
        self.speed = clock.speed
        self.etcd = etcd
        self.registry = Registry(etcd, settings.etcd.prefix)
        self.authorizer = authorizer = Authorizer(settings.authorization_modes, self.registry, usage)
        self.registry.admission.extend(default_plugins(self.registry, settings, webhook_calls, authorizer))
        self.watches = OpenWatches(clock)
        self._settings = settings
        self._tasks = Tasks()
        self._authenticator = Authenticator(
            admin_token,
            identity.tokens,
            self.registry,
            settings.request_timeout,
            anonymous=authorizer.enforcing,
        )
        router = Router(
            self.registry, self._authenticator, authorizer, self.watches, paths, identity.authority
        )
        filters: list[Filter] = [partial(within_deadline, settings.request_timeout)]
        if authorizer.enforcing:
            filters.append(authorizer.filter)
        self._handle = chained(filters, router)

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
        """If impersonation is refused, the request stays that of the user who showed credentials."""
        authorizer = self.authorizer
        user = request.user = await self._authenticator.authenticate(request)
        may_ask = user is not ANONYMOUS or authorizer.enforcing
        if impersonates(request) and may_ask and (other := impersonate(request, user, authorizer)):
            request.impersonator = user
            user = request.user = other
        if not authorizer.enforcing:
            if user.name.startswith(ACCOUNT_PREFIX):
                authorizer.usage.record(user, attributes_of(request), allowed=True)
        elif request.path.startswith("/kubejam/") and request.path != CLOCK_PATH:
            authorizer.require(user, attributes_of(request))  # A control request never reaches `serve`.
        return user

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

    def rbac_report(self, service_account: str) -> "RbacReport":
        from kubejam_apiserver.auth.report import make_report

        return make_report(self.authorizer, self.registry, *parse_account(service_account))

    def find_watch(self, exchange: Exchange) -> Watch | None:
        return self.watches.find(exchange)
