"""Many nodes in one process, each with its own connections."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.metrics import Family
from kubejam_base.tasks import a_few_at_a_time
from kubejam_kubelet import readings
from kubejam_kubelet.behaviour.rules import Rules
from kubejam_kubelet.impersonation import as_node
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.meter import Meter
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_kubelet.serving.port import FleetPort
from kubejam_wire.kube.access import Access

log = logging.getLogger(__name__)

_LOGGED_EVERY = 250
_NAMES_SHOWN = 20
_LONGEST_SETTLING = 2.0
_SETTLING_POLL = 0.001


class Fleet:
    """Starts and stops nodes. Use it with `async with`, which stops the running ones at its end."""

    def __init__(
        self,
        access: Access,
        clock: Clock,
        release: Release,
        seed: int | None = None,
        *,
        behaviour: Rules | None = None,
        own_names: bool = False,
        before_start: Callable[[Kubelet], None] | None = None,
        register_timeout: float | None = None,
    ) -> None:
        """
        Args:
            behaviour: Says how the containers on all nodes behave.
            own_names: Makes each node act as `system:node:NAME`, instead of as the user of `access`.
            before_start: Is called with each kubelet before that sends its first request.
            register_timeout: The real seconds after which a node that gets no answer fails to start.
        """
        self.kubelets: dict[str, Kubelet] = {}
        """The running kubelets, by the name of their node."""
        self.nodes: dict[str, tuple[Identity, Release]] = {}
        """Every node of the fleet, including the stopped ones."""
        self.server_may_have_changed = asyncio.Event()
        """Is set when a node sees a sign that an empty server has replaced the one it knew."""
        self.behaviour = Rules() if behaviour is None else behaviour
        self._meter = Meter(access.endpoint.authority)
        self._access = access
        self._own_names = own_names
        self._before_start = before_start
        self._register_timeout = register_timeout
        self.clock = clock
        self.release = release
        self._rng = random.Random(seed)
        self._port = FleetPort(access, self.kubelets)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._port.aclose()
        await asyncio.gather(*(kubelet.aclose() for kubelet in self.kubelets.values()))

    def metrics(self) -> Iterator[Family]:
        yield from self._meter.families()
        yield from readings.families(self.kubelets.values())

    async def start(
        self, identities: Iterable[Identity], release: Release | None = None, *, settle: bool = False
    ) -> None:
        """Add nodes, and return once all are registered. The first failure ends the other attempts.

        With `settle`, it also waits until each node has made the requests that follow its registration.
        """
        added = {identity.name: (identity, release or self.release) for identity in identities}
        self.nodes |= added
        try:
            await a_few_at_a_time(added, lambda name: self.resume(name, settle=settle))
        except BaseException:
            for name in added.keys() - self.kubelets.keys():
                del self.nodes[name]
            raise

    async def stop(self, name: str) -> None:
        """Stop a node as if it had lost power. Its Node and its pods stay in the API."""
        self._check_known(name)
        if kubelet := self.kubelets.pop(name, None):
            await kubelet.aclose()

    async def resume(self, name: str, *, settle: bool = False) -> None:
        """Start a node of the fleet, unless it is running."""
        self._check_known(name)
        if name in self.kubelets:
            return
        identity, release = self.nodes[name]
        kubelet = self.kubelets[name] = self._new_kubelet(self._port.offer_to(identity), release)
        if len(self.kubelets) % _LOGGED_EVERY == 0:
            log.info("%d nodes are starting or running", len(self.kubelets))
        try:
            async with asyncio.timeout(self._register_timeout):
                await kubelet.start()
        except BaseException as error:
            await self.stop(name)
            if isinstance(error, TimeoutError):
                raise CannotRun(f"cannot register the node {name}: no answer came; is a fault on?") from None
            raise
        if settle:
            await _settle(kubelet, release)

    def _new_kubelet(self, identity: Identity, release: Release) -> Kubelet:
        kubelet = Kubelet(
            as_node(self._access, identity) if self._own_names else self._access,
            self.clock,
            release,
            identity,
            self._rng,
            self._meter,
            self.server_may_have_changed.set,
            behaviour=self.behaviour,
        )
        if self._before_start is not None:
            self._before_start(kubelet)
        return kubelet

    def _check_known(self, name: str) -> None:
        if name not in self.nodes:
            names = ", ".join(list(self.nodes)[:_NAMES_SHOWN]) or "none"
            raise BadInput(f'this cluster has no node "{name}"; it has: {names}')


async def _settle(kubelet: Kubelet, release: Release) -> None:
    """Wait until only the kubelet's standing watches are open, on two turns of the loop in a row.

    Its first requests would otherwise use up the faults that a test adds next. A fault or a low stream
    limit can keep the kubelet from ever getting there, so the wait is bounded.
    """
    loop = asyncio.get_running_loop()
    pool = kubelet.pool
    standing = len(release.standing_watches) + 2
    deadline = loop.time() + _LONGEST_SETTLING
    quiet_turns = 0
    while quiet_turns < 2 and not pool.full and loop.time() < deadline:
        await asyncio.sleep(0 if quiet_turns else _SETTLING_POLL)
        streams = [stream for connection in pool.connections for stream in connection.streams.values()]
        watching = all(stream.status and "watch=true" in stream.request.target for stream in streams)
        quiet_turns = quiet_turns + 1 if watching and len(streams) >= standing and not pool.waiting else 0
