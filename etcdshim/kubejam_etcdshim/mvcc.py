"""The multi-version key-value store. It does no I/O and keeps no time.

- The store starts at revision 1. A transaction that changes anything raises it by exactly one.
- Each key keeps its versions in order. A delete adds a tombstone; a later put starts a new
  generation, with `version` 1 and a new `create_revision`.
- Compacting at R drops what only a read before R could see. Reads and watches at R still work.

    put a=1 (2)   put a=2 (3)   delete a (4)   put a=3 (5)      a: [2, 3, 4†, 5]
    compact 3     a read at 3 gives 2, one at 2 fails           a: [3, 4†, 5]
    compact 4     a read at 4 finds nothing                     a: [5]
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import merge
from itertools import islice
from operator import attrgetter, eq, gt, lt, ne
from typing import Any

from sortedcontainers import SortedList

from kubejam_etcdshim.api import (
    FROM_KEY,
    Compacted,
    Compare,
    Delete,
    DuplicateKey,
    Event,
    FutureRevision,
    KeyValue,
    LeaseNotFound,
    Operation,
    Put,
    Range,
    RangeResult,
    Relation,
    TxnResult,
    in_range,
)

_RELATIONS: dict[Relation, Callable[[Any, Any], bool]] = {
    Relation.EQUAL: eq,
    Relation.GREATER: gt,
    Relation.LESS: lt,
    Relation.NOT_EQUAL: ne,
}
_BYTES_PER_VERSION = 300  # This is about what a version takes in memory, apart from its value.
_mod_revision = attrgetter("mod_revision")
_event_revision = attrgetter("kv.mod_revision")


class Store:
    def __init__(self) -> None:
        self.revision = 1
        self.compact_revision = 0
        self.live_bytes = self.history_bytes = 0
        self.leased = 0
        """How many keys have a lease."""
        self.on_commit: Callable[[Sequence[Event]], None] = lambda events: None
        self._versions: dict[bytes, list[KeyValue]] = {}
        self._live_keys = SortedList()
        self._log: list[Event] = []
        self._leases: dict[int, set[bytes]] = {}
        self._last_lease = 0

    def __repr__(self) -> str:
        span = f"revisions {self.compact_revision}..{self.revision}"
        return f"<Store {len(self._live_keys)} keys, {span}>"

    def load(self, kvs: Iterable[KeyValue], revision: int) -> None:
        """Fill an empty store with keys at their own revisions. It has no history before `revision`."""
        for kv in kvs:
            self._write(kv, None)
        self._log.clear()
        self.revision = self.compact_revision = revision

    def range(self, request: Range) -> RangeResult:
        self._check_readable(request.revision)
        if not request.end:
            kv = self._at(request.key, request.revision)
            return RangeResult([kv] if kv else [], int(kv is not None), self.revision)
        # Start from the keys that live now, and correct for those that changed since.
        keys, total = self._live_range(request.key, request.end)
        if request.revision:
            later = self.events_since(request.revision + 1, request.key, request.end)
            changed = {event.kv.key for event in later}
            then = {key for key in changed if self._at(key, request.revision)}
            now = {key for key in changed if self._at(key, 0)}
            total += len(then) - len(now)
            keys = merge(keys, sorted(then - now))
        found = filter(None, (self._at(key, request.revision) for key in keys))
        return RangeResult(list(islice(found, request.limit or None)), total, self.revision)

    def txn(
        self, compares: Sequence[Compare], success: Sequence[Operation], failure: Sequence[Operation] = ()
    ) -> TxnResult:
        for branch in (success, failure):
            if len(branch) > 1:
                _check_distinct(branch)
        succeeded = all(map(self._holds, compares))
        operations = success if succeeded else failure
        for operation in operations:  # Everything that can fail does so before the first write.
            if isinstance(operation, Range):
                self._check_readable(operation.revision)
            elif isinstance(operation, Put) and operation.lease:
                self.leased_keys(operation.lease)
        first_event = len(self._log)
        revision = self.revision + 1
        results = [self._apply(operation, revision) for operation in operations]
        result = TxnResult(succeeded, self.revision, results)
        if events := self._log[first_event:]:
            self.on_commit(events)
        return result

    def compact(self, revision: int) -> None:
        if revision <= self.compact_revision:
            raise Compacted(self.compact_revision)
        self._check_readable(revision)
        self.compact_revision = revision
        through = bisect_right(self._log, revision, key=_event_revision)
        for key in {event.kv.key for event in self._log[:through]} & self._versions.keys():
            versions = self._versions[key]
            visible = bisect_right(versions, revision, key=_mod_revision) - 1
            if visible >= 0:
                del versions[: visible + (versions[visible].version == 0)]
            if not versions:
                del self._versions[key]
        before = bisect_left(self._log, revision, key=_event_revision)
        self.history_bytes -= sum(_weight(event.previous) for event in self._log[:before])
        del self._log[:before]

    def events_since(self, revision: int, key: bytes, end: bytes) -> list[Event]:
        if revision < self.compact_revision:
            raise Compacted(self.compact_revision)
        first = bisect_left(self._log, revision, key=_event_revision)
        return [event for event in self._log[first:] if in_range(event.kv.key, key, end)]

    def grant_lease(self, lease: int = 0) -> int:
        while not lease or lease in self._leases:
            lease = self._last_lease = self._last_lease + 1
        self._leases[lease] = set()
        return lease

    def revoke_lease(self, lease: int) -> None:
        """Delete the lease and, in one revision, its keys."""
        keys = sorted(self.leased_keys(lease))
        self.txn((), [Delete(key) for key in keys])
        del self._leases[lease]

    def leased_keys(self, lease: int) -> set[bytes]:
        if lease not in self._leases:
            raise LeaseNotFound
        return self._leases[lease]

    def _check_readable(self, revision: int) -> None:
        if revision > self.revision:
            raise FutureRevision
        if 0 < revision < self.compact_revision:
            raise Compacted(self.compact_revision)

    def _at(self, key: bytes, revision: int) -> KeyValue | None:
        versions = self._versions.get(key, ())
        known = bisect_right(versions, revision, key=_mod_revision) if revision else len(versions)
        return versions[known - 1] if known and versions[known - 1].version else None

    def _live_range(self, key: bytes, end: bytes) -> tuple[Iterator[bytes], int]:
        first = self._live_keys.bisect_left(key)
        last = len(self._live_keys) if end == FROM_KEY else self._live_keys.bisect_left(end)
        return self._live_keys.islice(first, last), max(0, last - first)

    def _holds(self, compare: Compare) -> bool:
        kv = self._at(compare.key, 0)
        if kv is None and compare.target == "value":
            return False
        return _RELATIONS[compare.relation](getattr(kv, compare.target, 0), compare.operand)

    def _apply(self, operation: Operation, revision: int) -> RangeResult:
        if isinstance(operation, Range):
            return self.range(operation)
        if isinstance(operation, Delete):
            replaced = self.range(Range(operation.key, operation.end)).kvs
            for old in replaced:
                self._write(KeyValue(old.key, b"", 0, revision, 0), old)
        else:
            key, value, lease = operation
            previous = self._at(key, 0)
            replaced = [previous] if previous else []
            created, version = (previous.create_revision, previous.version) if previous else (revision, 0)
            self._write(KeyValue(key, value, created, revision, version + 1, lease), previous)
        return RangeResult(replaced, len(replaced), self.revision)

    def _write(self, kv: KeyValue, previous: KeyValue | None) -> None:
        self.revision = kv.mod_revision
        self._versions.setdefault(kv.key, []).append(kv)
        self._log.append(Event(kv, previous))
        self.live_bytes += _weight(kv if kv.version else None) - _weight(previous)
        self.history_bytes += _weight(previous)
        if previous is None:
            self._live_keys.add(kv.key)
        elif kv.version == 0:
            self._live_keys.remove(kv.key)
        if previous is not None and previous.lease:
            self._leases[previous.lease].remove(kv.key)
            self.leased -= 1
        if kv.lease:
            self._leases[kv.lease].add(kv.key)
            self.leased += 1


def _weight(kv: KeyValue | None) -> int:
    return 0 if kv is None else len(kv.value) + _BYTES_PER_VERSION


def _check_distinct(operations: Sequence[Operation]) -> None:
    """A key has one version per revision, so a transaction may not put one that it also changes."""
    puts = [operation.key for operation in operations if isinstance(operation, Put)]
    deletes = [operation for operation in operations if isinstance(operation, Delete)]
    overlap = any(in_range(key, *delete) for key in puts for delete in deletes)
    if overlap or len(set(puts)) < len(puts):
        raise DuplicateKey
