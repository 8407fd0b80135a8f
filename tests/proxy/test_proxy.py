"""The proxy in front of a kubejam server, which shows exactly what reached it."""

import asyncio
import json
import ssl
import subprocess

import httpx
import pytest

from kubejam.proxy.server import Proxy
from kubejam_base.errors import CannotRun
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.access import Access, Token
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.protobuf.decoding import decode_event
from kubejam_wire.tls import client_context
from tests.commands import KUBEJAM, ProxyCommand, Serve
from tests.objects import configmap, names
from tests.rig import Rig
from tests.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
PROTOBUF = "application/vnd.kubernetes.protobuf"


@pytest.fixture
async def rig(stack):
    rig = await Rig.start(stack, controllers=("none",), max_streams=7)
    rig.proxy = proxy = await stack.enter_async_context(Proxy(rig.server.access))
    endpoint = Endpoint("127.0.0.1", proxy.listener.port, client_context(proxy.authority.pem))
    rig.through = await stack.enter_async_context(connect(Access(endpoint, Token(proxy.token.value))))
    http = httpx.AsyncClient(
        base_url=proxy.url,
        headers={"authorization": f"Bearer {proxy.token.value}"},
        verify=ssl.create_default_context(cadata=proxy.authority.pem),
        trust_env=False,
    )
    rig.http = await stack.enter_async_context(http)
    return rig


async def test_requests_and_replies_pass_unchanged(rig):
    made = await rig.http.post(
        MAPS, json=configmap("large", {"k": "x" * 200_000}), headers={"user-agent": "mine"}
    )
    assert (made.status_code, made.headers["content-encoding"]) == (201, "gzip")
    assert made.json() == await rig.get("configmaps", "large")
    assert rig.server.journal.entries(verb="create")[0].user_agent == "mine"
    assert (await rig.http.get(f"{MAPS}/none")).json()["reason"] == "NotFound"
    groups = [("impersonate-user", "alice"), ("impersonate-group", "a"), ("impersonate-group", "b")]
    review = await rig.http.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", json={}, headers=groups)
    assert review.json()["status"]["userInfo"]["groups"] == ["a", "b", "system:authenticated"]


async def test_it_demands_its_own_token_and_refuses_the_upstream_one(rig):
    for header in ("", f"Bearer {rig.server.token}"):
        for path in (MAPS, "/healthz", "/kubejam/v1/journal"):
            assert (await rig.http.get(path, headers={"authorization": header})).status_code == 401
    assert [entry.path for entry in rig.server.journal.entries()] == ["/api"]


async def test_clients_get_the_upstream_stream_limit_and_a_closed_watch_frees_its_upstream_stream(rig):
    watches = [await rig.through.watch(MAPS, {}) for _ in range(10)]
    assert [(each.limit, each.open) for each in rig.proxy.front.journal.connections()] == [(7, 7), (7, 3)]
    assert len(rig.server.watches) == 10
    for watch in watches:
        watch.cancel()
    await eventually(lambda: not len(rig.server.watches))


@pytest.mark.parametrize("accept", ["application/json", PROTOBUF])
async def test_a_fault_counts_whole_events_and_injects_in_the_watchs_encoding(rig, accept):
    for name in "abc":
        await rig.create(configmap(name, {"k": "x" * 40_000}))
    await rig.proxy.front.faults.add({"fault": "inject", "after_events": 2})
    data = (await rig.http.get(MAPS, params={"watch": "1"}, headers={"accept": accept})).content
    types = []
    while accept == PROTOBUF and data:
        end = 4 + int.from_bytes(data[:4])
        types.append(decode_event(data[4:end])[0])
        data = data[end:]
    assert types + [json.loads(line)["type"] for line in data.splitlines()] == ["ADDED", "ADDED", "ERROR"]


async def test_a_client_that_does_not_read_slows_the_upstream_and_loses_nothing(rig):
    for number in range(25):
        await rig.create(configmap(f"big-{number}", {"k": "x" * 1_000_000}))
    with rig.through.pool.submit(
        Request("GET", MAPS, [("authorization", f"Bearer {rig.proxy.token.value}")])
    ) as stream:
        await stream.response()
        (exchange,) = (each for link in rig.proxy.listener.links for each in link.http.exchanges.values())
        (source,) = (each for link in rig.server.listener.links for each in link.http.exchanges.values())
        await eventually(lambda: exchange.backlog and source.backlog)
        for _ in range(20):  # Each round trip gives the data time to move, if anything lets it.
            await rig.client.get("/version")
        assert not source.over
        assert exchange.backlog <= 4 << 20
        assert len(names(json.loads(await stream.read_all()))) == 25


async def test_a_broken_upstream_breaks_open_responses_and_gives_new_requests_a_502(rig):
    async with rig.http.stream("GET", MAPS, params={"watch": "1"}) as watch:
        await rig.server.faults.add({"fault": "disconnect", "mode": "rst"})
        with pytest.raises(httpx.TransportError):
            await watch.aread()
    reply = await rig.http.get(MAPS)
    assert (reply.status_code, rig.server.token in reply.text) == (502, False)


@pytest.mark.parametrize(
    "rule",
    [{"fault": name} for name in ("compact", "restart", "lag", "capacity", "drain", "shutdown")]
    + [{"fault": "inject", "type": "BOOKMARK"}, {"fault": "watch_buffer", "overflow": "resume"}],
)
async def test_a_fault_that_needs_the_store_is_refused_with_the_reason(rig, rule):
    assert "the cluster is not emulated" in (await rig.http.post("/kubejam/v1/faults", json=rule)).text


async def test_wrong_upstream_credentials_fail_at_the_start(rig):
    with pytest.raises(CannotRun, match="refuses the credentials"):
        await Proxy(lambda: Access(rig.server.access().endpoint, Token("wrong"))).__aenter__()


async def test_an_upgrade_passes_through(rig):
    reader, writer = await asyncio.open_connection(
        "127.0.0.1", rig.proxy.listener.port, ssl=ssl.create_default_context(cadata=rig.proxy.authority.pem)
    )
    writer.write(
        f"GET {MAPS}?watch=1 HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {rig.proxy.token.value}\r\n"
        "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
    )
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101")
    await rig.create(configmap("late"))
    await reader.readuntil(b'"late"')
    writer.transport.abort()
    await eventually(lambda: not len(rig.server.watches))


def test_the_command_keeps_the_upstream_credentials_to_itself_and_commands_still_ask(tmp_path):
    with Serve(tmp_path, "--nodes", "0") as serve, ProxyCommand(tmp_path, serve.kubeconfig) as proxy:
        out = proxy.kubeconfig

        def run(*words):
            command = [KUBEJAM, *words, "--kubeconfig", out]
            return subprocess.run(
                command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
            )

        assert run("top", "--once").returncode == 0
        refused = run("kubelet")
        assert (refused.returncode, "--yes" in refused.stderr) == (2, True)
        secret = json.loads(serve.kubeconfig.read_text().split("token: ")[1].splitlines()[0])
        assert secret not in out.read_text() + proxy.output
