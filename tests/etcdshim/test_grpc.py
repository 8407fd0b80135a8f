"""The client against the front, over a real connection."""

import asyncio
import random
from contextlib import aclosing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubejam_etcdshim import api, embedded
from kubejam_etcdshim.api import FROM_KEY, Compare, Delete, Put, Range, Relation
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc import messages
from kubejam_etcdshim.grpc.channel import Channel
from kubejam_etcdshim.grpc.client import RemoteEtcd, trusts_progress
from kubejam_etcdshim.grpc.front import Front
from kubejam_etcdshim.grpc.protocol import Code, Deframer, GrpcError, frame
from kubejam_wire.client.endpoint import Endpoint
from tests.waiting import eventually


class Heard:
    def __init__(self):
        self.revisions, self.progress, self.error = [], 0, None

    def on_events(self, events, revision):
        self.revisions += [event.kv.mod_revision for event in events]
        self.progress = revision

    def on_cancel(self, error):
        self.error = error


@pytest.fixture
async def etcd(stack):
    return await stack.enter_async_context(aclosing(EmbeddedEtcd()))


@pytest.fixture
async def front(stack, etcd):
    return await stack.enter_async_context(Front(etcd))


@pytest.fixture
def dial(stack, front):
    def dial(*other_ports, max_streams=0, **options):
        endpoints = [Endpoint("127.0.0.1", port, None) for port in (*other_ports, front.listener.port)]
        client = RemoteEtcd(Channel(endpoints, max_streams), reports_progress=True, **options)
        stack.push_async_callback(client.aclose)
        return client

    return dial


def put(etcd, count=1, value=b"v"):
    for _ in range(count):
        etcd.commit([], [Put(b"a", value)])


def cut(front):
    for link in list(front.listener.links):
        link.abort()


def watchers(front):
    return sorted(len(stream.watchers) for stream in front.watch_streams)


