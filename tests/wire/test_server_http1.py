import asyncio
import socket
import ssl

import httpx
import pytest

from tests.waiting import eventually


@pytest.fixture
async def site(serve):
    return await serve(max_body=1_000_000)


@pytest.fixture
async def http(site, stack):
    tls = ssl.create_default_context(cadata=site.authority.pem)
    return await stack.enter_async_context(httpx.AsyncClient(base_url=site.url, verify=tls))


async def test_one_connection_serves_over_a_thousand_requests(site, http):
    response = await http.post("/echo", content=b"hello")
    assert (response.http_version, response.content) == ("HTTP/1.1", b"hello")
    link = site.link
    for _ in range(1010):
        await http.get("/ok")
    assert site.link is link


async def test_a_watch_streams_and_ends_when_the_client_leaves(site, http):
    async with http.stream("GET", "/watch") as response:
        lines = response.aiter_lines()
        site.app.watches[0].write(b"one\n")
        assert await anext(lines) == "one"
    await eventually(lambda: not site.app.watches and not site.listener.links)


@pytest.mark.parametrize(("path", "status"), [("/deny", 403), ("/echo", 413)])
async def test_an_early_reply_reaches_a_client_that_is_still_sending(site, http, path, status):
    assert (await http.post(path, content=b"x" * 5_000_000)).status_code == status
    link = site.link
    assert (await http.get("/ok")).status_code == 200
    assert site.link is link


async def test_a_large_body_survives_connection_close(http):
    response = await http.get("/big/20000000", headers={"connection": "close"})
    assert len(response.content) == 20_000_000


async def test_the_end_of_a_long_last_response_outlasts_the_usual_linger(site, http, monkeypatch):
    monkeypatch.setattr("kubejam_wire.server.connection._LINGER", 0)
    await http.get("/ok")
    site.link.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32768)
    assert len((await http.get("/big/250000", headers={"connection": "close"})).content) == 250_000


async def test_head_has_no_body(http):
    response = await http.head("/big/10")
    assert (response.headers["content-length"], response.content) == ("10", b"")
    assert (await http.get("/ok")).text == "ok"


async def test_an_exception_mid_response_cuts_the_connection(http, caplog):
    with pytest.raises(httpx.RemoteProtocolError):
        await http.get("/crash")
    caplog.clear()


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"GET /ok HTTP/1.1\r\nHost: x\r\n\r\nGET /deny HTTP/1.0\r\n\r\n", [b"200", b"403"]),
        (b"nonsense\r\n\r\n", [b"400"]),
    ],
)
async def test_raw_requests(site, sent, statuses):
    tls = ssl.create_default_context(cadata=site.authority.pem)
    reader, writer = await asyncio.open_connection("127.0.0.1", site.listener.port, ssl=tls)
    writer.write(sent)
    replies = (await reader.read()).split(b"HTTP/1.1 ")[1:]
    writer.transport.abort()
    assert [reply[:3] for reply in replies] == statuses
