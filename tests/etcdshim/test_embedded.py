import asyncio

from kubejam_apiserver.storage.compactor import compact_periodically
from kubejam_etcdshim.api import FROM_KEY, Put, Range, prefix_end
from kubejam_etcdshim.embedded import EmbeddedEtcd
from tests.etcdshim.test_model import Listener


async def test_a_lease_takes_its_keys_with_it_in_one_revision(virtual_time):
    etcd, listener = EmbeddedEtcd(), Listener(b"", FROM_KEY, 0)
    lease = await etcd.grant_lease(60)
    await etcd.txn([], [Put(b"a", b"", lease), Put(b"b", b"", lease), Put(b"c", b"")])
    etcd.watch(b"", FROM_KEY, 0, listener)
    await asyncio.sleep(61)
    assert [(e.kv.key, e.deleted, e.kv.mod_revision) for e in listener.events] == [
        (b"a", True, 3),
        (b"b", True, 3),
    ]
    assert (await etcd.range(Range(b"", FROM_KEY))).total == 1


async def test_a_watcher_that_writes_does_not_reorder_events_for_the_others():
    etcd, plain = EmbeddedEtcd(), Listener(b"", FROM_KEY, 0)

    class Writing(Listener):
        def on_events(self, events, revision):
            if revision == 2:
                etcd.store.txn([], [Put(b"second", b"")])

    etcd.watch(b"", FROM_KEY, 0, Writing(b"", FROM_KEY, 0))
    etcd.watch(b"", FROM_KEY, 0, plain)
    await etcd.txn([], [Put(b"first", b"")])
    assert [event.kv.key for event in plain.events] == [b"first", b"second"]


async def test_the_compactor_keeps_one_interval_of_history(virtual_time):
    etcd = EmbeddedEtcd()
    await etcd.txn([], [Put(b"a", b"1")])
    compactor = asyncio.create_task(compact_periodically(etcd, 300))
    await asyncio.sleep(100)
    await etcd.txn([], [Put(b"a", b"2")])
    await asyncio.sleep(300)
    compactor.cancel()
    assert repr(etcd.store) == "<Store 1 keys, revisions 2..3>"


def test_a_prefix_becomes_a_range():
    assert [prefix_end(p) for p in (b"/a/", b"a\xff", b"\xff")] == [b"/a0", b"b", FROM_KEY]


async def test_past_its_bound_the_oldest_leases_end_early_unless_they_may_be_in_use(virtual_time):
    etcd = EmbeddedEtcd(most_leased_keys=2)
    for key, pause in ((b"a", 0), (b"b", 70), (b"c", 0), (b"d", 0), (b"e", 0), (b"f", 0)):
        await etcd.txn([], [Put(key, b"", await etcd.grant_lease(3600))])
        await asyncio.sleep(pause)
    assert [kv.key for kv in (await etcd.range(Range(b"", FROM_KEY))).kvs] == [b"c", b"d", b"e", b"f"]
    await etcd.aclose()
