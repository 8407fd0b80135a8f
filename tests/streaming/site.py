"""A cluster with one running pod, the servers behind its ports, and a WebSocket client."""

import asyncio
import base64
import json
from contextlib import aclosing, asynccontextmanager, suppress

import anyio
import httpx
import wsproto
from anyio.streams.tls import TLSStream
from wsproto import events

from kubejam_base.checking import sections
from kubejam_base.tasks import Tasks
from kubejam_kubelet.behaviour.rule import Rule
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.releases import RELEASES
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener
from kubejam_wire.streaming.upgrade import requested_upgrade
from kubejam_wire.streaming.websocket import WebSocket
from kubejam_wire.tls import client_context
from tests.objects import container, pod
from tests.rig import Rig

POD = "/api/v1/namespaces/default/pods/a"
HTTP, HTTPS, ECHO, UNNAMED = 80, 443, 7, 9
"""The pod's ports. No rule names the last one."""


COMMANDS = [
    {"command": ["greet"], "stdout": "hello\n", "stderr": "aside\n"},
    {"command": ["fail"], "stderr": "no\n", "exit_code": 3},
    {"command": ["cat"], "echo_stdin": True},
    {"command": ["sleep"], "run_for": "1h"},
]


class Site:
    @classmethod
    async def start(cls, stack):
        site = cls()
        site.stack = stack
        site.rig = rig = await Rig.start(stack, speed=20)
        site.access = rig.server.access()
        site.fleet = await stack.enter_async_context(Fleet(site.access, rig.clock, RELEASES["1.34"], seed=1))
        site.echoing = 0
        tls = rig.server.authority.server_context(["127.0.0.1"])
        ports = {
            HTTP: await site._serve_http(None),
            HTTPS: await site._serve_http(tls),
            ECHO: await site._serve_echo(),
        }
        site.add_rule(logs=["one", "two", "three"], exec=COMMANDS, ports=ports)
        await site.fleet.start(native_nodes(1))
        await rig.create(pod(containers=[container(ports=[{"containerPort": HTTP}])]))
        await rig.until_field("pods", "a", "status.phase", "Running")
        site.http = await stack.enter_async_context(site.client())
        return site

    @property
    def run(self):
        return self.fleet.kubelets["node-0"].pods.find("default", "a").container("main").run

    def add_rule(self, **rule):
        self.fleet.behaviour.add(sections.read(Rule, rule))

    def client(self, **options):
        tls = client_context(self.rig.server.authority.pem)
        headers = dict(self.access.headers())
        return httpx.AsyncClient(
            base_url=self.access.server, headers=headers, verify=tls, trust_env=False, **options
        )

    def kubeconfig(self, folder):
        ca = base64.b64encode(self.rig.server.authority.pem.encode()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "a", "cluster": {"server": self.access.server, "certificate-authority-data": ca}}
            ],
            "users": [{"name": "a", "user": {"token": self.rig.server.token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": "default"}}],
            "current-context": "a",
        }
        (path := folder / "kubeconfig").write_text(json.dumps(config))
        return str(path)

    @asynccontextmanager
    async def websocket(self, target, *protocols, **headers):
        tls = client_context(self.rig.server.authority.pem)
        tls.set_alpn_protocols(["http/1.1"])
        async with await anyio.connect_tcp("127.0.0.1", self.access.endpoint.port) as tcp:
            client = Client(
                await TLSStream.wrap(tcp, hostname="127.0.0.1", ssl_context=tls, standard_compatible=False)
            )
            extra = [*self.access.headers(), *headers.items()]
            await client.put(events.Request("a", target, subprotocols=list(protocols), extra_headers=extra))
            client.handshake = await client.event()
            yield client

    async def _serve_http(self, tls):
        listener = await self.stack.enter_async_context(
            aclosing(Listener(_describe, tls, "127.0.0.1", 0, Limits()))
        )
        await listener.start()
        return listener.port

    async def _serve_echo(self):
        """The server speaks first, and says goodbye after the client's input has ended."""

        async def echo(reader, writer):
            self.echoing += 1
            try:
                with suppress(OSError):
                    writer.write(b"hi ")
                    while data := await reader.read(65536):
                        writer.write(data)
                        await writer.drain()
                    writer.write(b" bye")
            finally:
                self.echoing -= 1
                writer.close()

        tasks = await self.stack.enter_async_context(aclosing(Tasks()))
        server = await asyncio.start_server(lambda *pair: tasks.spawn(echo(*pair)), "127.0.0.1", 0)
        self.stack.callback(server.close)
        return server.sockets[0].getsockname()[1]


async def _describe(exchange):
    """Answer with what the request was, except on a few paths."""
    if requested_upgrade(exchange):
        socket = await WebSocket.accept(exchange, "")
        await socket.send((await socket.receive()).upper())
        await socket.aclose()
        exchange.end()
    elif exchange.target == "/moved":
        exchange.respond(302, [("location", "/new?a=1")], b"")
    elif exchange.target == "/large":
        exchange.respond(200, [], bytes(12 << 20))
    elif exchange.target == "/cut":
        exchange.start(200, [])
        exchange.write(b"half")
        exchange.link.close()
    else:
        seen = {
            "method": exchange.method,
            "target": exchange.target,
            "body": (await exchange.body()).decode(),
        }
        exchange.respond(200, [("x-from", "pod")], json.dumps(seen | {"headers": exchange.headers}).encode())


class Client:
    def __init__(self, stream):
        self.stream = stream
        self.socket = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)

    async def put(self, event):
        await self.stream.send(self.socket.send(event))

    async def send(self, data):
        await self.put(events.Message(data))

    async def event(self):
        while (event := next(self.socket.events(), None)) is None:
            self.socket.receive_data(await self.stream.receive())
        return event

    async def receive(self):
        """Return the next whole message, or None once the server has sent CLOSE."""
        parts = []
        while isinstance(event := await self.event(), events.Message):
            parts.append(event.data)
            if event.message_finished:
                return "".join(parts) if isinstance(event.data, str) else b"".join(parts)
        assert event.code == 1000
        return None

    async def rest(self):
        messages = []
        while (message := await self.receive()) is not None:
            messages.append(message)
        return messages

    async def channels(self):
        """Return all that is still to come, by channel."""
        found = {}
        for message in await self.rest():
            found.setdefault(message[0], bytearray()).extend(message[1:])
        return found
