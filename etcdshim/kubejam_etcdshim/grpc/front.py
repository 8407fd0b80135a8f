"""Serves the store as etcd on loopback, without TLS and without asking for credentials."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, Self

from kubejam_base.tasks import Tasks
from kubejam_etcdshim.api import Compacted, DuplicateKey, EtcdError, FutureRevision, LeaseNotFound
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc import messages
from kubejam_etcdshim.grpc.kv_service import Fields, KvService
from kubejam_etcdshim.grpc.lease_service import LeaseService
from kubejam_etcdshim.grpc.messages import Message
from kubejam_etcdshim.grpc.protocol import CONTENT_TYPE, Code, Deframer, GrpcError, frame, only_message
from kubejam_etcdshim.grpc.watch_service import ServedWatchStream
from kubejam_wire.server.exchange import BodyTooLarge, Exchange
from kubejam_wire.server.http2 import Http2Exchange
from kubejam_wire.server.link import Limits
from kubejam_wire.server.listener import Listener

VERSION = "3.5.13"
"""This is the first release of etcd 3.5 whose progress reports kube-apiserver trusts."""

_HOST = "127.0.0.1"
_LIMITS = Limits(max_streams=2**31 - 1, idle_timeout=365 * 86400)
_LARGEST_MESSAGE = 2 << 20
_PROGRESS_PERIOD = 5.0
_MEMBER = {"cluster_id": 1, "member_id": 1, "raft_term": 1}
_OK = (("grpc-status", "0"),)
_CODES: dict[type[Exception], Code] = {
    Compacted: Code.OUT_OF_RANGE,
    FutureRevision: Code.OUT_OF_RANGE,
    LeaseNotFound: Code.NOT_FOUND,
    DuplicateKey: Code.INVALID_ARGUMENT,
    BodyTooLarge: Code.RESOURCE_EXHAUSTED,
}
_TEXT = ("content-type", "text/plain; charset=utf-8")
_PAGES = {
    "/health": (_TEXT, '{"health":"true","reason":""}'),
    "/livez": (_TEXT, "ok\n"),
    "/readyz": (_TEXT, "ok\n"),
    "/version": (("content-type", "application/json"), f'{{"etcdserver":"{VERSION}","etcdcluster":"3.5.0"}}'),
}
_REFUSALS = (GrpcError, EtcdError, BodyTooLarge, messages.DecodeError)


class _Method(NamedTuple):
    request: str
    response: str
    call: Callable[[Message], Fields]


class Front:
    def __init__(self, etcd: EmbeddedEtcd, port: int = 0) -> None:
        self.watch_streams: set[ServedWatchStream] = set()
        self.listener = Listener(self._serve, None, _HOST, port, _LIMITS)
        self.url = f"http://{_HOST}:{self.listener.port}"
        self._etcd = etcd
        self._tasks = Tasks()
        kv = KvService(etcd)
        leases = LeaseService(etcd)
        self._keep_alive = _Method("LeaseRequest", "LeaseResponse", leases.keep_alive)
        self._unary = {
            "KV/Range": _Method("RangeRequest", "RangeResponse", kv.range),
            "KV/Put": _Method("PutRequest", "PutResponse", kv.put),
            "KV/DeleteRange": _Method("DeleteRequest", "DeleteResponse", kv.delete),
            "KV/Txn": _Method("TxnRequest", "TxnResponse", kv.txn),
            "KV/Compact": _Method("CompactRequest", "HeaderOnly", kv.compact),
            "Lease/LeaseGrant": _Method("GrantRequest", "LeaseResponse", leases.grant),
            "Lease/LeaseRevoke": _Method("LeaseRequest", "HeaderOnly", leases.revoke),
            "Lease/LeaseTimeToLive": _Method("LeaseRequest", "TimeToLiveResponse", leases.time_to_live),
            "Lease/LeaseLeases": _Method("Empty", "LeasesResponse", leases.leases),
            "Maintenance/Status": _Method("Empty", "StatusResponse", self._status),
            "Maintenance/Alarm": _Method("Empty", "HeaderOnly", lambda _: {}),
        }

    async def __aenter__(self) -> Self:
        await self.listener.start()
        self._tasks.spawn(self._notify_progress())
        return self

    async def __aexit__(self, *_: object) -> None:
        for link in list(self.listener.links):
            link.abort()  # To a gRPC client, a stream that ends without a status is a broken server.
        await self.listener.aclose()
        await self._tasks.aclose()

    async def _serve(self, exchange: Exchange) -> None:
        is_grpc = exchange.headers.get("content-type", "").startswith(CONTENT_TYPE[1])
        if not is_grpc or not isinstance(exchange, Http2Exchange):
            _serve_page(exchange)
            return
        name = exchange.target.removeprefix("/etcdserverpb.")
        exchange.start(200, [CONTENT_TYPE])
        try:
            if method := self._unary.get(name):
                request = messages.parse(
                    method.request, only_message(await exchange.body(), _LARGEST_MESSAGE)
                )
                exchange.end_with_trailers(_OK, self._answer(method, request))
            elif name == "Watch/Watch":
                stream = ServedWatchStream(self._etcd, exchange)
                self.watch_streams.add(stream)
                exchange.when_ended(lambda: self.watch_streams.remove(stream))
                _for_each(exchange, "WatchRequest", stream.handle)
            elif name == "Lease/LeaseKeepAlive":
                renew = self._keep_alive
                _for_each(exchange, renew.request, lambda each: exchange.write(self._answer(renew, each)))
            else:
                raise GrpcError(Code.UNIMPLEMENTED, f"kubejam does not emulate {name[:100]}")
        except _REFUSALS as error:
            _refuse(exchange, error)

    def _answer(self, method: _Method, request: Message) -> bytes:
        fields = method.call(request)
        header = _MEMBER | {"revision": self._etcd.store.revision}
        return frame(messages.new(method.response, header=header, **fields))

    def _status(self, request: Message) -> Fields:
        store = self._etcd.store
        size = store.live_bytes + store.history_bytes
        raft = {"leader": _MEMBER["member_id"], "raft_index": store.revision, "raft_term": 1}
        return {"version": VERSION.encode(), "db_size": size, "db_size_in_use": size} | raft

    async def _notify_progress(self) -> None:
        while True:
            await asyncio.sleep(_PROGRESS_PERIOD)
            for stream in list(self.watch_streams):
                stream.notify_progress()


def _serve_page(exchange: Exchange) -> None:
    """Answer the plain HTTP requests with which probes and scripts check on etcd."""
    page = _PAGES.get(exchange.target.partition("?")[0])
    if page is None:
        exchange.respond(404, [_TEXT], f"this port serves gRPC, {', '.join(_PAGES)}\n".encode())
    elif exchange.method != "GET":
        exchange.respond(405, [_TEXT, ("allow", "GET")], b"Method Not Allowed\n")
    else:
        content_type, body = page
        exchange.respond(200, [content_type], body.encode())


def _for_each(exchange: Http2Exchange, kind: str, handle: Callable[[Message], None]) -> None:
    deframer = Deframer(_LARGEST_MESSAGE)

    def on_data(data: bytes) -> None:
        try:
            for message in deframer.feed(data):
                handle(messages.parse(kind, message))
        except _REFUSALS as error:
            _refuse(exchange, error)

    exchange.follow(on_data)


def _refuse(exchange: Http2Exchange, error: Exception) -> None:
    if not isinstance(error, GrpcError):
        error = GrpcError(_CODES.get(type(error), Code.INTERNAL), str(error))
    exchange.end_with_trailers(error.trailers())
