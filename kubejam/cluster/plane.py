"""The parts of a running cluster. They may be used only on the cluster's own thread."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kubejam.cluster.folder import KUBECONFIG, private_folder
from kubejam.cluster.objects import Objects
from kubejam.files import write_atomically
from kubejam.kubeconfig import render_kubeconfig
from kubejam.presets.preset import Preset
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.front.journal.entry import Entry
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_etcdshim.embedded import Snapshot
from kubejam_kubelet.behaviour.rules import Rules
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.names import check_resource_filter

_LINGER = 0.005
_REGISTER_TIMEOUT = 10.0


@dataclass(frozen=True, slots=True)
class Plane:
    server: ControlPlane
    fleet: Fleet
    objects: Objects
    kubeconfig: Path
    token_file: Path
    preset: Preset

    async def add_nodes(
        self, number: int, release: Release | None = None, labels: Mapping[str, str] | None = None
    ) -> list[str]:
        """Start nodes under the first free names, which also avoid the Nodes that others have made."""
        taken = await self.objects.names("nodes") | self.fleet.nodes.keys()
        identities = [
            replace(identity, node_labels={**identity.node_labels, **(labels or {})})
            for identity in self.preset.nodes(number, taken)
        ]
        await self.fleet.start(identities, release, settle=True)
        return [identity.name for identity in identities]

    def journal(self, filters: Mapping[str, Any]) -> list[Entry]:
        check_resource_filter(self.objects.served(), filters)
        return self.server.journal.entries(**filters)

    def write_credentials(self, token: str) -> None:
        kubeconfig = render_kubeconfig(
            self.server.url,
            self.server.authority.pem,
            token,
            certificate=self.preset.client_certificate(self.server),
        )
        write_atomically(self.token_file, token.encode(), 0o600)
        write_atomically(self.kubeconfig, kubeconfig, 0o600)

    async def restart(self, downtime: float, backend: int | None) -> None:
        async with self.objects.lock:
            if backend is None:
                await self.server.restart(downtime)
            else:
                await self.server.cluster.restart(backend, downtime)

    async def restore(self, snapshot: Snapshot, bump: int) -> None:
        async with self.objects.lock:
            await self.server.cluster.restore(snapshot, bump, close_connections=True)


@asynccontextmanager
async def run_plane(
    settings: ServerSettings, speed: float, release: Release, nodes: int, rules: Rules, preset: Preset
) -> AsyncIterator[Plane]:
    with private_folder() as folder:
        async with ControlPlane(preset.settings(settings), Clock(speed)) as server:
            fleet = Fleet(
                server.access(),
                server.clock,
                release,
                seed=0,
                behaviour=rules,
                register_timeout=_REGISTER_TIMEOUT,
            )
            try:
                async with fleet:
                    plane = Plane(
                        server, fleet, Objects(server), folder / KUBECONFIG, folder / "token", preset
                    )
                    plane.write_credentials(server.token)
                    server.token_listeners.append(plane.write_credentials)
                    await plane.add_nodes(nodes)
                    await preset.furnish(server, nodes)
                    await server.controllers.settled()
                    yield plane
            finally:
                asyncio.get_running_loop().call_later(_LINGER, _hang_up, server)


def _hang_up(server: ControlPlane) -> None:
    """Cut all connections. A blocking client's idle one never answers a TLS close, so a stop would wait."""
    for link in list(server.listener.links):
        link.abort()
