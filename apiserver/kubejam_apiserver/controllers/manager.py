"""Starts and stops a server's controllers.

A controller is imported and started when the first object that concerns it is stored, so a cluster
pays nothing for the kinds that it does not use. On an external etcd, which other servers may share,
controllers run only while this server holds their Lease.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.controllers import table
from kubejam_apiserver.controllers.actions import acting_user
from kubejam_apiserver.controllers.clock import ControllerClock
from kubejam_apiserver.controllers.environment import Environment
from kubejam_apiserver.controllers.table import Entry
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.record import Record
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks


class ControllerManager:
    """It can be started again after it has been closed, and its clock goes on from where it was."""

    def __init__(self, settings: ServerSettings, clock: Clock, identity: Identity) -> None:
        self.clock = ControllerClock(clock)
        self._settings = settings
        self._identity = identity
        self._entries = table.select(settings.controllers)
        self._running: list[Environment] = []
        self._elections = Tasks()
        self._decisions: list[asyncio.Event] = []

    async def start(self, registry: Registry, authorizer: Authorizer) -> None:
        """Serve the stored custom resources, and set the controllers going.

        This waits for their work only in a new cluster, whose namespaces must have their default objects.
        """
        is_new = registry.if_open("serviceaccounts") is None and registry.if_open("pods") is None
        launch = partial(self._launch, registry, authorizer)
        launch([table.DEFINITIONS])
        await self.settled()  # The other controllers must find every kind defined.
        if self._settings.etcd.servers:
            self._stand_for_election(registry, launch)
        else:
            launch(self._entries)
        if is_new:
            await self.settled()

    async def aclose(self) -> None:
        """Stop the controllers. Call it while the registry is open, so that Leases can be released."""
        await self._elections.aclose()
        self._decisions.clear()
        while self._running:
            await self._running.pop().aclose()

    async def settled(self) -> None:
        """Wait until no controller has work in hand. Work that waits for a timer does not count."""
        for decided in list(self._decisions):
            await decided.wait()
        while workers := [worker for env in self._running for worker in env.busy_workers()]:
            await asyncio.wait(workers)

    async def advance(self, seconds: float) -> None:
        """Move the controllers' clock forward in one jump, and wait for the work that falls due.

        Nodes' heartbeats and leader election do not follow this clock.
        """
        await self.settled()
        self.clock.skip(seconds)
        for env in self._running:
            env.follow_clock()
        await self.settled()

    def _stand_for_election(
        self, registry: Registry, launch: Callable[[Sequence[Entry]], Environment]
    ) -> None:
        from kubejam_apiserver.controllers.election import Election

        for lease in sorted({entry.lease for entry in self._entries}):
            election = Election(registry, lease)
            entries = [entry for entry in self._entries if entry.lease == lease]
            self._decisions.append(election.decided)
            self._elections.spawn(election.run(partial(self._leading, partial(launch, entries))))

    @asynccontextmanager
    async def _leading(self, launch: Callable[[], Environment]) -> AsyncIterator[None]:
        env = launch()
        try:
            yield
        finally:
            self._running.remove(env)
            await env.aclose()

    def _launch(self, registry: Registry, authorizer: Authorizer, entries: Sequence[Entry]) -> Environment:
        env = Environment(registry, authorizer, self.clock, self._settings, self._identity)
        self._running.append(env)
        registry.observe(_Starter(env, entries).on_open)
        return env


class _Starter:
    """Starts each controller once, when one of its triggers is stored."""

    def __init__(self, env: Environment, entries: Sequence[Entry]) -> None:
        self._env = env
        self._queue = env.queue(self._start)
        self._started: set[Entry] = set()
        self._dormant: dict[str, dict[Entry, bytes]] = {}
        for entry in entries:
            for resource, text in entry.triggers:
                self._dormant.setdefault(resource, {})[entry] = text
            if not entry.triggers:
                self._queue.add(entry)

    def on_open(self, collection: Collection) -> None:
        if dormant := self._dormant.get(collection.resource.name):
            self._env.follow(collection, partial(self._on_record, dormant))

    def _on_record(self, dormant: dict[Entry, bytes], event_type: str, record: Record) -> None:
        for entry in [entry for entry, text in dormant.items() if text in record.value]:
            del dormant[entry]
            self._queue.add(entry)

    async def _start(self, entry: Entry) -> None:
        if entry not in self._started:
            acting_user.set(entry.user)
            await entry.load()(self._env).start()
            self._started.add(entry)
