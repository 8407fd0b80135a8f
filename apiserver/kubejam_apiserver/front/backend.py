"""All that the front knows about whatever serves the Kubernetes API behind it."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

import msgspec

from kubejam_apiserver.codecs.encodings import Encoding
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.users import User
from kubejam_wire.server.exchange import Exchange

Undo = Callable[[], None]


class CapacityLimit(NamedTuple):
    cores: float
    cost: float
    seats: int | None
    queue: int


class OpenWatch(Protocol):
    """What a fault can do to a watch that an emulated backend serves."""

    def force_bookmark(self) -> None:
        """Send a bookmark, whether the client has asked for bookmarks or not."""

    def pause(self) -> None:
        """Take no more events from storage."""

    def resume(self) -> None:
        """Replay from history what was missed while paused, and go on."""

    def neighbours(self) -> list[Exchange]:
        """Return the other watches on the same resource."""


class Emulation(Protocol):
    """What only an emulated cluster can offer: its clock, its store, its watches and its apiservers.

    `backend` is the number of one apiserver, or None for all of them.
    """

    @property
    def speed(self) -> float: ...

    @property
    def catalog(self) -> Catalog: ...

    async def revision(self) -> int: ...

    async def compact(self, revision: int | None = None) -> None:
        """Expire what is before a revision, or else every resourceVersion handed out so far."""

    def rbac_report(self, service_account: str) -> msgspec.Struct:
        """Compare what a ServiceAccount has asked for with what it holds, or raise BadInput."""

    def find_watch(self, exchange: Exchange) -> OpenWatch | None: ...

    def check_backend(self, backend: int | None) -> None:
        """Raise BadInput if there is no such apiserver."""

    def lag(self, backend: int | None, since: int, delay: float | None) -> Undo:
        """Hold the changes after a revision back from the watch cache, for a time or for good."""

    def drain(self, backend: int | None) -> Undo:
        """Give the apiserver no new connections."""

    def shut_down(self, backend: int | None) -> Undo:
        """Stop the apiserver. It starts again, with empty caches, when this is undone."""

    def limit(self, backend: int | None, limit: CapacityLimit) -> Undo: ...

    def check_rewind(self, revision: int) -> None:
        """Raise BadInput if the store cannot go back to the revision."""

    async def rewind(self, revision: int, bump: int) -> None: ...


class Backend(Protocol):
    @property
    def emulation(self) -> Emulation | None:
        """None if the backend is a real cluster."""

    def authenticate(self, request: Request) -> Awaitable[User]:
        """Return the user whose credentials the request shows, or raise StatusError."""

    def serve(self, request: Request) -> Awaitable[None]:
        """Begin the response, or raise StatusError. A watch goes on after this has returned."""

    def watch_encoding(self, exchange: Exchange) -> Encoding:
        """Return the encoding of an open watch, for a fault that adds an event to it."""
