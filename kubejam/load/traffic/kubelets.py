"""Emulated kubelets, observed at their pools. They do not know that they are measured."""

import asyncio
import random
import time
from functools import partial

from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation
from kubejam.load.measure.watching import WatchCall, WatchedObject, Writes
from kubejam_base.clock import Clock
from kubejam_kubelet.kubelet import Kubelet
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_wire.client.stream import Request, Stream
from kubejam_wire.kube.access import Access

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_HEARTBEATS = {("patch", "nodes/status"), ("update", "leases.coordination.k8s.io")}
_LONGEST_REGULAR_GAP = 11.0
"""In emulated seconds. A silence that is shorter at the end of a run may yet end on time."""


class Kubelets:
    def __init__(
        self, access: Access, clock: Clock, release: Release, meter: Meter, writes: Writes, rng: random.Random
    ) -> None:
        self.running: list[Kubelet] = []
        self._new = partial(Kubelet, access, clock, release)
        self._prefix = access.path_prefix
        self._clock = clock
        self._meter = meter
        self._writes = writes
        self._rng = rng
        self._last_beats: dict[str, float] = {}

    async def start(self, identity: Identity) -> None:
        kubelet = self._new(identity, self._rng)
        kubelet.pool.observe = partial(self._observe, identity.name)
        self.running.append(kubelet)
        self._meter.pools.append(kubelet.pool)
        await kubelet.start()
        self._last_beats[identity.name] = time.monotonic()

    def beat(self, node: str) -> None:
        now = time.monotonic()
        if node in self._last_beats:
            self._meter.record_figure("heartbeat_gap", self._last_beats[node], now)
        self._last_beats[node] = now

    def record_silences(self) -> None:
        """A node that has fallen silent for good has the longest gap of all."""
        now = time.monotonic()
        for last in self._last_beats.values():
            if now - last > self._clock.real(_LONGEST_REGULAR_GAP):
                self._meter.record_figure("heartbeat_gap", last, now)

    async def aclose(self) -> None:
        await asyncio.gather(*(kubelet.aclose() for kubelet in self.running))

    def _observe(self, node: str, stream: Stream) -> Call:
        operation = describe("kubelet", stream.request, self._prefix)
        now = time.monotonic()
        call: Call
        if operation.verb == "watch":
            call = _Watch(self._meter, operation, now)
            call.writes = self._writes
        elif operation[1:3] in _HEARTBEATS:
            call = _Heartbeat(self._meter, operation, now)
            call.kubelets = self
            call.node = node
        else:
            call = BackgroundCall(self._meter, operation, now)
        call.attach(stream)
        return call


def describe(source: str, request: Request, prefix: str) -> Operation:
    path, _, query = request.target.removeprefix(prefix).partition("?")
    parts = path.split("/")
    group, parts = ("", parts[3:]) if parts[1] == "api" else ("." + parts[2], parts[4:])
    plural, *rest = parts[2:] if parts[0] == "namespaces" and len(parts) > 2 else parts
    read = "watch" if "watch=true" in query else "get" if rest else "list"
    return Operation(source, _VERBS.get(request.method, read), "/".join((plural + group, *rest[1:])))


class BackgroundCall(Call):
    """Looking for what is not there, and losing a race, are part of a client's ordinary work."""

    __slots__ = ()

    background = True
    tolerated = (404, 409)


class _Heartbeat(BackgroundCall):
    __slots__ = ("kubelets", "node")

    kubelets: Kubelets
    node: str

    def complete(self) -> None:
        self.succeed()
        if self.stream is not None and self.stream.status < 300:
            self.kubelets.beat(self.node)


class _Watch(WatchCall):
    __slots__ = ("writes",)

    background = True
    writes: Writes

    def event(self, event_type: str, obj: WatchedObject) -> None:
        if event_type == "MODIFIED":
            self.writes.seen(obj.metadata)
