"""The plain HTTP requests that etcd answers on its gRPC port."""

import asyncio

import httpx

from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.front import VERSION, Front


async def test_probes_get_etcds_answers_over_http1():
    async with Front(EmbeddedEtcd()) as front, httpx.AsyncClient(base_url=front.url, trust_env=False) as http:
        assert (await http.get("/health?serializable=true")).json() == {"health": "true", "reason": ""}
        assert (await http.get("/readyz")).text == "ok\n"
        assert (await http.get("/version")).json()["etcdserver"] == VERSION
        assert (await http.post("/health")).status_code == 405
        assert (await http.get("/other")).status_code == 404


async def test_a_client_that_has_not_chosen_a_protocol_is_dropped_at_shutdown():
    async with Front(EmbeddedEtcd()) as front, httpx.AsyncClient(trust_env=False) as http:
        reader, writer = await asyncio.open_connection("127.0.0.1", front.listener.port)
        await http.get(f"{front.url}/health")  # The earlier connection has been accepted by now.
    assert await reader.read() == b""
    writer.close()
