import json
import os

import pytest

from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.pki import Authority
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener
from tests.kubeconfigs.outside import inline, write


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    """No test may find the proxy, the kubeconfig or the cluster of the machine that runs it."""
    for name in [n for n in os.environ if n.lower().endswith("_proxy") or n.startswith("KUBE")]:
        if name != "KUBEJAM_PROGRAMS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


class Gate:
    """A server that tells the users in `admitted` who they are, and answers 401 to the rest."""

    def __init__(self, stack, folder):
        self.authority, self.admitted, self.seen, self.watches = Authority(), {"a"}, [], []
        tls = self.authority.server_context(["127.0.0.1", "api.test"])
        self.listener = Listener(self._answer, tls, "127.0.0.1", 0, Limits())
        self.port, self._stack, self._folder = self.listener.port, stack, folder

    async def _answer(self, exchange):
        subject = (exchange.link.certificate or {}).get("subject")
        user = subject[0][0][1] if subject else exchange.headers.get("authorization", "").partition(" ")[2]
        self.seen.append(user)
        if user not in self.admitted:
            exchange.respond(401, [], b"Unauthorized")
        elif "watch=true" in exchange.target:
            exchange.start(200, [])
            self.watches.append(exchange)
        else:
            exchange.respond(200, [], json.dumps({"user": user, "target": exchange.target}).encode())

    async def client(self, cluster=None, user=None):
        usual = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority-data": inline(self.authority.pem),
        }
        return await self.connect(write(self._folder / "config", "a", usual | (cluster or {}), user))

    async def connect(self, kubeconfig=None):
        return await self._stack.enter_async_context(connect(load_access(kubeconfig)))


@pytest.fixture
async def gate(stack, tmp_path):
    gate = Gate(stack, tmp_path)
    await gate.listener.start()
    stack.push_async_callback(gate.listener.aclose)
    return gate
