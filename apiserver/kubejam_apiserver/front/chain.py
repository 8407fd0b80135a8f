"""The path of a request through the front: authenticate → observers → filters → backend.

Observers see every request, even one that is refused for its credentials, and its response has
begun when `proceed` returns. Filters see only authenticated requests. Every failure is answered
with a Status. A control request goes from authentication straight to the control routes.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from kubejam_apiserver import status
from kubejam_apiserver.front.backend import Backend
from kubejam_apiserver.front.request import Request
from kubejam_wire.server.exchange import Exchange

log = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[None]]
Filter = Callable[[Handler, Request], Awaitable[None]]
"""A filter gets the rest of the chain, which it calls `proceed`, and the request."""


class HandlerChain:
    def __init__(
        self, backend: Backend, observers: Sequence[Filter], filters: Sequence[Filter], control: Handler
    ) -> None:
        self._backend = backend
        self._observers = observers
        self._control = partial(_serve, control)
        self.set_filters(filters)

    def set_filters(self, filters: Sequence[Filter]) -> None:
        self._observed = chained(self._observers, partial(_serve, chained(filters, self._backend.serve)))

    async def __call__(self, exchange: Exchange) -> None:
        request = Request(exchange)
        try:
            request.user = await self._backend.authenticate(request)
        except Exception as error:
            request.refusal = _as_status(request, error)
        await (self._control if request.is_control else self._observed)(request)


async def _serve(route: Handler, request: Request) -> None:
    try:
        if request.refusal is not None:
            raise request.refusal
        await route(request)
    except Exception as error:
        if request.exchange.started:
            raise
        request.reply_error(_as_status(request, error))


def chained(filters: Sequence[Filter], handler: Handler) -> Handler:
    """Return a handler that passes a request through the filters in order, and then to `handler`."""
    for each in reversed(filters):
        handler = partial(each, handler)
    return handler


def _as_status(request: Request, error: Exception) -> status.StatusError:
    if isinstance(error, status.StatusError):
        return error
    log.error("%s %s failed", request.exchange.method, request.path, exc_info=error)
    return status.StatusError(500, "InternalError", f"Internal error occurred: {error!r}")
