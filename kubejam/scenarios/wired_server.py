"""An apiserver whose etcd is across real connections, both in this process."""

from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import NamedTuple

from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.front import Front
from kubejam_wire.kube.client import Client, connect


class Wired(NamedTuple):
    etcd: Front
    server: ControlPlane
    user: Client


async def start_wired(stack: AsyncExitStack, settings: ServerSettings, clock: Clock) -> Wired:
    store = await stack.enter_async_context(aclosing(EmbeddedEtcd()))
    front = await stack.enter_async_context(Front(store))
    settings = replace(settings, etcd=replace(settings.etcd, servers=(front.url,), loopback=False))
    server = await stack.enter_async_context(ControlPlane(settings, clock))
    return Wired(front, server, await stack.enter_async_context(connect(server.access())))
