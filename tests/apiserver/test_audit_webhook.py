"""What the audit webhook does with its credentials, with Retry-After and with redirects."""

import base64
from contextlib import aclosing

import pytest
import yaml

from kubejam_apiserver.front.audit.backend import DeliveryError
from kubejam_apiserver.front.audit.settings import WebhookSettings
from kubejam_apiserver.front.audit.webhook import WebhookSink
from kubejam_base.clock import Clock
from kubejam_wire.pki import Authority
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener

AUTHORITY = Authority()


class Receiver:
    """Gives its scripted replies in order, and 200 after them."""

    def __init__(self, tls):
        self.replies, self.seen = [], []
        context = AUTHORITY.server_context(["127.0.0.1", "localhost"]) if tls else None
        self.listener = Listener(self.serve, context, "127.0.0.1", 0, Limits())
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.listener.port}"

    async def serve(self, exchange):
        has_events = b'"items":[{}]' in await exchange.body()
        self.seen.append(
            (exchange.method, exchange.target, has_events, exchange.headers.get("authorization"))
        )
        status, headers = self.replies.pop(0) if self.replies else (200, {})
        exchange.respond(status, headers.items(), b"")


@pytest.fixture
def receive(stack):
    async def start(*, tls):
        receiver = Receiver(tls)
        await stack.enter_async_context(aclosing(receiver.listener))
        await receiver.listener.start()
        return receiver

    return start


@pytest.fixture
def deliver(tmp_path):
    async def send(receiver, backoff=3600):
        ca = base64.b64encode(AUTHORITY.pem.encode()).decode()
        config = {
            "clusters": [
                {"name": "a", "cluster": {"server": receiver.url, "certificate-authority-data": ca}}
            ],
            "users": [{"name": "a", "user": {"token": "secret"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        }
        (path := tmp_path / "config").write_text(yaml.safe_dump(config))
        settings = WebhookSettings(config_file=str(path), initial_backoff=backoff)
        async with aclosing(WebhookSink(settings, Clock())) as sink:
            await sink.deliver([b"{}"])

    return send


async def test_the_token_is_not_sent_over_plain_http(receive, deliver):
    await deliver(plain := await receive(tls=False))
    assert plain.seen == [("POST", "/", True, None)]


async def test_retry_after_is_followed_without_the_back_off(receive, deliver):
    receiver = await receive(tls=False)
    receiver.replies = [(429, {"retry-after": "0"}), (503, {"retry-after": "0"})] * 5
    await deliver(receiver)
    assert len(receiver.seen) == 11


async def test_redirects_keep_the_events_and_the_token_stays_with_its_host(receive, deliver):
    secure, plain = await receive(tls=True), await receive(tls=False)
    secure.replies = [
        (307, {"location": "/moved"}),
        (308, {"location": secure.url.replace("127.0.0.1", "localhost") + "/other-host"}),
        (307, {"location": plain.url}),
    ]
    plain.replies = [(302, {"location": "/found"})]
    await deliver(secure)
    assert secure.seen + plain.seen == [
        ("POST", "/", True, "Bearer secret"),
        ("POST", "/moved", True, "Bearer secret"),
        ("POST", "/other-host", True, None),
        ("POST", "/", True, None),
        ("GET", "/found", False, None),
    ]


async def test_endless_redirects_are_a_failed_attempt(receive, deliver):
    receiver = await receive(tls=False)
    receiver.replies = [(307, {"location": "/"})] * 50
    with pytest.raises(DeliveryError, match="stopped after 10 redirects"):
        await deliver(receiver, backoff=0.001)
    assert not receiver.replies
