"""Sends audit events to the server that a kubeconfig names, as one EventList in each POST."""

import asyncio
import random
from collections.abc import Sequence
from pathlib import Path

import httpx

from kubejam_apiserver.codecs.media import JSON
from kubejam_apiserver.front.audit.backend import DeliveryError
from kubejam_apiserver.front.audit.event import Event, encode, event_list
from kubejam_apiserver.front.audit.settings import WebhookSettings
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import MAX_RETRIES, retry_after
from kubejam_wire.kube.kubeconfig import load_access

_ATTEMPTS = 5
_FACTOR = 1.5
_JITTER = 0.2
_REAL_TIMEOUT = 30
_MAX_REQUESTS = 10
_HEADERS = (("content-type", JSON), ("user-agent", "kubejam-apiserver"))


class WebhookSink:
    name = "webhook"
    serial = False

    def __init__(self, settings: WebhookSettings, clock: Clock) -> None:
        self._access = access = _load(Path(settings.config_file))
        self._first_backoff = settings.initial_backoff
        self._clock = clock
        # Our own pool speaks only HTTP/2, which few receivers do. An httpx client would log each request.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=25)
        self._transport = httpx.AsyncHTTPTransport(
            verify=access.endpoint.current_tls or True, http2=True, limits=limits
        )

    def encode(self, event: Event) -> bytes:
        return encode(event)

    async def deliver(self, events: Sequence[bytes]) -> None:
        for failures in range(_ATTEMPTS):
            if failures:
                backoff = self._first_backoff * _FACTOR ** (failures - 1)
                await self._clock.sleep(backoff * (1 + _JITTER * random.random()))
            if not (problem := await self._post(events)):
                return
        raise DeliveryError(f"{self._access.server} failed {_ATTEMPTS} times, the last with: {problem}")

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _post(self, events: Sequence[bytes]) -> str:
        """Make one attempt, and return what went wrong. As in client-go, it covers any Retry-After."""
        try:
            async with asyncio.timeout(_REAL_TIMEOUT):
                for retries_left in range(MAX_RETRIES, -1, -1):
                    response = await self._send(event_list(events))
                    delay = retry_after(response.status_code, response.headers.get("retry-after"))
                    if delay is None or not retries_left:
                        break
                    await asyncio.sleep(delay)
        except TimeoutError:
            return f"no answer in {_REAL_TIMEOUT} s"
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return str(error) or type(error).__name__
        return "" if response.is_success else f"HTTP {response.status_code}"

    async def _send(self, body: bytes) -> httpx.Response:
        """POST the body and follow redirects as Go does: only 307 and 308 keep the method and the body."""
        endpoint = self._access.endpoint
        credential = await self._access.credentials.ready()
        url = httpx.URL(self._access.server)
        for _ in range(_MAX_REQUESTS):
            trusted = url.scheme == "https" and url.host == endpoint.host
            request = httpx.Request(
                "POST" if body else "GET",
                url,
                headers=(*_HEADERS, *(credential.headers if trusted else ())),
                content=body,
                extensions={"sni_hostname": endpoint.server_name},
            )
            response = await self._transport.handle_async_request(request)
            async for _chunk in response.aiter_raw():  # A connection is reused only if it is read to the end.
                pass
            if not response.has_redirect_location:
                return response
            url = url.join(response.headers["location"])
            body = body if response.status_code in (307, 308) else b""
        raise httpx.TooManyRedirects(f"stopped after {_MAX_REQUESTS} redirects")


def _load(config_file: Path) -> Access:
    try:
        access = load_access(config_file, allow_http=True)
    except BadInput as error:
        problem = str(error).replace("choose one with --context", "set current-context")
        raise BadInput(f"the audit webhook: {problem}") from None
    if proxy := access.endpoint.proxy:
        raise BadInput(f"the audit webhook cannot use {proxy}; remove proxy-url, or add the host to NO_PROXY")
    return access
