"""httpx clients for a cluster."""

import ssl
import weakref
from typing import Any

import httpx

from kubejam.cluster.loop import on_asyncio
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.client.pool import Pool
from kubejam_wire.client.transport import PoolTransport
from kubejam_wire.tls import client_context

_TIMEOUT = 30.0
# httpx ignores these once it is given a transport.
_TRANSPORT_OPTIONS = {"cert", "http1", "limits", "transport", "verify"}


class Clients:
    """Makes clients. They ignore proxy settings in the environment, so that no proxy sees the token."""

    def __init__(self, url: str, ca: str) -> None:
        self._url = url
        self._ca = ca
        self._closers: list[weakref.finalize[[], httpx.Client]] = []

    def blocking(self, token: str, http2: bool, options: dict[str, Any]) -> httpx.Client:
        transport = httpx.HTTPTransport(self._tls(), http2=http2, trust_env=False)
        client = httpx.Client(transport=transport, **self._options(token, options))
        # `cluster.client().get(...)` must leave no socket for the collector to warn of.
        self._closers = [closer for closer in self._closers if closer.alive]
        self._closers.append(weakref.finalize(client, transport.close))
        return client

    def asynchronous(self, token: str, http2: bool, options: dict[str, Any]) -> httpx.AsyncClient:
        transport: httpx.AsyncBaseTransport = httpx.AsyncHTTPTransport(self._tls(), trust_env=False)
        if http2:
            url = httpx.URL(self._url)
            pool = Pool(Endpoint(url.host, url.port or 443, self._tls()))
            transport = _PoolOnAsyncio(pool, transport)
        return httpx.AsyncClient(transport=transport, **self._options(token, options))

    def close(self) -> None:
        while self._closers:
            self._closers.pop()()

    def _tls(self) -> ssl.SSLContext:
        """Return a new context. Transports cannot share one, because httpx sets its protocols on it."""
        return client_context(self._ca)

    def _options(self, token: str, given: dict[str, Any]) -> dict[str, Any]:
        if fixed := given.keys() & _TRANSPORT_OPTIONS:
            raise TypeError(f"the cluster sets {min(fixed)} itself; make your own client from its kubeconfig")
        headers = httpx.Headers({"authorization": f"Bearer {token}"})
        headers.update(given.get("headers"))
        return {"base_url": self._url, "timeout": _TIMEOUT, "trust_env": False} | given | {"headers": headers}


class _PoolOnAsyncio(PoolTransport):
    """The pool needs asyncio. On trio, requests take the other transport."""

    def __init__(self, pool: Pool, otherwise: httpx.AsyncBaseTransport) -> None:
        super().__init__(pool)
        self._otherwise = otherwise

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        send = super().handle_async_request if on_asyncio() else self._otherwise.handle_async_request
        return await send(request)

    async def aclose(self) -> None:
        await (super().aclose() if on_asyncio() else self._otherwise.aclose())
