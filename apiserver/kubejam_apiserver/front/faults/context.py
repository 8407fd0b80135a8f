"""The parts of a server that faults act on."""

from dataclasses import dataclass, field

from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.backend import Backend, Emulation, OpenWatch
from kubejam_apiserver.front.journal.journal import Journal
from kubejam_base.errors import BadInput
from kubejam_wire.server.exchange import Exchange


@dataclass(slots=True)
class FaultContext:
    journal: Journal
    """It knows the open connections, and the requests that are open on each."""
    token: AdminToken
    backend: Backend = field(init=False)

    @property
    def emulation(self) -> Emulation | None:
        return self.backend.emulation

    def require_emulation(self) -> Emulation:
        if self.emulation is None:
            raise BadInput("this fault needs access to the store, and the cluster is not emulated")
        return self.emulation

    def find_watch(self, exchange: Exchange) -> OpenWatch | None:
        return None if self.emulation is None else self.emulation.find_watch(exchange)
