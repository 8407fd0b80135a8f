"""Gives each connection to one of the apiservers, as a TCP balancer does.

Every request of a connection goes to the same apiserver. No bytes are copied, because all the
apiservers are in this process, behind one front.
"""

from collections.abc import Awaitable, Sequence
from weakref import WeakKeyDictionary

from kubejam_apiserver.codecs import encodings
from kubejam_apiserver.codecs.encodings import Encoding
from kubejam_apiserver.front.backend import Emulation
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.instance import Instance
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.users import User
from kubejam_wire.server.exchange import Exchange
from kubejam_wire.server.link import Link


class Balancer:
    """The front's `Backend`."""

    def __init__(self, instances: Sequence[Instance], own: Instance, emulation: Emulation) -> None:
        """`own` checks the credentials of control requests, which must work while every apiserver is down."""
        self.emulation = emulation
        self._instances = instances
        self._own = own
        self._next = 0
        self._chosen: WeakKeyDictionary[Link, Instance] = WeakKeyDictionary()

    def authenticate(self, request: Request) -> Awaitable[User]:
        if request.is_control:
            return self._own.backend.authenticate(request)
        link = request.exchange.link
        instance = self._chosen.get(link) or self._choose(link)
        request.backend = instance.number
        return instance.backend.authenticate(request)

    def serve(self, request: Request) -> Awaitable[None]:
        return self._instances[request.backend].backend.serve(request)

    def watch_encoding(self, exchange: Exchange) -> Encoding:
        watch = self._chosen[exchange.link].backend.watches.find(exchange)
        return encodings.JSON if watch is None else watch.encoding

    def _choose(self, link: Link) -> Instance:
        """Take the apiservers in turn, and skip those that are down or drained."""
        in_turn = [*self._instances[self._next :], *self._instances[: self._next]]
        instance = next((each for each in in_turn if each.takes_connections), None)
        if instance is None:
            link.reset()
            raise StatusError(503, "ServiceUnavailable", "no apiserver takes connections")
        self._next = instance.number + 1
        self._chosen[link] = instance
        instance.links.add(link)
        return instance
