"""The loopback port of a fleet. Until someone connects, it is a bound socket and nothing more."""

import asyncio
import socket
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from kubejam_base.tasks import Tasks
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.node.identity import Identity
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.kubelet_api import LOOPBACK

if TYPE_CHECKING:
    from kubejam_wire.server.listener import Listener


class FleetPort:
    def __init__(self, access: Access, kubelets: Mapping[str, Kubelet]) -> None:
        """`kubelets` is read on each request, so it may change."""
        self._access = access
        self._kubelets = kubelets
        self._socket: socket.socket | None = None
        self._listener: Listener | None = None
        self._tasks = Tasks()

    def offer_to(self, identity: Identity) -> Identity:
        """Return the identity with this port. A tainted node is on a real cluster, and gets none."""
        if identity.taint is not None:
            return identity
        if self._socket is None:
            self._socket = socket.create_server((LOOPBACK, 0))
            asyncio.get_running_loop().add_reader(self._socket.fileno(), self._start_serving, self._socket)
        return replace(identity, port=self._socket.getsockname()[1])

    async def aclose(self) -> None:
        if self._listener is None and self._socket is not None:
            asyncio.get_running_loop().remove_reader(self._socket.fileno())
            self._socket.close()
        await self._tasks.aclose()
        if self._listener is not None:
            await self._listener.aclose()
        self._socket = self._listener = None

    def _start_serving(self, bound: socket.socket) -> None:
        asyncio.get_running_loop().remove_reader(bound.fileno())
        from kubejam_kubelet.serving.server import make_listener

        self._listener = make_listener(bound, self._access, self._kubelets)
        self._tasks.spawn(self._listener.start())
