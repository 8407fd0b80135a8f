"""One request of a command to the control routes of a running kubejam."""

from typing import Any

from kubejam.process import run_until_signalled
from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, connect
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.runs import describe_server

_TIMEOUT = 10.0


def call_control_route(access: Access, method: str, path: str, *, lacks: str, **parts: Any) -> Object:
    """Send `params` or a `body`. `lacks` completes the message for a server that is not kubejam."""

    async def call() -> Object:
        async with connect(access, timeout=_TIMEOUT) as client:
            if not (await describe_server(client)).is_kubejam:
                raise CannotRun(f"{access.server} is not kubejam, so it {lacks}")
            try:
                return await client.request(method, path, **parts)
            except REQUEST_ERRORS as error:
                ours = isinstance(error, ApiError) and error.code in (400, 404, 413)
                raise (BadInput if ours else CannotRun)(str(error)) from None

    return run_until_signalled(call)