async def test_random_calls_give_what_they_give_in_process(dial):
    rng, remote, local = random.Random(1), dial(), EmbeddedEtcd()

    async def outcome(client, method, *args):
        try:
            result = await getattr(client, method)(*args)
        except api.EtcdError as error:
            return type(error)
        return (result.succeeded, result.revision, result.results[0].revision) if method == "txn" else result

    for _ in range(300):
        key, end = rng.choice([b"a", b"b", b"c"]), rng.choice([b"", b"c", FROM_KEY])
        revision = rng.randrange(local.store.revision + 2)
        compare = Compare(key, rng.choice(["version", "mod_revision"]), revision, rng.choice([*Relation]))
        call = rng.choice(
            [
                ("range", Range(key, end, rng.randrange(3), revision)),
                ("txn", [compare], [Put(key, rng.randbytes(2))], [Delete(key, end)]),
                ("compact", revision // 2),
            ]
        )
        assert await outcome(remote, *call) == await outcome(local, *call), call


async def test_a_watch_resumes_after_its_connection_is_cut_and_misses_nothing(dial, etcd, front):
    heard = Heard()
    put(etcd, 5, b"x" * 400_000)  # A replay of several messages.
    dial().watch(b"a", b"", 2, heard)
    for _ in range(3):
        await eventually(lambda: heard.progress == etcd.store.revision)
        put(etcd)
        cut(front)
        put(etcd, 2)
    await eventually(lambda: heard.progress == etcd.store.revision)
    assert heard.revisions == list(range(2, 16))


async def test_a_watch_that_cannot_resume_is_told_why(dial, etcd, front):
    heard = Heard()
    dial().watch(b"a", b"", 0, heard)
    await eventually(lambda: watchers(front) == [1])
    put(etcd)
    await eventually(lambda: heard.revisions)
    cut(front)
    put(etcd, 3)
    etcd.store.compact(5)
    assert (await eventually(lambda: heard.error)).compact_revision == 5
    await eventually(lambda: not front.watch_streams)


async def test_progress_comes_after_the_events_that_it_covers(dial, etcd):
    heard = Heard()
    watch = dial().watch(b"a", b"", 2, heard)
    put(etcd)
    await eventually(lambda: heard.revisions)
    put(etcd)
    etcd.commit([], [Put(b"other", b"")])
    watch.request_progress()
    await eventually(lambda: heard.progress == 4)
    assert heard.revisions == [2, 3]


@pytest.mark.parametrize(("shared", "left"), [(False, [0, 0, 0]), (True, [0])])
async def test_only_a_watcher_that_leaves_unconfirmed_orphans_its_stream(dial, front, shared, left):
    client = dial(shares_streams=shared)
    watch = client.watch(b"a", b"", 0, Heard())
    await eventually(lambda: watch.id is not None)
    watch.cancel()
    await eventually(lambda: not front.watch_streams)
    for _ in range(3):
        client.watch(b"a", b"", 0, Heard()).cancel()
    await eventually(lambda: watchers(front) == left)
    cut(front)
    await eventually(lambda: watchers(front) == left)


async def test_a_call_waits_unsent_while_watches_hold_every_stream(dial, front):
    client = dial(max_streams=2, shares_streams=False)
    watches = [client.watch(b"a", b"", 0, Heard()) for _ in range(2)]
    await eventually(lambda: all(watch.id is not None for watch in watches))
    call = asyncio.create_task(client.range(Range(b"a")))
    await eventually(lambda: client.channel._pools[0].waiting == 1)
    watches[0].cancel()
    assert (await call).revision == 1 and len(front.listener.links) == 1


async def test_a_member_that_is_down_is_passed_over(dial):
    async with Front(EmbeddedEtcd()) as gone:
        port = gone.listener.port
    assert (await dial(port).txn([], [Put(b"a", b"")])).revision == 2


async def test_a_write_whose_reply_is_lost_is_not_sent_again(dial, etcd, front):
    class Cutting(Heard):
        def on_events(self, events, revision):
            cut(front)

    etcd.watch(b"a", b"", 0, Cutting())
    with pytest.raises(api.CallFailed) as failure:
        await dial().txn([], [Put(b"a", b"")])
    assert failure.value.in_doubt and etcd.store.revision == 2


async def test_a_lease_expires_over_the_wire(virtual_time, dial):
    client = dial()
    await client.txn([], [Put(b"a", b"", await client.grant_lease(20))])
    await asyncio.sleep(21)
    assert not (await client.range(Range(b"a"))).kvs
    with pytest.raises(api.LeaseNotFound):
        await client.txn([], [Put(b"a", b"", 12345)])


@pytest.mark.parametrize(
    ("method", "message", "code"),
    [
        ("KV/Range", b"", Code.INVALID_ARGUMENT),
        ("KV/Range", b"\xff\xff", Code.INTERNAL),
        ("KV/Put", messages.new("PutRequest", key=b"a", value=bytes(1_800_000)), Code.INVALID_ARGUMENT),
        ("KV/Put", bytes(2_500_000), Code.RESOURCE_EXHAUSTED),
        ("KV/Txn", messages.new("TxnRequest", compare=[{"key": b"a", "target": 9}]), Code.INVALID_ARGUMENT),
        ("KV/Txn", messages.new("TxnRequest", success=[{}]), Code.UNIMPLEMENTED),
        ("Watch/Watch", b"\xff\xff", Code.INTERNAL),
        ("Auth/UserAdd", b"", Code.UNIMPLEMENTED),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_call_is_refused_and_the_connection_lives(dial, front, method, message, code):
    client = dial()
    with pytest.raises(GrpcError) as failure:
        await client.channel.call(method, message, repeatable=True)
    assert failure.value.code == code
    assert await client.version() and client.channel._pools[0].dialled == 1


@given(st.lists(st.binary(max_size=20), max_size=5), st.integers(1, 30))
def test_messages_are_found_however_the_body_is_cut(sent, size):
    body, deframer = b"".join(map(frame, sent)), Deframer()
    assert [m for at in range(0, len(body), size) for m in deframer.feed(body[at : at + size])] == sent


def test_history_is_bounded_without_any_compactor(monkeypatch):
    monkeypatch.setattr(embedded, "HISTORY_BYTES", 100_000)
    etcd = EmbeddedEtcd()
    put(etcd, 1000, bytes(1000))
    assert 40_000 < etcd.store.history_bytes < 102_000


@pytest.mark.parametrize("version", ["3.4.16", "3.5.12", "3.3.99", "", "junk"])
def test_the_progress_of_an_old_etcd_is_not_trusted(version):
    assert not trusts_progress(version)
    assert all(map(trusts_progress, ["3.4.31", "3.5.13", "3.6.0-rc.1"]))
