"""The webhook sink: an EventList in each POST, to the server of a kubeconfig."""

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
from kubejam_wire.kube.kubeconfig import load_access

_ATTEMPTS = 5
_FACTOR = 1.5
_JITTER = 0.2
_REAL_TIMEOUT = 30


class WebhookSink:
    name = "webhook"
    serial = False

    def __init__(self, settings: WebhookSettings, clock: Clock) -> None:
        self._access = access = _load(Path(settings.config_file))
        self._first_backoff = settings.initial_backoff
        self._clock = clock
        # Not our own pool, since most receivers speak only HTTP/1.1. A bare transport logs nothing.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=25)
        self._transport = httpx.AsyncHTTPTransport(
            verify=access.endpoint.current_tls or False, http2=True, limits=limits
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
        """What went wrong, if anything."""
        access, credential = self._access, await self._access.credentials.ready()
        request = httpx.Request(
            "POST",
            access.server,
            headers=(("content-type", JSON), ("user-agent", "kubejam-apiserver"), *credential.headers),
            content=event_list(events),
            extensions={"sni_hostname": access.endpoint.server_name},
        )
        try:
            async with asyncio.timeout(_REAL_TIMEOUT):
                response = await self._transport.handle_async_request(request)
                async for _ in response.aiter_raw():  # To its end, so that the connection is reused.
                    pass
        except TimeoutError:
            return f"no answer in {_REAL_TIMEOUT} s"
        except (httpx.TransportError, OSError) as error:
            return str(error) or type(error).__name__
        return "" if response.is_success else f"HTTP {response.status_code}"


def _load(config_file: Path) -> Access:
    try:
        access = load_access(config_file, allow_http=True)
    except BadInput as error:
        problem = str(error).replace("choose one with --context", "set current-context")
        raise BadInput(f"the audit webhook: {problem}") from None
    if proxy := access.endpoint.proxy:
        raise BadInput(f"the audit webhook cannot use {proxy}; remove proxy-url, or add the host to NO_PROXY")
    return access
