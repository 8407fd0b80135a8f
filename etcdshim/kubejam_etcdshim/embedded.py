"""The store behind the client interface, in this process. No call ever suspends."""

import asyncio
from collections.abc import Sequence

from kubejam_etcdshim.api import Compare, Operation, Range, RangeResult, TxnResult, Watch, Watcher
from kubejam_etcdshim.mvcc import Store
from kubejam_etcdshim.watches import WatchHub


class EmbeddedEtcd:
    def __init__(self) -> None:
        self.store = Store()
        self.watches = WatchHub(self.store)
        self._expiries: dict[int, asyncio.TimerHandle] = {}

    async def range(self, request: Range) -> RangeResult:
        return self.store.range(request)

    async def txn(
        self, compares: Sequence[Compare], success: Sequence[Operation], failure: Sequence[Operation] = ()
    ) -> TxnResult:
        return self.store.txn(compares, success, failure)

    async def compact(self, revision: int) -> None:
        self.store.compact(revision)

    async def grant_lease(self, ttl: float) -> int:
        lease = self.store.grant_lease()
        self._expiries[lease] = asyncio.get_running_loop().call_later(ttl, self._expire, lease)
        return lease

    async def watch(self, key: bytes, end: bytes, start_revision: int, watcher: Watcher) -> Watch:
        return self.watches.add(key, end, start_revision, watcher)

    async def aclose(self) -> None:
        while self._expiries:
            self._expiries.popitem()[1].cancel()

    def _expire(self, lease: int) -> None:
        del self._expiries[lease]
        self.store.revoke_lease(lease)
