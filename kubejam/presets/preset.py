"""What a preset changes. `Cluster` and `kubejam serve` both start from one."""

from collections.abc import Container
from dataclasses import replace

from kubejam_apiserver.auth.modes import NODE, RBAC
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.users import MASTERS
from kubejam_base.checking.errors import unknown
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.node.identity import Identity


class Preset:
    """The base class is a cluster with no preset."""

    authorization_mode = "AlwaysAllow"
    """The mode for a user who does not choose one."""

    def settings(self, given: ServerSettings) -> ServerSettings:
        return given

    def nodes(self, number: int, taken: Container[str] = ()) -> list[Identity]:
        return native_nodes(number, embedded=True, taken=taken)

    def client_certificate(self, server: ControlPlane) -> str | None:
        """Return the administrator's certificate and key, if the kubeconfig has these instead of a token."""
        return None

    async def furnish(self, server: ControlPlane, number_of_nodes: int) -> None:
        """Create the preset's objects, once the nodes have started."""


class _Kind(Preset):
    authorization_mode = f"{NODE},{RBAC}"

    def settings(self, given: ServerSettings) -> ServerSettings:
        return replace(given, full_scheduling=True)

    def nodes(self, number: int, taken: Container[str] = ()) -> list[Identity]:
        from kubejam.presets import kind

        return kind.nodes(number, taken)

    def client_certificate(self, server: ControlPlane) -> str:
        return server.authority.client_identity("kubernetes-admin", (MASTERS,))

    async def furnish(self, server: ControlPlane, number_of_nodes: int) -> None:
        from kubejam.presets import kind

        await kind.furnish(server, number_of_nodes)


PRESETS = {"kind": _Kind()}


def find_preset(name: str | None) -> Preset:
    if name is not None and name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return Preset() if name is None else PRESETS[name]
