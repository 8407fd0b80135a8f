"""The parts of a running cluster. They live on its loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from kubejam.cluster.folder import KUBECONFIG, private_folder
from kubejam.cluster.nodes import Nodes
from kubejam.cluster.objects import Objects
from kubejam.files import write_atomically
from kubejam.kubeconfig import render_kubeconfig
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_kubelet.releases import Release

_LINGER = 0.005


@dataclass(frozen=True, slots=True)
class Plane:
    server: ControlPlane
    nodes: Nodes
    objects: Objects
    kubeconfig: Path
    token_file: Path

    def write_credentials(self, token: str) -> None:
        kubeconfig = render_kubeconfig(self.server.url, self.server.authority.pem, token)
        write_atomically(self.token_file, token.encode(), 0o600)
        write_atomically(self.kubeconfig, kubeconfig, 0o600)

    async def restart(self, downtime: float) -> None:
        async with self.objects.turn:
            await self.server.restart(downtime)


@asynccontextmanager
async def run_plane(
    settings: ServerSettings, speed: float, release: Release, nodes: int
) -> AsyncIterator[Plane]:
    with private_folder() as folder:
        async with ControlPlane(settings, Clock(speed)) as server:
            fleet = Nodes(server, release)
            try:
                plane = Plane(server, fleet, Objects(server), folder / KUBECONFIG, folder / "token")
                plane.write_credentials(server.token)
                server.token_listeners.append(plane.write_credentials)
                await fleet.add(nodes)
                await server.controllers.settled()
                yield plane
            finally:
                await fleet.aclose()
                asyncio.get_running_loop().call_later(_LINGER, _hang_up, server)


def _hang_up(server: ControlPlane) -> None:
    """A blocking client's idle connection never answers the goodbye, and every test would wait."""
    for link in list(server.listener.links):
        link.abort()
