"""/kubejam/v1/: what only kubejam has. No fault or observer touches these requests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs

from kubejam_apiserver import status
from kubejam_apiserver.filters.chain import Handler
from kubejam_apiserver.filters.request import Request
from kubejam_apiserver.journal.connections import describe
from kubejam_wire.errors import BadInput

if TYPE_CHECKING:
    from kubejam_apiserver.server import ApiServer

_PREFIX = "/kubejam/v1/"
_FORMAT = 1


class Control:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._routes: dict[str, dict[str, Handler]] = {
            "clock": {"get": self._clock},
            "connections": {"get": self._connections},
            "faults": {"get": self._list_faults},
            "journal": {"get": self._journal, "delete": self._clear_journal},
        }

    async def __call__(self, request: Request) -> None:
        verbs = self._routes.get(request.path.removeprefix(_PREFIX))
        if verbs is None:
            known = ", ".join(_PREFIX + name for name in self._routes)
            raise status.StatusError(404, "NotFound", f"there is no such control route; choose from: {known}")
        if request.verb not in verbs:
            raise status.method_not_allowed()
        try:
            await verbs[request.verb](request)
        except BadInput as error:
            raise status.bad_request(str(error)) from None

    async def _clock(self, request: Request) -> None:
        request.reply_json({"speed": self._server.clock.speed})

    async def _connections(self, request: Request) -> None:
        streams = "streams" not in request.query or request.flag("streams")
        _reply_items(request, describe(self._server.listener.links, streams=streams))

    async def _list_faults(self, request: Request) -> None:
        _reply_items(request, [])

    async def _journal(self, request: Request) -> None:
        filters: dict[str, Any] = {}
        for key, values in parse_qs(request.exchange.target.partition("?")[2], True).items():
            if key.startswith("query."):
                filters.setdefault("query", {})[key.removeprefix("query.")] = values
            elif key not in ("timeout", "query"):  # Clients add `timeout` to any request.
                filters[key] = values if len(values) > 1 else values[0]
        journal = self._server.journal
        _reply_items(request, journal.entries(**filters), dropped=journal.dropped)

    async def _clear_journal(self, request: Request) -> None:
        self._server.journal.clear()
        request.reply_json(status.success())


def _reply_items(request: Request, items: list[Any], **more: Any) -> None:
    request.reply_json({"format": _FORMAT, "items": items, **more})
