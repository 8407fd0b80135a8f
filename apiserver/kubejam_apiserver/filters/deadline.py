"""How long a handler may take. A watch lives on after its handler, under `timeoutSeconds`."""

import asyncio

from kubejam_apiserver import status
from kubejam_apiserver.filters.chain import Handler
from kubejam_apiserver.filters.request import Request
from kubejam_wire.durations import parse_duration

_REQUEST_TIMEOUT = 60.0


async def within_deadline(proceed: Handler, request: Request) -> None:
    try:
        asked = parse_duration(request.query.get("timeout") or "0")
    except ValueError as error:
        raise status.bad_request(f"invalid timeout specified in the request URL - {error}") from None
    try:
        async with asyncio.timeout(min(asked or _REQUEST_TIMEOUT, _REQUEST_TIMEOUT)):
            await proceed(request)
    except TimeoutError:
        message = "Timeout: request did not complete within the allotted timeout"
        raise status.StatusError(504, "Timeout", message, {}) from None
