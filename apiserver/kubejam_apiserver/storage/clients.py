"""Which etcd client each storage gets. In process there is only one."""

from typing import Protocol

from kubejam_apiserver.storage.settings import EtcdSettings
from kubejam_etcdshim import api as etcd
from kubejam_etcdshim.embedded import EmbeddedEtcd


class Clients(Protocol):
    @property
    def own(self) -> etcd.Client:
        """The client that the server uses for health checks, compaction and the format marker."""

    @property
    def clients(self) -> int: ...
    @property
    def connections(self) -> int: ...
    @property
    def streams(self) -> int: ...

    async def start(self) -> None: ...

    def take(self, *, custom: bool) -> etcd.Client:
        """Return a client for one version of one resource."""

    def give_back(self, client: etcd.Client) -> None: ...

    async def aclose(self) -> None: ...


class InProcess:
    clients = connections = streams = 0

    def __init__(self, store: EmbeddedEtcd) -> None:
        self.own = store

    async def start(self) -> None:
        pass

    def take(self, *, custom: bool) -> etcd.Client:
        return self.own

    def give_back(self, client: etcd.Client) -> None:
        pass

    async def aclose(self) -> None:
        pass


def make_clients(settings: EtcdSettings, store: EmbeddedEtcd) -> Clients:
    if not settings.servers and not settings.loopback:
        return InProcess(store)
    from kubejam_apiserver.storage.remote import OverGrpc

    return OverGrpc(settings, store)
