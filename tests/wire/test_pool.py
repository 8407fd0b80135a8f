"""Go's choices, and the ways in which stock httpx fails a client that holds watches."""

import asyncio
import itertools
import random
import socket
import statistics
from dataclasses import replace
from types import SimpleNamespace

import pytest

from kubejam_wire.client.connection import HealthCheck
from kubejam_wire.client.errors import ConnectionLost, DialError, StreamReset
from kubejam_wire.client.pool import GO_1_11, GO_1_12, GO_CURRENT, NoRoom, Pool, choose
from kubejam_wire.client.stream import Request
from kubejam_wire.framing import ErrorCode
from kubejam_wire.pki import Authority
from kubejam_wire.tls import client_context
from tests.waiting import eventually

WATCH, OK = Request("GET", "/watch"), Request("GET", "/ok")


async def established(pool, count):
    streams = [pool.submit(WATCH) for _ in range(count)]
    for stream in streams:
        await stream.response()
    return streams


async def fetch(pool, request=OK):
    with pool.submit(request) as stream:
        await stream.response()
        return await stream.read_all()


@pytest.mark.parametrize(
    ("policy", "connections", "expected"),
    [
        (GO_1_11, [], NoRoom.DIAL),
        (GO_1_11, [(249, 250)], 0),
        (GO_1_11, [(250, 250)], NoRoom.WAIT),
        (GO_1_11, [(1, 250, True)], NoRoom.DIAL),
        (GO_1_12, [(248, 250)], 0),
        (GO_1_12, [(249, 250)], NoRoom.DIAL),
        (GO_1_12, [(0, 1)], 0),
        (GO_CURRENT, [(249, 250)], 0),
        (GO_CURRENT, [(250, 250), (7, 250), (0, 250)], 1),
        (GO_CURRENT, [(0, 0)], NoRoom.WAIT),
    ],
)
def test_use_wait_or_dial(policy, connections, expected):
    known = [SimpleNamespace(streams=range(c[0]), limit=c[1], draining=len(c) > 2) for c in connections]
    assert choose(policy, known) is (expected if isinstance(expected, NoRoom) else known[expected])


async def test_a_waiting_pool_uses_the_servers_whole_limit_and_then_sends_nothing(serve):
    site = await serve(max_streams=250)
    pool = site.pool(GO_1_11)
    streams = await established(pool, 250)
    starved = pool.submit(OK)
    await eventually(lambda: pool.first_full)
    assert repr(pool) == "<Pool 250/250 streams, 1 waiting>"
    assert (pool.dialled, len(site.link.http.exchanges)) == (1, 250)
    streams[0].cancel()
    await starved.response()
    assert starved.status == 200 and pool.longest_wait >= starved.waited > 0


@pytest.mark.parametrize(
    ("policy", "expected"), [(GO_1_12, "9/10 9/10 7/10"), (GO_CURRENT, "10/10 10/10 5/10")]
)
async def test_a_dialling_pool_shares_each_dial(serve, policy, expected):
    pool = (await serve(max_streams=10)).pool(policy)
    await established(pool, 25)
    assert (repr(pool), pool.dialled) == (f"<Pool {expected} streams, 0 waiting>", 3)
    assert pool.first_full is None


async def test_waiters_win_streams_in_a_seeded_random_order(serve):
    site = await serve(max_streams=5)

    async def winners(seed):
        pool = site.pool(GO_1_11, rng=random.Random(seed))
        streams = [pool.submit(WATCH) for _ in range(40)]
        await eventually(lambda: pool.full)
        return [index for index, stream in enumerate(streams) if not stream.waiting]

    assert await winners(1) == await winners(1) != await winners(2) != [0, 1, 2, 3, 4]


async def test_a_full_connection_serves_most_pairs_in_order_as_go_does(serve):
    """Go 1.11 served 76% of the pairs of 10 waiting requests in order, and 66% of those of 50."""
    pool = (await serve(max_streams=1)).pool(GO_1_11, rng=random.Random(1))
    in_order = []
    for _ in range(8):
        (holder,) = await established(pool, 1)
        waiting = [pool.submit(OK) for _ in range(25)]
        await asyncio.sleep(0)
        holder.cancel()
        await asyncio.gather(*(stream.read_all() for stream in waiting))
        in_order += [first.id < second.id for first, second in itertools.combinations(waiting, 2)]
    assert 0.64 < statistics.mean(in_order) < 0.78


async def test_after_a_reconnect_the_first_request_wins_and_its_successor_half_the_time(serve):
    """In Go 1.11, the first got a stream in 58 of 60 trials, and the second in 30."""
    pool = (await serve(max_streams=3)).pool(GO_1_11, rng=random.Random(1))
    wins = 0
    for _ in range(40):
        pool.close_all()
        first = pool.submit(OK)
        watches = [pool.submit(WATCH) for _ in range(30)]
        await first.read_all()
        second = pool.submit(OK)
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        wins += not second.waiting
        for stream in (second, *watches):
            stream.cancel()
    assert 13 <= wins <= 27


