"""port-forward on WebSocket channels, and the proxy of pods, services and nodes."""

import httpx
import pytest

from tests.objects import manifest, service
from tests.streaming.site import ECHO, HTTP, HTTPS, POD, UNNAMED
from tests.waiting import eventually


async def test_each_port_gets_a_channel_for_data_and_one_for_its_error(site):
    async with site.websocket(f"{POD}/portforward?ports={ECHO},{UNNAMED}", "v4.channel.k8s.io") as socket:
        assert [await socket.receive() for _ in range(4)] == [b"\0\7\0", b"\1\7\0", b"\2\x09\0", b"\3\x09\0"]
        greeting, refusal = sorted([await socket.receive(), await socket.receive()])
        assert greeting == b"\0hi "
        assert refusal.startswith(b"\3error forwarding port 9") and b"ports: {9: " in refusal
        await socket.send(b"\2dropped")
        await socket.send(b"\0ping")
        assert await socket.receive() == b"\0ping"
    await eventually(lambda: not site.echoing)


async def test_a_forwarded_connection_ends_with_the_container(site):
    async with site.websocket(f"{POD}/portforward?ports={ECHO}") as socket:
        await eventually(lambda: site.echoing)
        await site.rig.delete("pods", "a")
        assert (await socket.channels())[0] == b"\7\0hi "
    await eventually(lambda: not site.echoing)


async def test_the_proxy_passes_a_request_on_without_its_credentials(site):
    async with site.client(http2=True) as http:
        reply = await http.put(f"{POD}/proxy/a%20b/?x=%2F", content=b"body", headers={"x-to": "pod"})
    seen = reply.json()
    assert (seen["method"], seen["target"], seen["body"]) == ("PUT", "/a%20b/?x=%2F", "body")
    assert (seen["headers"]["x-to"], reply.headers["x-from"]) == ("pod", "pod")
    assert "authorization" not in seen["headers"]
    secure = POD.replace("pods/a", f"pods/https:a:{HTTPS}")
    assert (await site.http.options(f"{secure}/proxy/")).json()["method"] == "OPTIONS"
    assert (await site.http.head(f"{POD}/proxy/")).status_code == 200


async def test_the_proxy_passes_back_redirects_large_bodies_cuts_and_upgrades(site):
    for path, location in {"proxy?a=1": "proxy/?a=1", "proxy/moved": "proxy/new?a=1"}.items():
        assert (await site.http.get(f"{POD}/{path}")).headers["location"] == f"{POD}/{location}"
    assert len((await site.http.get(f"{POD}/proxy/large")).content) == 12 << 20
    with pytest.raises(httpx.RemoteProtocolError):
        await site.http.get(f"{POD}/proxy/cut")
    async with site.websocket(f"{POD}/proxy/") as socket:
        await socket.send(b"quiet")
        assert await socket.rest() == [b"QUIET"]


async def test_the_proxy_reaches_only_ports_that_a_rule_names(site):
    for target, cause in {
        f"{POD}:{UNNAMED}/proxy/": "no behaviour rule gives port 9",
        f"{POD}:{site.access.endpoint.port}/proxy/": "no behaviour rule",
        f"{POD}:http/proxy/": 'unable to parse "http" as a port',
        f"{POD}:{ECHO}/proxy/": "error trying to reach service",
        f"/api/v1/nodes/node-0:{site.access.endpoint.port}/proxy/": "only the kubelet listens",
    }.items():
        reply = await site.http.get(target)
        assert (reply.status_code, cause in reply.json()["message"]) == (503, True), reply.text


async def test_a_service_is_reached_through_its_endpoints_and_a_node_through_its_kubelet(site):
    await site.rig.create(service(ports=[{"name": "web", "port": 8080}, {"name": "idle", "port": 81}]))
    address = {"ip": "192.0.2.1", "targetRef": {"kind": "Pod", "name": "a"}}
    subsets = [{"addresses": [address], "ports": [{"name": "web", "port": HTTP}]}]
    await site.rig.create(manifest("v1", "Endpoints", "a", subsets=subsets))
    services = POD.replace("pods", "services")
    for port in ("web", 8080):
        assert (await site.http.get(f"{services}:{port}/proxy/x")).json()["target"] == "/x"
    assert "no endpoints available" in (await site.http.get(f"{services}:idle/proxy/")).text
    assert (await site.http.get("/api/v1/nodes/node-0/proxy/healthz")).text == "ok"
    assert "kubelet_running_pods 1" in (await site.http.get("/api/v1/nodes/node-0/proxy/metrics")).text
    assert (await site.http.get("/api/v1/nodes/node-0/proxy/stats/summary")).status_code == 404
