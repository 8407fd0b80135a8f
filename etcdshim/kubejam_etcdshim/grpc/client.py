"""The client interface, over one gRPC connection."""

import math
from collections.abc import Sequence
from typing import Any

from kubejam_base.tasks import Tasks
from kubejam_etcdshim import api
from kubejam_etcdshim.api import Compare, Delete, Operation, Put, Range, RangeResult, TxnResult
from kubejam_etcdshim.grpc import messages
from kubejam_etcdshim.grpc.channel import Channel
from kubejam_etcdshim.grpc.messages import COMPARE_TARGETS, Message, read_kv
from kubejam_etcdshim.grpc.protocol import GrpcError
from kubejam_etcdshim.grpc.watch_stream import WatchStream

_ERRORS = (lambda: api.Compacted(0), api.FutureRevision, api.LeaseNotFound, api.DuplicateKey)
_ERROR_BY_MESSAGE = {str(make()): make for make in _ERRORS}


class RemoteEtcd:
    def __init__(
        self, channel: Channel, *, shares_streams: bool = True, reports_progress: bool = False
    ) -> None:
        self.channel = channel
        self.reports_progress = reports_progress
        self.watch_streams: dict[WatchStream, None] = {}
        self._shares_streams = shares_streams
        self._tasks = Tasks()

    async def range(self, request: Range) -> RangeResult:
        reply = await self._call("KV/Range", messages.new("RangeRequest", **_range(request)), "RangeResponse")
        return RangeResult([*map(read_kv, reply.kvs)], reply.count, reply.header.revision)

    async def txn(
        self, compares: Sequence[Compare], success: Sequence[Operation], failure: Sequence[Operation] = ()
    ) -> TxnResult:
        request = messages.new(
            "TxnRequest",
            compare=[*map(_compare, compares)],
            success=[*map(_operation, success)],
            failure=[*map(_operation, failure)],
        )
        reply = await self._call("KV/Txn", request, "TxnResponse", repeatable=False)
        revision = reply.header.revision
        return TxnResult(reply.succeeded, revision, [_result(each, revision) for each in reply.responses])

    async def compact(self, revision: int) -> None:
        await self._call("KV/Compact", messages.new("CompactRequest", revision=revision), "HeaderOnly")

    async def grant_lease(self, ttl: float) -> int:
        request = messages.new("GrantRequest", ttl=math.ceil(ttl))
        return int((await self._call("Lease/LeaseGrant", request, "LeaseResponse")).id)

    async def version(self) -> str:
        return str((await self._call("Maintenance/Status", b"", "StatusResponse")).version, errors="replace")

    def watch(self, key: bytes, end: bytes, start_revision: int, watcher: api.Watcher) -> api.Watch:
        stream = next(iter(self.watch_streams), None) if self._shares_streams else None
        if stream is None:
            forget = self.watch_streams.pop
            stream = WatchStream(self.channel, self._tasks, forget, reports_progress=self.reports_progress)
            self.watch_streams[stream] = None
        return stream.add(key, end, start_revision, watcher)

    async def aclose(self) -> None:
        await self._tasks.aclose()
        await self.channel.aclose()

    async def _call(self, method: str, request: bytes, reply: str, *, repeatable: bool = True) -> Message:
        try:
            return messages.parse(reply, await self.channel.call(method, request, repeatable=repeatable))
        except (GrpcError, messages.DecodeError) as error:
            known = _ERROR_BY_MESSAGE.get(str(error))
            raise known() if known else api.CallFailed(str(error), in_doubt=False) from None


def trusts_progress(version: str) -> bool:
    """Return False for an etcd so old that its progress reports can overtake the events they cover."""
    numbers = tuple(int(part) for part in version.partition("-")[0].split(".") if part.isdecimal())
    return numbers >= (3, 5, 13) or (3, 4, 31) <= numbers < (3, 5)


def _range(request: Range) -> dict[str, Any]:
    return messages.key_range(request.key, request.end) | {
        "limit": request.limit,
        "revision": request.revision,
    }


def _compare(compare: Compare) -> dict[str, Any]:
    how = {"result": compare.relation.value, "target": COMPARE_TARGETS.index(compare.target)}
    return how | {"key": compare.key, compare.target: compare.operand}


def _operation(operation: Operation) -> dict[str, Any]:
    match operation:
        case Put():
            return {"put": operation._asdict()}
        case Delete():
            return {"delete": messages.key_range(*operation)}
        case Range():
            return {"range": _range(operation)}


def _result(response: Message, revision: int) -> RangeResult:
    """Convert the response to one operation. It lacks what a write replaced, which is not asked for."""
    total = response.range.count or response.delete.deleted
    return RangeResult([*map(read_kv, response.range.kvs)], total, revision)
