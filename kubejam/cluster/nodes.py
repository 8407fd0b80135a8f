"""A cluster's own nodes, which can lose power and get it back."""

import asyncio
import random
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.selection import Selection
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import together
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release

_STARTING_AT_ONCE = 16
_SETTLE_PATIENCE = 2.0
_SETTLE_POLL = 0.001
_REGISTER_PATIENCE = 10.0


class Nodes:
    def __init__(self, server: ControlPlane, release: Release) -> None:
        self._server = server
        self._access = server.access()
        self._release = release
        self._known: dict[str, tuple[Identity, Release]] = {}
        self._running: dict[str, Kubelet] = {}

    async def add(
        self, number: int, release: Release | None = None, labels: Mapping[str, str] | None = None
    ) -> list[str]:
        """Each takes the first name that is free, also among the Nodes that others have made."""
        nodes = await self._server.registry.named("nodes")
        page = await nodes.storage.page(Selection(nodes.resource.rules), ListOptions())
        taken = self._known.keys() | {record.name for record in page.records}
        names = []
        for identity in native_nodes(number, embedded=True, taken=taken):
            labelled = replace(identity, node_labels={**identity.node_labels, **(labels or {})})
            self._known[identity.name] = labelled, release or self._release
            names.append(identity.name)
        try:
            await self._start_all(names)
        except BaseException:
            for name in names - self._running.keys():
                del self._known[name]
            raise
        return names

    async def stop(self, name: str) -> None:
        if kubelet := self._running.pop(self._checked(name), None):
            await kubelet.aclose()

    async def resume(self, name: str) -> None:
        if self._checked(name) not in self._running:
            await self._start(name)

    async def aclose(self) -> None:
        await asyncio.gather(*(self.stop(name) for name in self._running))

    async def _start_all(self, names: Iterable[str]) -> None:
        pending = iter(names)

        async def start_some() -> None:
            for name in pending:
                await self._start(name)

        await together(start_some() for _ in range(_STARTING_AT_ONCE))

    async def _start(self, name: str) -> None:
        identity, release = self._known[name]
        kubelet = Kubelet(self._access, self._server.clock, release, identity, random.Random(name))
        self._running[name] = kubelet
        try:
            async with asyncio.timeout(_REGISTER_PATIENCE):
                await kubelet.start()
        except BaseException as error:
            await self.stop(name)
            if isinstance(error, TimeoutError):
                raise CannotRun(f"cannot register the node {name}: no answer came; is a fault on?") from None
            raise
        await _settle(kubelet, release)

    def _checked(self, name: str) -> str:
        if name not in self._known:
            names = ", ".join(list(self._known)[:20]) or "none"
            raise BadInput(f'this cluster has no node "{name}"; it has: {names}')
        return name


async def _settle(kubelet: Kubelet, release: Release) -> None:
    """Wait out its first requests, or they would use up the faults that a test adds next.

    That is when only its standing watches are open, twice in a row. A fault or a low stream limit
    can keep it from ever getting there.
    """
    standing = len(release.standing_watches) + 2
    deadline, quiet = time.monotonic() + _SETTLE_PATIENCE, 0
    while quiet < 2 and not kubelet.pool.full and time.monotonic() < deadline:
        await asyncio.sleep(0 if quiet else _SETTLE_POLL)
        streams = [s for connection in kubelet.pool.connections for s in connection.streams.values()]
        watching = all(stream.status and "watch=true" in stream.request.target for stream in streams)
        quiet = quiet + 1 if watching and len(streams) >= standing and not kubelet.pool.waiting else 0
