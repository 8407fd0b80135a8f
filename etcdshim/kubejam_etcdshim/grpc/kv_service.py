"""etcd's KV service. Each call is a transaction on the store."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from kubejam_etcdshim.api import Compare, Delete, KeyValue, Operation, Put, Range, RangeResult, Relation
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.messages import COMPARE_TARGETS, Message
from kubejam_etcdshim.grpc.protocol import Code, GrpcError

Fields = dict[str, Any]

_SORT_TARGETS = ("key", "version", "create_revision", "mod_revision", "value")
_DESCENDING = 2
_MAX_OPERATIONS = 128
_MAX_WRITE_BYTES = 1536 << 10
_NO_BOUND = 2**63


class KvService:
    def __init__(self, etcd: EmbeddedEtcd) -> None:
        self._etcd = etcd

    def range(self, request: Message) -> Fields:
        return _range_reply(request, self._etcd.store.range(_range(request)))

    def put(self, request: Message) -> Fields:
        _check_size(request)
        return _put_reply(request, self._etcd.commit((), [self._put(request)]).results[0])

    def delete(self, request: Message) -> Fields:
        return _delete_reply(request, self._etcd.commit((), [_delete(request)]).results[0])

    def txn(self, request: Message) -> Fields:
        _check_size(request)
        if max(map(len, (request.compare, request.success, request.failure))) > _MAX_OPERATIONS:
            raise _invalid("too many operations in txn request")
        compares = [*map(_compare, request.compare)]
        result = self._etcd.commit(compares, self._read(request.success), self._read(request.failure))
        responses = []
        done = request.success if result.succeeded else request.failure
        for operation, outcome in zip(done, result.results, strict=True):
            kind = _kind(operation)
            fields = _REPLIES[kind](getattr(operation, kind), outcome)
            responses.append({kind: fields | {"header": {"revision": outcome.revision}}})
        return {"succeeded": result.succeeded, "responses": responses}

    def compact(self, request: Message) -> Fields:
        self._etcd.store.compact(request.revision)
        return {}

    def _read(self, operations: Sequence[Message]) -> list[Operation]:
        readers: dict[str, Any] = {"range": _range, "put": self._put, "delete": _delete}
        return [readers[kind := _kind(each)](getattr(each, kind)) for each in operations]

    def _put(self, request: Message) -> Put:
        put = Put(_key(request), request.value, request.lease)
        if not (request.ignore_value or request.ignore_lease):
            return put
        for old in self._etcd.store.range(Range(put.key)).kvs:
            value = old.value if request.ignore_value else put.value
            return Put(put.key, value, old.lease if request.ignore_lease else put.lease)
        raise _invalid("key not found")


def _invalid(why: str) -> GrpcError:
    return GrpcError(Code.INVALID_ARGUMENT, f"etcdserver: {why}")


def _check_size(request: Message) -> None:
    if request.ByteSize() > _MAX_WRITE_BYTES + 1024:  # An object of the largest size, and its key.
        raise _invalid("request is too large")


def _key(request: Message) -> bytes:
    if not request.key:
        raise _invalid("key is not provided")
    return bytes(request.key)


def _kind(operation: Message) -> str:
    for kind in _REPLIES:
        if operation.HasField(kind):
            return kind
    raise GrpcError(Code.UNIMPLEMENTED, "kubejam does not emulate nested transactions")


def _compare(compare: Message) -> Compare:
    if compare.range_end:
        raise GrpcError(Code.UNIMPLEMENTED, "kubejam does not emulate comparing a range of keys")
    if compare.target not in range(len(COMPARE_TARGETS)) or compare.result not in range(len(Relation)):
        raise _invalid("invalid comparison")
    target = COMPARE_TARGETS[compare.target]
    return Compare(_key(compare), target, getattr(compare, target), Relation(compare.result))


def _delete(request: Message) -> Delete:
    return Delete(_key(request), request.range_end)


def _range(request: Message) -> Range:
    if request.sort_target not in range(len(_SORT_TARGETS)):
        raise _invalid("invalid sort option")
    limit = 1 if request.count_only else 0 if _needs_whole_range(request) else max(0, request.limit)
    return Range(_key(request), request.range_end, limit, max(0, request.revision))


def _needs_whole_range(request: Message) -> bool:
    """Return whether the limit can be applied only after the whole range is filtered and sorted."""
    bounds = (request.min_mod_revision, request.max_mod_revision)
    bounds_of_creation = (request.min_create_revision, request.max_create_revision)
    return any((*bounds, *bounds_of_creation, request.sort_target, request.sort_order == _DESCENDING))


def _filter_and_sort(request: Message, kvs: list[KeyValue]) -> list[KeyValue]:
    kept = (
        kv
        for kv in kvs
        if request.min_mod_revision <= kv.mod_revision <= (request.max_mod_revision or _NO_BOUND)
        and request.min_create_revision <= kv.create_revision <= (request.max_create_revision or _NO_BOUND)
    )
    order = attrgetter(_SORT_TARGETS[request.sort_target])
    return sorted(kept, key=order, reverse=request.sort_order == _DESCENDING)


def _range_reply(request: Message, result: RangeResult) -> Fields:
    if request.count_only:
        return {"count": result.total}
    kvs = result.kvs
    matching = result.total
    if _needs_whole_range(request):
        kvs = _filter_and_sort(request, kvs)
        matching = len(kvs)
        kvs = kvs[: max(0, request.limit) or None]
    if request.keys_only:
        kvs = [kv._replace(value=b"") for kv in kvs]
    return {"kvs": [kv._asdict() for kv in kvs], "more": len(kvs) < matching, "count": result.total}


def _put_reply(request: Message, result: RangeResult) -> Fields:
    return {"prev_kv": result.kvs[0]._asdict()} if request.prev_kv and result.kvs else {}


def _delete_reply(request: Message, result: RangeResult) -> Fields:
    return {"deleted": result.total, "prev_kvs": [kv._asdict() for kv in result.kvs if request.prev_kv]}


_REPLIES = {"range": _range_reply, "put": _put_reply, "delete": _delete_reply}
