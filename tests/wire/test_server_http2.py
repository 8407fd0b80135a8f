"""Each test is a way in which stock hypercorn or h2 fails a server that holds watches."""

import asyncio
import socket
import threading
from dataclasses import replace

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from kubejam_base.errors import CannotRun
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener
from kubejam_wire.tls import client_context, load_identity
from tests.waiting import eventually
from tests.wire.conftest import App
from tests.wire.peer import Peer


async def hold(site, peer, count):
    expected = len(site.app.watches) + count
    streams = [peer.open("/watch") for _ in range(count)]
    await eventually(lambda: len(site.app.watches) == expected and streams[-1] in peer.status)
    return streams


async def test_the_settings_are_those_of_the_real_server(serve):
    settings = (await (await serve()).peer()).h2.remote_settings
    assert settings.max_concurrent_streams == 100
    assert settings.initial_window_size == settings.max_frame_size == 262144


async def test_one_stream_too_many_is_reset_and_the_connection_lives(serve):
    site = await serve(max_streams=250)
    peer = await site.peer()
    streams = await hold(site, peer, 250)
    extra = peer.open("/ok")
    await eventually(lambda: extra in peer.resets)
    assert peer.resets == {extra: ErrorCodes.PROTOCOL_ERROR}
    site.app.watches[0].write(b"still here")
    await eventually(lambda: peer.bodies[streams[0]] == b"still here")
    peer.cancel(streams[1])
    assert await peer.get() == 200
    assert peer.goaway is None


async def test_before_the_client_has_acknowledged_the_limit_the_extra_stream_is_refused(serve):
    site = await serve(max_streams=2)
    peer = await site.peer(reading=False)
    *_, extra = (peer.open("/watch") for _ in range(3))
    await eventually(lambda: len(site.app.watches) == 2)
    peer.start_reading()
    await eventually(lambda: peer.resets)
    assert peer.resets == {extra: ErrorCodes.REFUSED_STREAM}


async def test_a_watch_outlives_a_thousand_requests_beside_it(serve):
    site = await serve()
    peer = await site.peer()
    (watch,) = await hold(site, peer, 1)
    assert {await peer.get() for _ in range(1100)} == {200}
    site.app.watches[0].write(b"event")
    await eventually(lambda: peer.bodies[watch] == b"event")
    assert peer.goaway is None


async def test_cancelled_watches_leave_nothing_behind(serve):
    site = await serve()
    peer = await site.peer()
    tasks = asyncio.all_tasks()
    for _ in range(30):
        for stream in await hold(site, peer, 50):
            peer.cancel(stream)
        await eventually(lambda: not site.app.watches)
    assert await peer.get() == 200
    framer = site.link.http.connection
    assert (framer.streams, framer._closed_streams, site.link.http.exchanges) == ({}, {}, {})
    await eventually(lambda: asyncio.all_tasks() == tasks)


async def test_thousands_of_idle_watches_need_no_task(serve):
    site = await serve(max_streams=3000)
    peer = await site.peer()
    tasks = asyncio.all_tasks()
    await hold(site, peer, 2000)
    assert await peer.get() == 200
    await eventually(lambda: asyncio.all_tasks() == tasks)
    assert repr(site.link) == "<Link HTTP/2 2000 streams>"


async def test_a_request_never_visits_the_other_streams(serve):
    class Unwalkable(dict):
        def __iter__(self):
            raise AssertionError("a scan of every stream")

        items = values = __iter__

    site = await serve(max_streams=250)
    peer = await site.peer()
    await hold(site, peer, 249)
    http = site.link.http
    exchanges = http.exchanges
    http.connection.streams, http.exchanges = (Unwalkable(http.connection.streams), Unwalkable(exchanges))
    assert await peer.get() == 200
    http.exchanges = exchanges
    assert not hasattr(http, "priority")


