"""The front of a server: its port, the handler chain, the journal, fault rules and the control routes."""

import ssl
from collections.abc import Sequence

from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.backend import Backend
from kubejam_apiserver.front.chain import Filter, HandlerChain
from kubejam_apiserver.front.control import ControlRoutes
from kubejam_apiserver.front.faults.context import FaultContext
from kubejam_apiserver.front.faults.engine import Faults
from kubejam_apiserver.front.journal.journal import Journal
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener


class Front:
    """The journal and the fault rules outlive a backend, so they last through a restart."""

    def __init__(self, token: AdminToken, observers: Sequence[Filter] = ()) -> None:
        """`observers` see every request but the control requests, before any fault does."""
        self.journal = Journal()
        self._context = FaultContext(self.journal, token)
        self.faults = Faults(self._context)
        self._observers = (self.journal.observe, *observers)
        self._filters: list[Filter] = [self.faults.filter]

    def add_filter(self, added: Filter) -> None:
        """Pass each later request through a filter, after the faults. The port must be bound."""
        self._filters.append(added)
        self._chain.set_filters(self._filters)

    def bind(self, backend: Backend, tls: ssl.SSLContext, host: str, port: int, limits: Limits) -> Listener:
        """Bind a port whose requests go to the backend. The caller starts and closes the listener."""
        control = ControlRoutes(self.journal, self.faults, backend.emulation)
        self._chain = HandlerChain(backend, self._observers, self._filters, control)
        listener = Listener(self._chain, tls, host, port, limits)
        listener.on_accept = self.faults.on_accept
        self.journal.links = listener.links
        self._context.backend = backend
        return listener
