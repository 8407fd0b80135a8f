"""One emulated apiserver, behind the interface that the front calls.

A request passes: deadline → priority and fairness → capacity → authorize → route → decode and
default → admission → validation → storage. A stage that is switched off is left out.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from kubejam_apiserver.admission.table import default_plugins
from kubejam_apiserver.admission.unemulated import Unemulated
from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.auth.impersonation import impersonate, impersonates
from kubejam_apiserver.auth.usage import Usage
from kubejam_apiserver.bootstrap import create_system_objects
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.attributes import attributes_of
from kubejam_apiserver.front.chain import Filter, Handler, chained
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.routes.deadline import within_deadline
from kubejam_apiserver.routes.router import Router
from kubejam_apiserver.routes.watch import OpenWatches
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.clients import Clients
from kubejam_apiserver.storage.compactor import compact_periodically
from kubejam_apiserver.storage.lag import CacheControl
from kubejam_apiserver.users import ACCOUNT_PREFIX, ANONYMOUS, User, parse_account
from kubejam_apiserver.webhooks.client import WebhookClient
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.objects import CLOCK_PATH

if TYPE_CHECKING:
    from kubejam_apiserver.auth.findings import RbacReport
    from kubejam_apiserver.flowcontrol.control import FlowControl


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
        unemulated: Unemulated,
        webhooks: WebhookClient,
        paths: Mapping[str, Handler],
        flow_control: "FlowControl | None",
        caches: CacheControl,
    ) -> None:
        """`paths` holds the handlers of routes outside the Kubernetes API, such as /metrics."""
        self.etcd = etcd
        self.registry = Registry(etcd, settings.etcd.prefix, caches, webhooks)
        self.authorizer = authorizer = Authorizer(settings.authorization_modes, self.registry, usage)
        self.registry.admission.extend(default_plugins(self.registry, settings, authorizer, unemulated))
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
        self._router = Router(
            self.registry, self._authenticator, authorizer, self.watches, paths, identity.authority
        )
        self._flow_control = flow_control
        self._before_limits: list[Filter] = [partial(within_deadline, settings.request_timeout)]
        self.limit_with(())

    async def start(self, port: int) -> None:
        """`port` is where clients reach the server, for the Service named kubernetes."""
        await self.etcd.start()
        await self.registry.start()
        await create_system_objects(self.registry, port, self._settings)
        if self._flow_control is not None:
            self._before_limits.append(await self._flow_control.start(self.registry, self._tasks))
        self._tasks.spawn(self.watches.send_bookmarks())
        if self._settings.etcd.servers:
            from kubejam_apiserver.registry.peers import PeerWrites

            self._tasks.spawn(PeerWrites(self.registry, self.etcd.own, self._settings.etcd.prefix).follow())
        if interval := self._settings.etcd.compaction_interval:
            self._tasks.spawn(compact_periodically(self.etcd.own, interval))

    async def aclose(self) -> None:
        await self._tasks.aclose()
        await self.registry.aclose()
        await self.etcd.aclose()

    def limit_with(self, limits: Sequence[Filter]) -> None:
        """Put the filters of the `capacity` rules that are in force into the chain."""
        authorization = [self.authorizer.filter] if self.authorizer.enforcing else []
        self.serve: Handler = chained([*self._before_limits, *limits, *authorization], self._router)

    async def authenticate(self, request: Request) -> User:
        """If impersonation is refused, the request stays that of the user who showed credentials."""
        authorizer = self.authorizer
        user = request.user = await self._authenticator.authenticate(request)
        may_ask = user is not ANONYMOUS or authorizer.enforcing
        if impersonates(request) and may_ask and (other := impersonate(request, user, authorizer)):
            request.impersonator = user
            user = request.user = other
        if not authorizer.enforcing:
            if user.name.startswith(ACCOUNT_PREFIX) and not request.is_control:
                authorizer.usage.record(user, attributes_of(request), allowed=True)
        elif request.is_control and request.path != CLOCK_PATH:
            authorizer.require(user, attributes_of(request))  # A control request never reaches `serve`.
        return user

    def rbac_report(self, service_account: str) -> "RbacReport":
        from kubejam_apiserver.auth.report import make_report

        return make_report(self.authorizer, self.registry, *parse_account(service_account))
