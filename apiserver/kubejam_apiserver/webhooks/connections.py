"""HTTPS connections to webhooks, over HTTP/1.1 or HTTP/2.

A call has a connection to itself, because httpx can stall one HTTP/2 stream behind another that
hangs. Failures are raised as ConnectionError, in the words of Go's client where it has any.
"""

import ssl
from contextlib import aclosing, suppress
from functools import lru_cache

import httpx

from kubejam_apiserver.calls import WebhookReply
from kubejam_wire.tls import client_context

_MOST_IDLE = 16
_REPLY_ALLOWANCE = 16 << 20
"""A reply may be this much larger than its request."""
_HOSTNAME_MISMATCH = (62, 64)
_EXPIRED = (9, 10)
_HEADERS = {
    "Accept": "application/json, */*",
    "Content-Type": "application/json",
    "User-Agent": "kube-apiserver-admission",
}

_Key = tuple[bytes, str, bytes]
"""The address, the name on the certificate, and the CA bundle."""


class Connections:
    def __init__(self) -> None:
        self._idle: list[tuple[_Key, httpx.AsyncHTTPTransport]] = []

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop()[1].aclose()

    async def post(self, url: str, address: str | None, bundle: bytes, body: bytes) -> WebhookReply:
        """Send a request to `address`, or else to the URL's host. The certificate must name the latter."""
        request = _request(url, address, body)
        key = request.url.netloc, request.extensions["sni_hostname"], bundle
        reusable = next((each for each in reversed(self._idle) if each[0] == key), None)
        try:
            if reusable is not None:
                self._idle.remove(reusable)
                # The webhook may have closed the connection while it was idle.
                with suppress(httpx.TransportError):
                    return await self._send(key, reusable[1], request)
            return await self._send(key, httpx.AsyncHTTPTransport(_context(bundle), http2=True), request)
        except (httpx.HTTPError, OSError) as error:
            raise ConnectionError(_describe(error, request)) from None

    async def _send(
        self, key: _Key, transport: httpx.AsyncHTTPTransport, request: httpx.Request
    ) -> WebhookReply:
        try:
            response = await transport.handle_async_request(request)
            body = bytearray()
            async with aclosing(response.aiter_raw()) as chunks:  # type: ignore[type-var]
                async for chunk in chunks:
                    body += chunk
                    if len(body) > len(request.content) + _REPLY_ALLOWANCE:
                        raise ConnectionError(
                            f"the response is more than {_REPLY_ALLOWANCE} bytes larger than the request"
                        )
        except BaseException:
            await transport.aclose()
            raise
        self._idle.append((key, transport))
        if len(self._idle) > _MOST_IDLE:
            await self._idle.pop(0)[1].aclose()
        return WebhookReply(response.status_code, bytes(body))


def _request(url: str, address: str | None, body: bytes) -> httpx.Request:
    try:
        named = httpx.URL(url)
        dialled = named.copy_with(netloc=address.encode()) if address else named
    except httpx.InvalidURL as error:
        raise ConnectionError(str(error)) from None
    if named.scheme != "https" or not named.host or not 0 < (named.port or 443) < 65536:
        raise ConnectionError("the webhook has no valid https URL")
    headers = _HEADERS | {"Host": named.netloc.decode()}
    return httpx.Request(
        "POST", dialled, headers=headers, content=body, extensions={"sni_hostname": named.host}
    )


@lru_cache(maxsize=32)
def _context(bundle: bytes) -> ssl.SSLContext:
    try:
        context = client_context(bundle.decode("latin-1") or None)
    except (ssl.SSLError, ValueError):
        raise ConnectionError(
            "unable to load root certificates: unable to parse bytes as PEM block"
        ) from None
    context.hostname_checks_common_name = False
    return context


def _describe(error: BaseException, request: httpx.Request) -> str:
    first = error
    while cause := first.__cause__ or first.__context__:
        if isinstance(first, ssl.SSLError):
            break
        first = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause
    if isinstance(first, ssl.SSLCertVerificationError):
        problem = "certificate signed by unknown authority"
        if first.verify_code in _HOSTNAME_MISMATCH:
            problem = f"certificate is not valid for {request.extensions['sni_hostname']}"
        elif first.verify_code in _EXPIRED:
            problem = "certificate has expired or is not yet valid"
        return f"tls: failed to verify certificate: x509: {problem}"
    if isinstance(first, ConnectionRefusedError):
        return f"dial tcp {request.url.netloc.decode()}: connect: connection refused"
    if isinstance(first, ssl.SSLError) and first.reason == "WRONG_VERSION_NUMBER":
        return "http: server gave HTTP response to HTTPS client"
    return "EOF" if "disconnected" in str(error) else str(error) or "EOF"
