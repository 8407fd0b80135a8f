"""The path of a request: authenticate → observers → filters → route.

Observers see every request, also one that is refused for its credentials, and find its response
begun when `proceed` returns. Filters see only authenticated ones. Every failure leaves as a Status.
A control request goes from authentication straight to its route.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from kubejam_apiserver import status
from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.front.request import Request
from kubejam_wire.server.exchange import Exchange

log = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[None]]
Filter = Callable[[Handler, Request], Awaitable[None]]
"""It is given `proceed`, the rest of the chain, and the request."""


class FilterChain:
    def __init__(
        self,
        authenticator: Authenticator,
        observers: Sequence[Filter],
        filters: Sequence[Filter],
        route: Handler,
        control: Handler,
    ) -> None:
        self._authenticator = authenticator
        self._observed = _chained(observers, partial(_serve, _chained(filters, route)))
        self._control = partial(_serve, control)

    async def __call__(self, exchange: Exchange) -> None:
        request = Request(exchange)
        try:
            request.user = await self._authenticator.authenticate(request)
        except Exception as error:
            request.refusal = _as_status(request, error)
        await (self._control if request.path.startswith("/kubejam/") else self._observed)(request)


async def _serve(route: Handler, request: Request) -> None:
    try:
        if request.refusal is not None:
            raise request.refusal
        await route(request)
    except Exception as error:
        if request.exchange.started:
            raise
        request.reply_error(_as_status(request, error))


def _chained(filters: Sequence[Filter], handler: Handler) -> Handler:
    for each in reversed(filters):
        handler = partial(each, handler)
    return handler


def _as_status(request: Request, error: Exception) -> status.StatusError:
    if isinstance(error, status.StatusError):
        return error
    log.error("%s %s failed", request.exchange.method, request.path, exc_info=error)
    return status.StatusError(500, "InternalError", f"Internal error occurred: {error!r}")
