"""The store behind the client interface, in this process. No call ever suspends."""

import math
from collections.abc import Sequence

from kubejam_etcdshim.api import Compare, Operation, Range, RangeResult, TxnResult, Watch, Watcher
from kubejam_etcdshim.leases import Leases
from kubejam_etcdshim.mvcc import Store
from kubejam_etcdshim.watches import WatchHub

HISTORY_BYTES = 128 << 20
"""When history grows past this, the older half of the revisions is compacted without waiting to be asked."""


class EmbeddedEtcd:
    reports_progress = True

    def __init__(self, most_leased_keys: float = math.inf) -> None:
        self.store = Store()
        self.watches = WatchHub(self.store)
        self.leases = Leases(self.store, most_leased_keys)

    def commit(
        self, compares: Sequence[Compare], success: Sequence[Operation], failure: Sequence[Operation] = ()
    ) -> TxnResult:
        store = self.store
        if store.history_bytes > HISTORY_BYTES and store.compact_revision < store.revision:
            store.compact((store.compact_revision + store.revision + 1) // 2)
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
