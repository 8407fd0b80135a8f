"""Many nodes in one process, each with its own connections."""

import asyncio
import ipaddress
import random
from collections.abc import Iterable, Iterator
from typing import Self

from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_wire.clock import Clock
from kubejam_wire.kube.access import Access

# Set aside for benchmarks (RFC 2544), so no address of ours leads to a real machine.
_NODE_NETWORK = ipaddress.ip_network("198.19.192.0/18")
_POD_NETWORK = ipaddress.ip_network("198.18.0.0/16")
_STARTING_AT_ONCE = 16


def node_addresses() -> Iterator[str]:
    return _endlessly(_NODE_NETWORK)


def _endlessly(network: ipaddress.IPv4Network | ipaddress.IPv6Network) -> Iterator[str]:
    while True:
        yield from map(str, network.hosts())


class Fleet:
    """Use it with `async with`. Nodes that were started stop when that ends."""

    def __init__(
        self, access: Access, clock: Clock, release: Release, seed: int | None = None
    ) -> None:
        self.kubelets: dict[str, Kubelet] = {}
        self._access = access
        self._clock = clock
        self._release = release
        self._rng = random.Random(seed)
        self._pod_addresses = _endlessly(_POD_NETWORK)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(kubelet.aclose() for kubelet in self.kubelets.values()))

    async def start(self, identities: Iterable[Identity]) -> None:
        """Returns once every node is registered. The first failure ends the others' attempts."""
        pending = iter(identities)

        async def start_some() -> None:
            for identity in pending:
                kubelet = self.kubelets[identity.name] = Kubelet(
                    self._access,
                    self._clock,
                    self._release,
                    identity,
                    self._pod_addresses,
                    self._rng,
                )
                await kubelet.start()

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_STARTING_AT_ONCE):
                    group.create_task(start_some())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
