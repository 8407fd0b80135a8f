import asyncio
import time

import httpx
import pytest

from kubejam_wire.client.connection import HealthCheck
from kubejam_wire.client.errors import ConnectionLost, StreamReset
from kubejam_wire.client.pool import GO_1_11, Pool
from kubejam_wire.kube.client import Client
from tests.faults.stage import FAULTS, MAPS, WATCHES, broken, hangs
from tests.objects import configmap, names
from tests.waiting import eventually

TESTED = {"user_agent": "tested"}


def client_with(stage, *policy, **options):
    access = stage.server.access()
    pool = Pool(access.endpoint, *policy, **options)
    stage.stack.push_async_callback(pool.aclose)
    return Client(access, pool, stage.server.clock)


@pytest.mark.parametrize(("direction", "handled"), [("both", []), ("inbound", []), ("outbound", ["a"])])
async def test_a_blackhole_holds_a_request_until_its_rule_is_removed(stage, direction, handled):
    rule = await stage.add("blackhole", match=TESTED, direction=direction)
    creating = await hangs(stage.client.post(MAPS, json=configmap()))
    await stage.until_fired(rule)

    async def stored():
        return names((await stage.admin.get(MAPS)).json()) == handled

    await eventually(stored)
    await stage.remove(rule)
    assert (await creating).status_code == 201


async def test_a_blackhole_loses_no_event_and_ends_after_its_duration(stage):
    watch = await stage.watch()
    started = time.monotonic()
    await stage.add("blackhole", match=WATCHES, duration="200ms")
    await stage.create("a", "b")
    await watch.until("a", "b")
    assert time.monotonic() - started >= 0.2
    await (await stage.watch()).until("a", "b")


async def test_a_blackhole_swallows_pings_and_spares_the_next_connection(virtual_time, http2):
    client = client_with(http2, health_check=HealthCheck(30, 15))
    stream = await client.watch(MAPS, {})
    await http2.add("blackhole", match=WATCHES, times=1)
    with pytest.raises(ConnectionLost, match="PING"):
        await stream.read()
    await client.watch(MAPS, {})
    await eventually(lambda: len(http2.server.watches) == 1)


async def test_requests_sent_into_a_blackhole_arrive_once_it_ends(http2):
    client = await http2.go_client()
    await client.get(MAPS)
    rule = await http2.add("blackhole", at="now", match={"user_agent": "kubejam"})
    creating = await hangs(client.post(MAPS, configmap(data={"k": "x" * 200_000})))
    assert not await http2.journal(user_agent="kubejam", verb="create")
    await http2.remove(rule)
    assert len((await creating)["data"]["k"]) == 200_000


@pytest.mark.parametrize(("mode", "error"), [("fin", EOFError), ("rst", ConnectionResetError)])
async def test_a_disconnect_is_a_fin_or_a_reset(http2, mode, error):
    await http2.add("disconnect", mode=mode)
    endpoint = http2.server.access().endpoint
    endpoint.tls.set_alpn_protocols(["http/1.1"])
    reader, writer = await asyncio.open_connection(endpoint.host, endpoint.port, ssl=endpoint.tls)
    writer.write(b"GET /version HTTP/1.1\r\nhost: x\r\n\r\n")
    with pytest.raises(error):
        await reader.readexactly(1)
    writer.transport.abort()


async def test_a_disconnect_keeps_its_client_out_for_a_while(stage):
    watch = await stage.watch()
    rule = await stage.add("disconnect", at="now", match=TESTED, refuse_for="1m")
    await watch.ends(cleanly=False)
    with broken():
        await stage.client.get(MAPS)
    assert await stage.fired(rule) == 1
    await stage.remove(rule)
    assert (await stage.client.get(MAPS)).status_code == 200


@pytest.mark.parametrize("fault", ["disconnect", "blackhole", "reset_stream", "goaway", "delay"])
async def test_a_rule_is_answered_before_it_strikes_the_connection_that_brought_it(stage, fault):
    await (client := await stage.go_client()).watch(MAPS, {})
    assert (await client.post(FAULTS, {"fault": fault}))["fired"] == 1


