import asyncio

import pytest

from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.client.pool import Pool
from kubejam_wire.pki import Authority
from kubejam_wire.server.exchange import BodyTooLarge
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener
from kubejam_wire.tls import client_context
from tests.wire.peer import Peer


class App:
    """A handler with one route for each way of answering."""

    def __init__(self):
        self.watches = []
        self.hanging = 0

    async def __call__(self, exchange):
        route, _, argument = exchange.target[1:].partition("/")
        await getattr(self, route)(exchange, argument)

    async def ok(self, exchange, _):
        exchange.respond(200, [("content-type", "text/plain")], b"ok")

    async def big(self, exchange, size):
        exchange.respond(200, [], b"x" * int(size))

    async def deny(self, exchange, _):
        exchange.respond(403, [], b"no")

    async def echo(self, exchange, _):
        try:
            exchange.respond(200, [], await exchange.body())
        except BodyTooLarge:
            exchange.respond(413, [], b"")

    async def watch(self, exchange, _):
        exchange.start(200, [])
        exchange.when_ended(lambda: self.watches.remove(exchange))
        self.watches.append(exchange)

    async def hang(self, exchange, _):
        self.hanging += 1
        try:
            await asyncio.Event().wait()
        finally:
            self.hanging -= 1

    async def crash(self, exchange, _):
        exchange.start(200, [])
        exchange.write(b"half")
        raise RuntimeError("on purpose")

    async def whoami(self, exchange, _):
        subject = (exchange.link.certificate or {}).get("subject", ())
        exchange.respond(200, [], ",".join(value for ((_, value),) in subject).encode())


class Site:
    def __init__(self, stack, authority, limits):
        self.app, self.stack, self.authority = App(), stack, authority
        tls = authority.server_context(["127.0.0.1"])
        self.listener = Listener(self.app, tls, "127.0.0.1", 0, limits)
        self.endpoint = Endpoint("127.0.0.1", self.listener.port, client_context(authority.pem))
        self.url = f"https://{self.endpoint.authority}"

    @property
    def link(self):
        (link,) = self.listener.links
        return link

    async def peer(self, **options):
        peer = await Peer.connect(self.endpoint, **options)
        self.stack.push_async_callback(peer.aclose)
        return peer

    def pool(self, *args, **options):
        pool = Pool(self.endpoint, *args, **options)
        self.stack.push_async_callback(pool.aclose)
        return pool


@pytest.fixture(scope="session")
def authority():
    return Authority()


@pytest.fixture
def serve(stack, authority):
    async def start(**limits):
        site = Site(stack, authority, Limits(**limits))
        await site.listener.start()
        stack.push_async_callback(site.listener.aclose)
        return site

    return start
