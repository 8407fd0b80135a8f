"""Who may call a kubelet, and whom the apiserver calls."""

from contextlib import aclosing

import httpx
import pytest

from kubejam_apiserver import status
from kubejam_apiserver.registry.admission import Plugin
from kubejam_kubelet.naming import guest_nodes
from kubejam_kubelet.serving.port import FleetPort
from kubejam_wire.kube.kubelet_api import CLIENT_NAME, NODE_HEADER
from kubejam_wire.pki import Authority
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener
from kubejam_wire.tls import client_context, load_identity
from tests.objects import node
from tests.streaming.site import POD


async def test_the_kubelet_answers_only_the_apiserver(site):
    port = (await site.rig.get("nodes", "node-0"))["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
    authority = site.rig.server.authority

    async def ask(identity):
        tls = client_context(None, verify=False)
        if identity:
            load_identity(tls, identity)
        headers = {NODE_HEADER: "node-0", **dict(site.access.headers())}
        async with httpx.AsyncClient(verify=tls, trust_env=False) as http:
            return (await http.get(f"https://127.0.0.1:{port}/healthz", headers=headers)).status_code

    assert await ask(None) == 401
    assert await ask(authority.client_identity("admin", ["system:masters"])) == 403
    assert await ask(authority.client_identity(CLIENT_NAME)) == 200
    with pytest.raises((httpx.TransportError, OSError)):
        await ask(Authority().client_identity(CLIENT_NAME))


async def test_nodes_on_a_real_cluster_open_no_port():
    port = FleetPort(None, {})
    assert [port.offer_to(guest).port for guest in guest_nodes(2, "node", "run")] == [0, 0]
    assert port._socket is None


async def test_a_node_that_names_the_port_of_another_server_gets_no_request_sent_there(site, stack):
    seen = []

    async def other_server(exchange):
        seen.append(exchange.target)
        exchange.respond(200, [], b"")

    tls = site.rig.server.authority.server_context(["127.0.0.1"])
    other = await stack.enter_async_context(aclosing(Listener(other_server, tls, "127.0.0.1", 0, Limits())))
    await other.start()
    for name, runtime, cause in [
        ("x", "kubejam://emulated", "no kubelet"),
        ("y", "cri-o://1", "no kubejam kubelet"),
    ]:
        forged = node(name)
        forged["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": other.port}}
        forged["status"]["nodeInfo"] = {"containerRuntimeVersion": runtime}
        await site.rig.create(forged)
        reply = await site.http.get(f"/api/v1/nodes/{name}/proxy/secret")
        assert (reply.status_code, cause in reply.text) == (503, True)
    assert not seen


async def test_a_stopped_node_serves_nothing_until_it_is_resumed(site):
    await site.fleet.stop("node-0")
    assert "is not running" in (await site.http.get(f"{POD}/log")).text
    await site.fleet.resume("node-0")
    assert (await site.http.get("/api/v1/nodes/node-0/proxy/healthz")).text == "ok"


async def test_admission_sees_the_options_and_can_refuse(site):
    class Refuse(Plugin):
        OPERATIONS = ("CONNECT",)

        async def validate(self, attributes):
            raise status.forbidden(attributes.resource, attributes.name, repr(attributes.obj))

    site.rig.server.registry.admission.extend([Refuse()])
    for route, shown in {
        "exec?command=a&command=b&stdin=1": "'stdin': True, 'command': ['a', 'b']",
        "attach": "PodAttachOptions",
        "portforward?ports=1,2": "'ports': [1, 2]",
        "proxy/x": "'path': '/x'",
    }.items():
        assert shown in (await site.http.get(f"{POD}/{route}")).json()["message"]
