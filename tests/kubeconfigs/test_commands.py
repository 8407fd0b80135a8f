"""The commands themselves, behind a gateway that wants a path prefix and rotates its tokens."""

import asyncio

import pytest

from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from tests.commands import KUBEJAM, Background, kubejam
from tests.kubeconfigs.outside import ExecPlugin, inline, proxy, write
from tests.waiting import eventually

PREFIX = "/k8s/clusters/c-1"
PROFILE = "{format: 1, duration: 60s, requests: [{verb: get, resource: configmaps, rate: 20}]}"


class Gateway:
    """At the fifth read of a ConfigMap it publishes a new token, and refuses the old one from then on."""

    def __init__(self, server, publish):
        self.token, self.reads, self.strays = "old", [], []
        self._server, self._publish, self._serve = server, publish, server.listener._handler
        server.listener._handler = self._answer
        publish(self.token)

    async def _answer(self, exchange):
        if not exchange.target.startswith(PREFIX):
            self.strays.append(exchange.target)
        if exchange.headers.get("authorization") != f"Bearer {self.token}":
            exchange.respond(401, [], b"")
            return
        if exchange.method == "GET" and "/configmaps/" in exchange.target:
            self.reads.append(self.token)
            if len(self.reads) == 5:
                self.token = "new"
                self._publish(self.token)
        exchange.target = exchange.target.removeprefix(PREFIX)
        exchange.headers["authorization"] = f"Bearer {self._server.token}"
        await self._serve(exchange)


@pytest.mark.parametrize(
    ("source", "others"), [("tokenFile", ["cleanup --yes"]), ("exec", ["fault list", "top --once"])]
)
async def test_commands_keep_the_proxy_and_prefix_and_outlive_a_token(stack, tmp_path, source, others):
    plugin, server = ExecPlugin(tmp_path), ControlPlane(ServerSettings(), Clock())

    def publish(token):
        (tmp_path / "token").write_text(token)
        plugin.gives(token=token)

    gateway = Gateway(server, publish)
    await stack.enter_async_context(server)
    way = stack.enter_context(proxy("http", server.listener.port))
    cluster = {
        "server": f"https://api.test{PREFIX}",
        "tls-server-name": "localhost",
        "certificate-authority-data": inline(server.authority.pem),
        "proxy-url": f"http://{way.address}",
    }
    config = write(
        tmp_path / "config", "a", cluster, plugin.user() if source == "exec" else {source: "token"}
    )
    (tmp_path / "profile.yaml").write_text(PROFILE)

    with Background(KUBEJAM, "load", "profile.yaml", "--kubeconfig", config, cwd=tmp_path) as load:
        await eventually(lambda: "new" in gateway.reads or load.process.poll() is not None, 60)
        assert "new" in gateway.reads, load.output
        await asyncio.to_thread(load.interrupt)
        assert "Cleaned up" in load.output
    for words in others:
        ended = await asyncio.to_thread(kubejam, *words.split(), "--kubeconfig", config)
        assert ended.returncode == 0, ended.stderr
    assert not gateway.strays
