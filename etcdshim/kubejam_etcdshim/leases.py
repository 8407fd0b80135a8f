"""The timers that make the store's leases expire."""

import asyncio

from kubejam_etcdshim.mvcc import Store

_IN_USE = 65.0
"""An apiserver puts new keys under the same lease for a minute, so a younger one is not ended early."""
_ENDED_AT_ONCE = 2000
"""One grant stops making room once it has deleted this many keys, so that it delays no other request."""


class Leases:
    def __init__(self, store: Store, most_keys: float) -> None:
        """While leases hold more than `most_keys`, each grant ends the oldest ones early."""
        self._most_keys = most_keys
        self.ttls: dict[int, float] = {}
        self._store = store
        self._timers: dict[int, asyncio.TimerHandle] = {}

    def grant(self, ttl: float, wanted_id: int = 0) -> int:
        self._make_room()
        lease = self._store.grant_lease(wanted_id)
        self.ttls[lease] = ttl
        self.renew(lease)
        return lease

    def renew(self, lease: int) -> None:
        if lease in self._timers:
            self._timers[lease].cancel()
        self._timers[lease] = asyncio.get_running_loop().call_later(self.ttls[lease], self.revoke, lease)

    def remaining(self, lease: int) -> float:
        return self._timers[lease].when() - asyncio.get_running_loop().time()

    def revoke(self, lease: int) -> None:
        self._store.revoke_lease(lease)
        del self.ttls[lease]
        self._timers.pop(lease).cancel()

    def stop(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    def _make_room(self) -> None:
        enough = max(self._most_keys, self._store.leased - _ENDED_AT_ONCE)
        while self._store.leased > enough:
            oldest, ttl = next(iter(self.ttls.items()))
            if ttl - self.remaining(oldest) < _IN_USE:
                return
            self.revoke(oldest)
