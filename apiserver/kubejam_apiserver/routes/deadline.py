"""How long a handler may take, and kube-apiserver's two forms of 504.

When the deadline passes, the real server answers with JSON that is labelled as text. Its handlers
of writes give up sooner, and answer with an ordinary Status. A watch has only its own
`timeoutSeconds`, and logs, exec and the like have no deadline.
"""

import asyncio

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request

_WRITE_TIMEOUT = 34.0
_WRITES = ("create", "update", "patch", "delete", "deletecollection")
_TIMED_OUT = msgspec.json.encode(
    {
        "metadata": {},
        "status": "Failure",
        "message": "Timeout: request did not complete within the allotted timeout",
        "reason": "Timeout",
        "details": {},
        "code": 504,
    }
)


async def within_deadline(longest: float, proceed: Handler, request: Request) -> None:
    if request.long_running and request.verb != "watch":
        await proceed(request)
        return
    seconds = request.timeout(longest)
    capped = seconds > _WRITE_TIMEOUT and request.verb in _WRITES
    try:
        async with asyncio.timeout(_WRITE_TIMEOUT if capped else seconds):
            await proceed(request)
    except TimeoutError:
        if capped:
            raise status.timed_out("context deadline exceeded") from None
        if request.exchange.started:
            request.exchange.end()
        else:
            request.reply_text(_TIMED_OUT.decode() + "\n", 504)
