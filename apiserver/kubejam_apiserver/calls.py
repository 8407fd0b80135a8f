"""Calls that the server makes to a webhook. The front records each one and applies fault rules to it."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol


class WebhookCall(NamedTuple):
    webhook: str
    """The name of the webhook, or of the CustomResourceDefinition whose objects it converts."""
    path: str
    """The path of the webhook's URL."""
    user: str = ""
    """This and the fields below describe the request that caused the call."""
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""


class WebhookReply(NamedTuple):
    status: int
    body: bytes


Send = Callable[[], Awaitable[WebhookReply]]


class WebhookCalls(Protocol):
    async def make(self, call: WebhookCall, send: Send) -> WebhookReply:
        """Return the reply that `send` gets, unless a fault replaces it or raises ConnectionError.

        A fault can also delay the call for ever, so the caller's timeout must enclose this.
        """

    def skipped(self, call: WebhookCall) -> None:
        """Record that the webhook was not called, because it has no address."""
