"""A running proxy: its port, its certificate and token, and its connections to the upstream server."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Self

from kubejam.proxy.backend import ProxyBackend
from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.front import Front
from kubejam_base.errors import CannotRun
from kubejam_wire.client.errors import TransportError
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.access import Access
from kubejam_wire.pki import Authority
from kubejam_wire.server.link import Limits

_LOOPBACK = "127.0.0.1"
_FIRST_REQUEST_TIMEOUT = 15.0
_LARGEST_BODY = 64 << 20  # The upstream server applies its own, lower limit.


class Proxy:
    """Use it with `async with`. It serves once that has been entered."""

    def __init__(self, load_access: Callable[[], Access], port: int = 0) -> None:
        self.authority = Authority()
        self.token = AdminToken(secrets.token_urlsafe(32))
        self.front = Front(self.token)
        self.backend = ProxyBackend(load_access, self.token)
        self._port = port

    async def __aenter__(self) -> Self:
        try:
            self.max_streams = await self._upstream_stream_limit()
            limits = Limits(max_streams=self.max_streams, max_body=_LARGEST_BODY)
            tls = self.authority.server_context((_LOOPBACK, "localhost"), "")
            self.listener = self.front.bind(self.backend, tls, _LOOPBACK, self._port, limits)
        except BaseException:
            await self.backend.pool.aclose()
            raise
        await self.listener.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.listener.aclose()
        self.front.faults.clear()
        await self.backend.pool.aclose()

    @property
    def url(self) -> str:
        return f"https://{_LOOPBACK}:{self.listener.port}"

    async def _upstream_stream_limit(self) -> int:
        """Check the address and the credentials. Clients get the same stream limit as they would directly."""
        access = self.backend.access
        pool = self.backend.pool
        headers = (await access.credentials.ready()).headers
        try:
            async with asyncio.timeout(_FIRST_REQUEST_TIMEOUT):
                with pool.submit(Request("GET", f"{access.path_prefix}/api", headers)) as stream:
                    await stream.response()
        except (TransportError, TimeoutError) as error:
            raise CannotRun(f"cannot reach {access.server}: {str(error) or 'it does not answer'}") from None
        if stream.status == 401 or not pool.connections:
            raise CannotRun(f"{access.server} refuses the credentials of the context {access.context}")
        return pool.connections[0].limit
