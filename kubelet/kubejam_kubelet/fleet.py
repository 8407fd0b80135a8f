"""Many nodes in one process, each with its own connections."""

import asyncio
import logging
import random
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Self

from kubejam_base.clock import Clock
from kubejam_base.metrics import Family
from kubejam_base.tasks import together
from kubejam_kubelet import readings
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.meter import Meter
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.access import Access

log = logging.getLogger(__name__)

_LOGGED_EVERY = 250
_STARTING_AT_ONCE = 16


class Fleet:
    """Use it with `async with`. Nodes that were started stop when that ends."""

    def __init__(self, access: Access, clock: Clock, release: Release, seed: int | None = None) -> None:
        self.kubelets: dict[str, Kubelet] = {}
        self.doubt = asyncio.Event()
        """Set when a node sees a sign that the server may have been replaced by an empty one."""
        self._meter = Meter(access.endpoint.authority)
        self._access = access
        self._clock = clock
        self._release = release
        self._rng = random.Random(seed)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(kubelet.aclose() for kubelet in self.kubelets.values()))

    def metrics(self) -> Iterator[Family]:
        yield from self._meter.families()
        yield from readings.families(self.kubelets.values())

    async def start(self, identities: Iterable[Identity]) -> None:
        """Returns once every node is registered. The first failure ends the others' attempts."""
        pending, started = iter(identities), count(1)

        async def start_some() -> None:
            for identity in pending:
                kubelet = self.kubelets[identity.name] = Kubelet(
                    self._access, self._clock, self._release, identity, self._rng, self._meter, self.doubt.set
                )
                await kubelet.start()
                if next(started) % _LOGGED_EVERY == 0:
                    log.info("%d nodes are starting or running", len(self.kubelets))

        await together(start_some() for _ in range(_STARTING_AT_ONCE))
