"""Finds the address of a webhook, and sends it a review."""

import asyncio
import base64
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

import msgspec

from kubejam_apiserver.calls import WebhookCall, WebhookCalls, WebhookReply
from kubejam_apiserver.causes import show
from kubejam_wire.kube.objects import Object

if TYPE_CHECKING:
    from kubejam_apiserver.webhooks.connections import Connections

_QUOTED_BYTES = 2048
_STATUS_MESSAGES = {
    400: "the server rejected our request for an unknown reason",
    401: "the server has asked for the client to provide credentials",
    403: "unknown",
    404: "the server could not find the requested resource",
    405: "the server does not allow this method on the requested resource",
    429: "the server has received too many requests and has asked us to try again later",
    503: "the server is currently unable to handle the request",
    504: "the server was unable to return a response in the time allotted, "
    "but may still be processing the request",
}


class CallFailed(Exception):
    """The webhook gave no usable answer."""


class NoRoute(CallFailed):
    """The webhook is behind a Service that the user has not mapped to an address."""


class _Target(NamedTuple):
    url: str
    address: str | None
    """The `HOST:PORT` to connect to, if it is not the one in the URL."""


class WebhookClient:
    def __init__(self, calls: WebhookCalls, service_routes: Iterable[tuple[str, str]]) -> None:
        self.service_routes = dict(service_routes)
        """The `HOST:PORT` that stands in for each Service, by its `NAMESPACE/NAME`."""
        self._calls = calls
        self._connections: Connections | None = None

    async def aclose(self) -> None:
        if self._connections is not None:
            await self._connections.aclose()

    async def review(self, call: WebhookCall, config: Object, review: Object, seconds: int) -> Object:
        """Send a review to the webhook of a `clientConfig`, and return its answer, or raise CallFailed."""
        target = self._target(call, config)
        if self._connections is None:
            from kubejam_apiserver.webhooks.connections import Connections

            self._connections = Connections()
        url = f"{target.url}?timeout={seconds}s"
        bundle = base64.b64decode(config.get("caBundle", ""))
        send = partial(self._connections.post, url, target.address, bundle, msgspec.json.encode(review))
        try:
            call = call._replace(path=urlsplit(url).path or "/")
            async with asyncio.timeout(seconds):
                reply = await self._calls.make(call, send)
        except TimeoutError:
            raise CallFailed(f'Post "{url}": context deadline exceeded') from None
        except (ConnectionError, ValueError) as error:
            raise CallFailed(f'Post "{url}": {error}') from None
        return _read(reply)

    def _target(self, call: WebhookCall, config: Object) -> _Target:
        if (service := config.get("service")) is None:
            return _Target(config.get("url", ""), None)
        key = f"{service['namespace']}/{service['name']}"
        path = service.get("path", "/")
        if key not in self.service_routes:
            self._calls.skipped(call._replace(path=path))
            raise NoRoute(
                f"no pod serves the Service {key} on kubejam; give it an address with "
                f"`kubejam serve --service {key}=HOST:PORT` or `cluster.route_service`"
            )
        host = f"{service['name']}.{service['namespace']}.svc:{service.get('port', 443)}"
        return _Target(f"https://{host}{path}", self.service_routes[key])


def _read(reply: WebhookReply) -> Object:
    succeeded = 200 <= reply.status <= 206
    if succeeded and not reply.body:
        raise CallFailed(f"0-length response with status code: {reply.status}")
    try:
        answer: Object = msgspec.json.decode(reply.body, type=Object | None) or {}
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        if succeeded:
            raise CallFailed(f"couldn't get version/kind; json parse error: {error}") from None
        answer = {}
    if answer.get("kind") == "Status" and answer.get("status") == "Failure":
        raise CallFailed(str(answer.get("message", "")))
    if not succeeded:
        text = show(reply.body[:_QUOTED_BYTES].decode(errors="replace").strip())
        unknown = f"an error on the server ({text}) has prevented the request from succeeding"
        raise CallFailed(_STATUS_MESSAGES.get(reply.status, unknown))
    return answer


def response_of(answer: Object, asked: Object) -> Object:
    """Return the `response` in a webhook's answer, or raise CallFailed if it answers another review."""
    response = answer.get("response")
    is_strict = not asked["apiVersion"].endswith("beta1")
    if response is None:
        raise CallFailed("webhook response was absent")
    if not isinstance(response, dict):
        raise CallFailed("webhook response is not an object")
    if is_strict and response.get("uid") != (uid := asked["request"]["uid"]):
        raise CallFailed(f'expected response.uid="{uid}", got {show(response.get("uid", ""))}')
    if is_strict and _type_of(answer) != _type_of(asked):
        raise CallFailed(f"expected webhook response of {_type_of(asked)}, got {_type_of(answer)}")
    return response


def _type_of(review: Object) -> str:
    return f"{review.get('apiVersion') or '/'}, Kind={review.get('kind', '')}"


def review_version(accepted: list[str] | None) -> str:
    """Return the first version of a review that both the webhook and the server know."""
    for version in accepted or ("v1",):  # An earlier release stored webhooks that name none.
        if version in ("v1", "v1beta1"):
            return version
    raise CallFailed("webhook does not accept known review versions (v1, v1beta1)")
