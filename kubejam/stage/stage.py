"""A control plane, a fleet and a user's client in this process, joined by real connections."""

from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace

from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_base.lag import LagMonitor
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.front import Front
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.releases import DEFAULT_RELEASE, RELEASES, Release
from kubejam_wire.kube.client import Client, connect


@dataclass(frozen=True, slots=True)
class Stage:
    server: ControlPlane
    fleet: Fleet
    user: Client
    """An administrator's client. It has its own connection, so a kubelet's trouble does not affect it."""

    @property
    def kubelet(self) -> Kubelet:
        """The kubelet of a stage that has one node."""
        (only,) = self.fleet.kubelets.values()
        return only


async def open_stage(
    stack: AsyncExitStack,
    settings: ServerSettings,
    clock: Clock,
    *,
    nodes: int = 0,
    release: Release = RELEASES[DEFAULT_RELEASE],
    seed: int | None = None,
) -> Stage:
    """Start everything, and return once the nodes are registered. It all stops with the stack."""
    server = await stack.enter_async_context(ControlPlane(settings, clock))
    fleet = await stack.enter_async_context(Fleet(server.access(), clock, release, seed))
    await fleet.start(native_nodes(nodes))
    return Stage(server, fleet, await stack.enter_async_context(connect(server.access())))


async def open_etcd(stack: AsyncExitStack, settings: ServerSettings) -> tuple[Front, ServerSettings]:
    """Start an etcd on a port of its own. Return it, and settings that make a server use it."""
    store = await stack.enter_async_context(aclosing(EmbeddedEtcd()))
    etcd = await stack.enter_async_context(Front(store))
    return etcd, replace(settings, etcd=replace(settings.etcd, servers=(etcd.url,), loopback=False))


def monitor_lag(stack: AsyncExitStack) -> LagMonitor:
    """Measure the event loop's lag from now until the stack ends."""
    lag = LagMonitor()
    stack.callback(lag.stop)
    return lag
