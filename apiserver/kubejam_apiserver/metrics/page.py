"""Counts requests as they pass, and reads everything else from the server when it is scraped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kubejam_apiserver import status
from kubejam_apiserver.filters.chain import Handler
from kubejam_apiserver.filters.request import Request

if TYPE_CHECKING:
    from kubejam_apiserver.server import ApiServer


class Metrics:
    def __init__(self, server: ApiServer) -> None:
        self._server = server

    async def observe(self, proceed: Handler, request: Request) -> None:
        await proceed(request)

    async def serve(self, request: Request) -> None:
        raise status.no_such_route()
