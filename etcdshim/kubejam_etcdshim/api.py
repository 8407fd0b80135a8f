"""The part of etcd's v3 API that an apiserver needs, in etcd's own words.

Storage is written against `Client` alone, so it does not matter whether the store is in this
process or across a connection.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple, Protocol

FROM_KEY = b"\0"
"""As the end of a range, this selects every key from the range's start on."""


class KeyValue(NamedTuple):
    key: bytes
    value: bytes
    create_revision: int
    mod_revision: int
    version: int
    """The version is 1 on creation and grows with each put. 0 marks a tombstone."""
    lease: int = 0


class Event(NamedTuple):
    kv: KeyValue
    previous: KeyValue | None

    @property
    def deleted(self) -> bool:
        return self.kv.version == 0


class Range(NamedTuple):
    key: bytes
    end: bytes = b""
    """The end is exclusive. If it is empty, the range holds `key` alone."""
    limit: int = 0
    revision: int = 0


class RangeResult(NamedTuple):
    kvs: list[KeyValue]
    total: int
    """How many keys the range holds, whatever the limit."""
    revision: int
    """The store's current revision, also for a read of the past."""


class Put(NamedTuple):
    key: bytes
    value: bytes
    lease: int = 0


class Delete(NamedTuple):
    key: bytes
    end: bytes = b""


Operation = Range | Put | Delete


class Relation(enum.Enum):
    EQUAL = 0
    GREATER = 1
    LESS = 2
    NOT_EQUAL = 3


class Compare(NamedTuple):
    key: bytes
    target: str
    """A field of `KeyValue`. For a missing key the numbers are 0, and a value never compares."""
    operand: int | bytes
    relation: Relation = Relation.EQUAL


class TxnResult(NamedTuple):
    succeeded: bool
    revision: int
    results: list[RangeResult]
    """Each operation has a result: what a range read or, in process only, what a write replaced."""


class EtcdError(Exception):
    """The messages are etcd's, since clients match on them."""


class Compacted(EtcdError):
    def __init__(self, compact_revision: int) -> None:
        super().__init__("etcdserver: mvcc: required revision has been compacted")
        self.compact_revision = compact_revision


class FutureRevision(EtcdError):
    def __init__(self) -> None:
        super().__init__("etcdserver: mvcc: required revision is a future revision")


class LeaseNotFound(EtcdError):
    def __init__(self) -> None:
        super().__init__("etcdserver: requested lease not found")


class DuplicateKey(EtcdError):
    def __init__(self) -> None:
        super().__init__("etcdserver: duplicate key given in txn request")


class Rewound(EtcdError):
    def __init__(self) -> None:
        super().__init__("etcd is at an earlier revision than before, so it has lost data")


class CallFailed(EtcdError):
    """etcd refused the call, or went away and left its outcome unknown."""

    def __init__(self, message: str, *, in_doubt: bool) -> None:
        super().__init__(message)
        self.in_doubt = in_doubt


class Watcher(Protocol):
    def on_events(self, events: Sequence[Event], revision: int) -> None:
        """Take the events up to `revision`. A call without events is a progress report."""

    def on_cancel(self, error: EtcdError) -> None:
        """Called when the store has ended the watch."""


class Watch(Protocol):
    def request_progress(self) -> None: ...

    def cancel(self) -> None: ...


class Client(Protocol):
    reports_progress: bool
    """Whether `Watch.request_progress` gets an answer."""

    async def range(self, request: Range) -> RangeResult: ...

    async def txn(
        self, compares: Sequence[Compare], success: Sequence[Operation], failure: Sequence[Operation] = ()
    ) -> TxnResult: ...

    async def compact(self, revision: int) -> None: ...

    async def grant_lease(self, ttl: float) -> int: ...

    def watch(self, key: bytes, end: bytes, start_revision: int, watcher: Watcher) -> Watch:
        """Deliver events from `start_revision` on, or from now if that is 0. It does not wait for etcd."""

    async def aclose(self) -> None: ...


def prefix_end(prefix: bytes) -> bytes:
    """Return the end of the range that holds exactly the keys with this prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else FROM_KEY


def in_range(key: bytes, start: bytes, end: bytes) -> bool:
    return key == start if not end else start <= key and (end == FROM_KEY or key < end)
