"""One apiserver of a control plane, through all its restarts."""

from collections.abc import Callable
from weakref import WeakSet

from kubejam_apiserver.backend import EmulatedBackend
from kubejam_apiserver.controllers.manager import ControllerManager
from kubejam_apiserver.front.backend import CapacityLimit, Undo
from kubejam_apiserver.front.chain import Filter
from kubejam_apiserver.storage.lag import CacheControl
from kubejam_base.clock import Clock
from kubejam_wire.server.link import Link, shut_down


class Instance:
    """It keeps what fault rules have set, and replaces its backend at each start."""

    def __init__(
        self,
        number: int,
        caches: CacheControl,
        make_backend: Callable[[CacheControl], EmulatedBackend],
        controllers: ControllerManager,
    ) -> None:
        self.number = number
        self.caches = caches
        self.controllers = controllers
        self.backend = make_backend(caches)
        self.links: WeakSet[Link] = WeakSet()
        """The connections that the balancer has given to it."""
        self.running = False
        self.outages = 0
        """The number of rules that keep it shut down."""
        self._make_backend = make_backend
        self._used = False
        self._open = False
        self._drains = 0
        self._limits: list[list[Filter]] = []

    def __repr__(self) -> str:
        return f"<Instance {self.number}, {'up' if self.running else 'down'}, {len(self.links)} connections>"

    @property
    def takes_connections(self) -> bool:
        return self.running and not self.outages and not self._drains

    async def start(self, port: int) -> None:
        if self._used:
            self.backend = self._make_backend(self.caches)
        self._used = self._open = True
        await self.backend.start(port)
        self._apply_limits()
        await self.controllers.start(self.backend.registry, self.backend.authorizer)
        self.running = True

    async def stop(self, *, close_connections: bool = True) -> None:
        """Drop its watch caches, and close its connections as a graceful shutdown does."""
        self.running = False
        if close_connections:
            for link in list(self.links):
                shut_down(link)
            self.links.clear()
        if self._open:
            self._open = False
            await self.controllers.aclose()
            await self.backend.aclose()

    def drain(self) -> Undo:
        self._drains += 1

        def undo() -> None:
            self._drains -= 1

        return undo

    def limit(self, limit: CapacityLimit, clock: Clock) -> Undo:
        from kubejam_apiserver.flowcontrol.rule import capacity_filters

        filters, lift = capacity_filters(limit, clock, self.links)
        self._limits.append(filters)
        self._apply_limits()

        def undo() -> None:
            self._limits.remove(filters)
            self._apply_limits()
            lift()

        return undo

    def _apply_limits(self) -> None:
        self.backend.limit_with([each for filters in self._limits for each in filters])