async def test_events_for_many_watches_leave_in_one_write(serve, monkeypatch):
    site = await serve()
    peer = await site.peer()
    streams = await hold(site, peer, 100)
    transport, writes = site.link._transport, []
    write = transport.write
    monkeypatch.setattr(transport, "write", lambda data: (writes.append(data), write(data)))
    for watch in site.app.watches:
        watch.write(b"event")
    await eventually(lambda: all(peer.bodies[stream] for stream in streams))
    assert len(writes) == 1


async def test_a_watcher_that_does_not_read_is_ended_after_a_bounded_backlog(serve):
    site = await serve(max_backlog=100_000)
    peer = await site.peer(crediting=False)
    (stream,) = await hold(site, peer, 1)
    (watch,) = site.app.watches
    for number in range(1000):
        watch.write(b"%999d\n" % number)
    assert watch.ended and watch.backlog <= 101_000
    assert await peer.get() == 200, "a stalled stream must not block the others"
    peer.h2.increment_flow_control_window(1 << 20, stream)
    peer.flush()
    await eventually(lambda: stream in peer.ended)
    numbers = [int(line) for line in peer.bodies[stream].splitlines()]
    assert numbers == list(range(len(numbers))) and 100 < len(numbers) < 200


async def test_a_lazy_body_is_drawn_no_faster_than_the_socket_takes_it(serve):
    site = await serve()
    peer = await site.peer(reading=False)
    peer.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 1 << 30})
    stream = peer.open("/watch")
    (watch,) = await eventually(lambda: site.app.watches)
    chunks = iter(range(600))
    watch.write_lazily(b"x" * 65536 for _ in chunks)
    watch.end()
    await eventually(lambda: site.link._congested)
    assert chunks.__length_hint__() > 200
    peer.bodies[stream] = bytearray()
    peer.start_reading()
    await eventually(lambda: stream in peer.ended, timeout=60)
    assert len(peer.bodies[stream]) == 600 * 65536


async def test_an_empty_chunk_of_a_lazy_body_gives_others_a_turn(serve):
    site = await serve()
    peer = await site.peer()
    stream = peer.open("/watch")
    (watch,) = await eventually(lambda: site.app.watches)
    others = []

    def chunks():
        asyncio.get_running_loop().call_soon(others.append, b"after the other")
        yield b""
        yield from others

    peer.bodies[stream] = bytearray()
    watch.write_lazily(chunks())
    watch.end()
    await eventually(lambda: stream in peer.ended)
    assert peer.bodies[stream].endswith(b"after the other")


async def test_a_body_larger_than_the_window_arrives_whole(serve):
    peer = await (await serve()).peer()
    stream = peer.open("/big/1000000")
    await eventually(lambda: stream in peer.ended)
    assert len(peer.bodies[stream]) == 1_000_000


async def test_a_body_that_comes_after_an_early_reply_is_discarded(serve):
    site = await serve()
    peer = await site.peer()
    stream = peer.open("/deny", "POST", end=False)
    await eventually(lambda: stream in peer.ended)
    peer.send(stream, b"late", end=True)
    assert (peer.status[stream], await peer.get(), peer.resets) == (403, 200, {})
    assert not site.link.http.exchanges


async def test_a_body_that_nobody_reads_does_not_hang_the_connection(serve):
    peer = await (await serve()).peer()
    stream = peer.open("/hang", "POST", end=False)
    for _ in range(50):
        peer.send(stream, b"x" * 100)
    assert await peer.get() == 200


async def test_a_body_past_the_limit_is_not_kept(serve):
    peer = await (await serve(max_body=1000)).peer()
    stream = peer.open("/echo", "POST", end=False)
    peer.send(stream, b"x" * 1001)
    await eventually(lambda: peer.status.get(stream) == 413)


@pytest.mark.parametrize("path", ["/hang", "/big/5000000", "/watch"])
async def test_a_connection_dropped_mid_request_leaks_no_task(serve, path):
    site = await serve()
    tasks = asyncio.all_tasks()
    peer = await site.peer(crediting=False)
    peer.open(path)
    await eventually(lambda: site.link.http.exchanges)
    await peer.aclose()
    await eventually(lambda: asyncio.all_tasks() == tasks and not site.listener.links)
    assert (site.app.watches, site.app.hanging) == ([], 0)


