import httpx
import pytest

from kubejam_wire.client.pool import GO_1_11
from kubejam_wire.client.transport import PoolTransport
from tests.waiting import eventually


@pytest.fixture
async def site(virtual_time, serve):
    return await serve(max_streams=2)


@pytest.fixture
async def http(site, stack):
    client = httpx.AsyncClient(base_url=site.url, transport=PoolTransport(site.pool(GO_1_11)))
    return await stack.enter_async_context(client)


async def test_an_ordinary_request(http):
    response = await http.post("/echo", json={"a": 1})
    assert (response.http_version, response.json()) == ("HTTP/2", {"a": 1})
    assert response.extensions["stream_wait"] > 0


async def test_a_full_pool_honours_the_pool_timeout_and_closing_frees_a_stream(site, http):
    async with http.stream("GET", "/watch"), http.stream("GET", "/watch"):
        with pytest.raises(httpx.PoolTimeout):
            await http.get("/ok")
    assert (await http.get("/ok")).text == "ok"
    await eventually(lambda: not site.app.watches)


async def test_a_read_timeout_spares_the_other_streams(site, http):
    async with http.stream("GET", "/watch") as watch:
        with pytest.raises(httpx.ReadTimeout):
            await http.get("/hang")
        site.app.watches[0].end(b"event")
        assert await watch.aread() == b"event"


async def test_a_url_for_another_server_is_refused(http):
    with pytest.raises(httpx.UnsupportedProtocol, match="reaches only"):
        await http.get("https://localhost:1/ok")


async def test_a_server_that_is_gone_is_a_connect_error(site, http):
    await site.listener.aclose()
    with pytest.raises(httpx.ConnectError, match="connection refused"):
        await http.get("/ok")