async def test_a_graceful_goaway_lets_its_request_finish_and_moves_the_next(stage):
    client = await stage.go_client() if stage.protocol == "HTTP/2" else stage.client
    await stage.add("goaway", times=1)
    for _ in range(3):
        await client.get(MAPS)
    entries = await stage.journal(user_agent="*")
    assert [(e["status"], e["state"]) for e in entries] == [(200, "complete")] * 3
    assert entries[0]["connection"] != entries[1]["connection"] == entries[2]["connection"]


async def test_a_goaway_with_an_error_code_closes_at_once(http2):
    await http2.add("goaway", code="ENHANCE_YOUR_CALM")
    with pytest.raises(httpx.RemoteProtocolError, match="error_code:11"):
        await http2.client.get(MAPS)


async def test_a_reset_comes_after_the_200(stage):
    await stage.add("reset_stream", match=WATCHES)
    watch = await stage.watch()
    await watch.ends(cleanly=False)
    assert watch.response.status_code == 200
    assert [e["state"] for e in await stage.journal()] == ["reset"]


async def test_a_reset_costs_one_stream_and_a_refused_one_is_sent_again(http2):
    client = await http2.go_client()
    stream = await client.watch(MAPS, {})
    await http2.add("reset_stream", match=WATCHES, code="CANCEL")
    with pytest.raises(StreamReset, match="CANCEL"):
        await stream.read()
    await http2.add("reset_stream", code="REFUSED_STREAM", times=1)
    await client.post(MAPS, configmap())
    assert [e["status"] for e in await http2.journal(user_agent="kubejam", verb="create")] == [0, 201]
    assert client.pool.dialled == 1


@pytest.mark.parametrize("connected_first", [True, False])
async def test_watches_starve_other_calls_under_max_streams(http2, connected_first):
    client = client_with(http2, GO_1_11)
    if connected_first:
        await client.get(MAPS)
    rule = await http2.add("max_streams", limit=2)
    await asyncio.gather(client.watch(MAPS, {}), client.watch(MAPS, {}))
    listing = await hangs(client.get(MAPS))
    assert repr(client.pool) == "<Pool 2/2 streams, 1 waiting>"
    await http2.remove(rule)
    await listing
    assert client.pool.connections[0].limit == 100


async def test_an_idle_timeout_cuts_a_quiet_watch(stage):
    watch = await stage.watch()
    started = time.monotonic()
    await stage.add("idle_timeout", match=TESTED, after_idle="100ms", mode="rst")
    await watch.ends(cleanly=False)
    assert time.monotonic() - started >= 0.1
    assert [e["faults"] for e in await stage.journal()] == [["idle_timeout"]]


async def test_pings_keep_a_connection_from_an_idle_timeout(virtual_time, http2):
    quiet, pinging = client_with(http2), client_with(http2, health_check=HealthCheck(10, 10))
    streams = [await client.watch(MAPS, {}) for client in (quiet, pinging)]
    rule = await http2.add("idle_timeout", match=WATCHES, after_idle="30s")
    await asyncio.sleep(45)
    await http2.create("a")
    assert b"ADDED" in await streams[1].read()
    late = await hangs(streams[0].read())
    assert await http2.fired(rule) == 1
    await http2.remove(rule)
    assert b"ADDED" in await late


async def test_a_restart_cuts_watches_answers_503_and_forgets_history(stage):
    version = await stage.create("a")
    watch = await stage.watch()
    rule = await stage.add("restart", duration="1m")
    await watch.ends(cleanly=False)
    warming = await stage.client.get(MAPS)
    assert (warming.status_code, warming.headers["retry-after"]) == (503, "1")
    await stage.remove(rule)
    await (await stage.watch(resourceVersion=version)).until("ERROR")
    await (await stage.watch()).until("a")
