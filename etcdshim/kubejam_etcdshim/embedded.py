"""The store behind the client interface, in this process. No call ever suspends."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kubejam_etcdshim.api import (
    FROM_KEY,
    Compare,
    KeyValue,
    Operation,
    Range,
    RangeResult,
    TxnResult,
    Watch,
    Watcher,
)
from kubejam_etcdshim.leases import Leases
from kubejam_etcdshim.mvcc import Store
from kubejam_etcdshim.watches import WatchHub

HISTORY_BYTES = 128 << 20
"""When history grows past this, the oldest revisions are compacted without waiting to be asked."""

_COMPACTED_AT_ONCE = 2000
_RESTORED_TTL = 3600


class Snapshot(NamedTuple):
    revision: int
    kvs: Sequence[KeyValue]

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self.kvs)} keys at revision {self.revision}>"


class EmbeddedEtcd:
    reports_progress = True

    def __init__(self, most_leased_keys: float = math.inf) -> None:
        self._most_leased_keys = most_leased_keys
        self.store = Store()
        self.watches = WatchHub(self.store)
        self.leases = Leases(self.store, most_leased_keys)

    def snapshot(self, revision: int | None = None) -> Snapshot:
        """Return every key as it was at a revision, or as it is now."""
        revision = revision or self.store.revision
        return Snapshot(revision, self.store.range(Range(b"\0", FROM_KEY, revision=revision)).kvs)

    def restore(self, snapshot: Snapshot, bump: int = 0) -> None:
        """Replace the contents. The revision becomes the snapshot's plus `bump`. Open watches go silent."""
        self.leases.stop()
        self.store = Store()
        self.leases = Leases(self.store, self._most_leased_keys)
        lease = self.leases.grant(_RESTORED_TTL)
        kvs = (kv._replace(lease=lease) if kv.lease else kv for kv in snapshot.kvs)
        self.store.load(kvs, snapshot.revision + bump)
        self.watches = WatchHub(self.store)

    def commit(
        self, compares: Sequence[Compare], success: Sequence[Operation], failure: Sequence[Operation] = ()
    ) -> TxnResult:
        store = self.store
        if store.history_bytes > HISTORY_BYTES and store.compact_revision < store.revision:
            half = (store.revision - store.compact_revision + 1) // 2
            store.compact(store.compact_revision + min(half, _COMPACTED_AT_ONCE))
        return store.txn(compares, success, failure)

    async def range(self, request: Range) -> RangeResult:
        return self.store.range(request)

    async def txn(
        self, compares: Sequence[Compare], success: Sequence[Operation], failure: Sequence[Operation] = ()
    ) -> TxnResult:
        return self.commit(compares, success, failure)

    async def compact(self, revision: int) -> None:
        self.store.compact(revision)

    async def grant_lease(self, ttl: float) -> int:
        return self.leases.grant(ttl)

    def watch(self, key: bytes, end: bytes, start_revision: int, watcher: Watcher) -> Watch:
        return self.watches.add(key, end, start_revision, watcher)

    async def aclose(self) -> None:
        self.leases.stop()