async def test_the_wait_of_a_request_that_gave_up_is_recorded(virtual_time, serve):
    pool = (await serve(max_streams=1)).pool(GO_1_11)
    await established(pool, 1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(fetch(pool), 30)
    assert pool.longest_wait >= 29 and pool.waiting == 0


async def test_closing_a_watch_frees_its_stream_at_the_server(serve):
    site = await serve(max_streams=250)
    pool = site.pool(GO_1_11)
    for _ in range(300):
        (stream,) = await established(pool, 1)
        stream.cancel()
    await eventually(lambda: not site.app.watches)
    assert pool.dialled == 1


async def test_responses_to_many_cancelled_requests_do_not_hurt_the_connection(serve):
    site = await serve(max_streams=2000)
    pool = site.pool()
    await fetch(pool)
    site.link._transport.pause_reading()
    streams = [pool.submit(Request("GET", "/big/100")) for _ in range(1500)]
    site.link._transport.resume_reading()
    await streams[0].response()
    for stream in streams:
        stream.cancel()
    assert (await fetch(pool), pool.dialled) == (b"ok", 1)


async def test_idle_watches_hold_up_neither_requests_nor_events(serve):
    site = await serve()
    pool = site.pool()
    watches = await established(pool, 10)
    readers = {watch: asyncio.create_task(watch.read()) for watch in watches}
    assert await fetch(pool) == b"ok"
    for exchange in list(site.app.watches):
        exchange.end(b"event")
    assert await asyncio.gather(*readers.values()) == [b"event"] * 10


@pytest.mark.parametrize("phase", ["dialling", "before headers", "mid-body"])
async def test_a_timeout_cancels_one_stream_and_spares_the_others(serve, phase):
    site = await serve()
    pool = site.pool()
    task = asyncio.create_task(fetch(pool, WATCH if phase == "mid-body" else Request("GET", "/hang")))
    if phase == "dialling":
        await asyncio.sleep(0)
    else:
        await eventually(lambda: site.app.hanging or site.app.watches)
    other = pool.submit(OK)
    task.cancel()
    await other.response()
    await eventually(lambda: not site.link.http.exchanges)
    assert (other.status, pool.dialled, site.app.hanging) == (200, 1, 0)


async def test_an_unread_stream_is_held_to_its_window_and_blocks_no_other(serve):
    site = await serve()
    pool = site.pool()
    unread = pool.submit(Request("GET", "/big/6000000"))
    await eventually(lambda: site.listener.links and site.link._stalled)
    assert await fetch(pool) == b"ok"
    assert len(await unread.read_all()) == 6_000_000


async def test_a_request_body_follows_flow_control(serve):
    body = random.Random(1).randbytes(2_000_000)
    assert await fetch((await serve()).pool(), Request("POST", "/echo", (), body)) == body


async def test_an_early_reply_ends_the_upload(serve):
    site = await serve()
    assert await fetch(site.pool(), Request("POST", "/deny", (), bytes(2_000_000))) == b"no"
    await eventually(lambda: not site.link.http.exchanges)


async def test_headers_larger_than_a_frame_are_continued(serve):
    request = Request("GET", "/ok", [("x-long", "v" * 600_000)])
    assert await fetch((await serve()).pool(), request) == b"ok"


async def test_goaway_drains_watches_and_moves_unhandled_requests(serve):
    site = await serve()
    pool = site.pool(GO_1_11)
    (watch,) = await established(pool, 1)
    site.link.http.go_away()
    assert await fetch(pool) == b"ok", "it was sent before the GOAWAY arrived, and then retried"
    assert [repr(c) for c in pool.connections] == [
        "<Connection 1/100 streams, draining>",
        "<Connection 0/100 streams>",
    ]
    site.app.watches[0].end(b"last event")
    assert await watch.read_all() == b"last event"
    assert len(pool.connections) == 1


async def test_a_refused_stream_is_retried_seven_times(virtual_time, serve):
    site = await serve()

    async def refuse(exchange, _):
        exchange.reset(ErrorCode.REFUSED_STREAM)

    site.app.ok = refuse
    stream = site.pool().submit(OK)
    with pytest.raises(StreamReset, match="REFUSED_STREAM"):
        await stream.response()
    assert stream.attempts == 8


async def test_closing_every_connection_ends_watches_and_redials_for_waiters(serve):
    pool = (await serve(max_streams=2)).pool(GO_1_11)
    watches = await established(pool, 2)
    waiter = pool.submit(OK)
    pool.close_idle()
    assert not watches[0].ended
    pool.close_all()
    with pytest.raises(ConnectionLost):
        await watches[0].read()
    await waiter.response()
    assert (waiter.status, pool.dialled) == (200, 2)


async def test_pings_keep_a_quiet_connection_and_find_a_dead_one(virtual_time, serve):
    site = await serve()
    (watch,) = await established(site.pool(health_check=HealthCheck(30, 15)), 1)
    await asyncio.sleep(300)
    assert not watch.ended
    site.link._transport.pause_reading()
    with pytest.raises(ConnectionLost, match="health-check PING"):
        await asyncio.wait_for(watch.read(), 60)


async def test_dial_failures_name_their_cause(serve):
    endpoint = (await serve()).endpoint
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for changed, cause in (
            (replace(endpoint, port=unused.getsockname()[1]), "connection refused"),
            (replace(endpoint, tls=client_context(Authority().pem)), "certificate is not trusted"),
            (replace(endpoint, server_name="elsewhere"), "Hostname mismatch"),
        ):
            pool = Pool(changed)
            with pytest.raises(DialError, match=cause) as failure:
                await fetch(pool)
            assert failure.value.refused == (cause == "connection refused")
            await pool.aclose()


async def test_pools_share_their_endpoints_tls_context(serve, monkeypatch):
    site = await serve()
    monkeypatch.setattr("ssl.SSLContext.__new__", None)
    assert [await fetch(site.pool()) for _ in range(3)] == [b"ok"] * 3