async def test_an_exception_mid_response_resets_that_stream(serve, caplog):
    peer = await (await serve()).peer()
    stream = peer.open("/crash")
    await eventually(lambda: peer.resets == {stream: ErrorCodes.INTERNAL_ERROR})
    assert await peer.get() == 200
    assert "on purpose" in caplog.text
    caplog.clear()


@pytest.mark.parametrize(("path", "length"), [("", "4"), ("/echo", "many"), ("/echo", "3"), ("/echo", "5")])
async def test_a_malformed_request_costs_only_its_stream(serve, path, length):
    peer = await (await serve()).peer()
    stream = peer.open(path, "POST", end=False, headers=[("content-length", length)])
    peer.send(stream, b"body", end=True)
    await eventually(lambda: peer.resets == {stream: ErrorCodes.PROTOCOL_ERROR})
    assert await peer.get() == 200


async def test_a_client_that_shrinks_the_header_table_is_understood(serve):
    peer = await (await serve()).peer()
    peer.h2.update_settings({SettingCodes.HEADER_TABLE_SIZE: 0})
    assert [await peer.get(), await peer.get()] == [200, 200]


async def test_shutdown_says_goaway_and_ends_each_watch(serve):
    site = await serve()
    peer = await site.peer()
    streams = await hold(site, peer, 3)
    await site.listener.aclose()
    await eventually(lambda: peer.closed)
    assert (peer.goaway, peer.ended) == (ErrorCodes.NO_ERROR, set(streams))


async def test_shutdown_does_not_wait_for_a_silent_peer(virtual_time, serve):
    site = await serve()
    peer = await site.peer(reading=False)
    peer.open("/watch")
    await eventually(lambda: site.app.watches)
    peer.writer.transport.pause_reading()
    async with asyncio.timeout(2):
        await site.listener.aclose()
    assert not site.listener.links


async def test_only_a_connection_without_streams_idles_out_and_it_gets_a_goaway(virtual_time, serve):
    site = await serve()
    idle, watching = await site.peer(), await site.peer()
    (stream,) = await hold(site, watching, 1)
    await asyncio.sleep(80)
    idle.h2.ping(b"12345678")
    idle.flush()
    await eventually(lambda: idle.pongs)
    await asyncio.sleep(3600)
    assert (idle.goaway, idle.closed) == (ErrorCodes.NO_ERROR, True)
    site.app.watches[0].write(b"an hour later")
    await eventually(lambda: watching.bodies[stream])


async def test_the_handler_sees_the_client_certificate(serve, authority):
    site = await serve()
    tls = client_context(authority.pem)
    load_identity(tls, authority.client_identity("jo", ["devs"]))
    site.endpoint = replace(site.endpoint, tls=tls)
    peer = await site.peer()
    await peer.get("/whoami")
    assert peer.bodies[1] == b"devs,jo"


async def test_accepted_sockets_do_not_wait_for_nagle(serve):
    site = await serve()
    await site.peer()
    accepted = site.link.writer.get_extra_info("socket")
    assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_it_serves_from_a_thread(authority):
    statuses = []

    async def serve_one():
        tls = authority.server_context(["127.0.0.1"])
        listener = Listener(App(), tls, "127.0.0.1", 0, Limits())
        await listener.start()
        peer = await Peer.connect(Endpoint("127.0.0.1", listener.port, client_context(authority.pem)))
        statuses.append(await peer.get())
        await peer.aclose()
        await listener.aclose()

    thread = threading.Thread(target=lambda: asyncio.run(serve_one()))
    thread.start()
    thread.join()
    assert statuses == [200]


async def test_a_port_in_use_is_named(serve, authority):
    port = (await serve()).listener.port
    with pytest.raises(CannotRun, match=f"port {port}: Address already in use"):
        Listener(App(), authority.server_context(["x"]), "127.0.0.1", port, Limits())
