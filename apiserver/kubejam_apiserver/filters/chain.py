"""The path of a request: authenticate → deadline → route. Every failure leaves as a Status."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from kubejam_apiserver import status
from kubejam_apiserver.filters.authentication import Authenticator
from kubejam_apiserver.filters.request import Request
from kubejam_wire.durations import parse_duration
from kubejam_wire.server.exchange import Exchange

log = logging.getLogger(__name__)

_REQUEST_TIMEOUT = 60.0


class FilterChain:
    def __init__(self, authenticator: Authenticator, route: Callable[[Request], Awaitable[None]]) -> None:
        self._authenticator = authenticator
        self._route = route

    async def __call__(self, exchange: Exchange) -> None:
        request = Request(exchange)
        try:
            request.user = await self._authenticator.authenticate(request)
            async with asyncio.timeout(_deadline(request)):
                await self._route(request)
        except Exception as error:
            if exchange.started:
                raise
            request.reply_error(_as_status(request, error))


def _deadline(request: Request) -> float:
    """Seconds for the handler. A watch lives on after its handler, under `timeoutSeconds`."""
    try:
        asked = parse_duration(request.query.get("timeout") or "0")
    except ValueError as error:
        raise status.bad_request(f"invalid timeout specified in the request URL - {error}") from None
    return min(asked or _REQUEST_TIMEOUT, _REQUEST_TIMEOUT)


def _as_status(request: Request, error: Exception) -> status.StatusError:
    if isinstance(error, status.StatusError):
        return error
    if isinstance(error, TimeoutError):
        message = "Timeout: request did not complete within the allotted timeout"
        return status.StatusError(504, "Timeout", message, {})
    log.error("%s %s failed", request.exchange.method, request.path, exc_info=error)
    return status.StatusError(500, "InternalError", f"Internal error occurred: {error!r}")
