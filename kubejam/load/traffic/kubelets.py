"""Measures a fleet's kubelets at their pools, without any change to what they do."""

import time
from functools import partial

from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.replies import Metadata
from kubejam.load.measure.watching import Writes
from kubejam.load.objects.resources import LEASES
from kubejam.load.traffic.background import BackgroundCall, BackgroundWatch, observe, operation_of
from kubejam_base.clock import Clock
from kubejam_kubelet.kubelet import Kubelet
from kubejam_wire.client.stream import Stream

_BY_STATUS = {("create", "nodes"), ("patch", "nodes/status")}
_BY_LEASE = {("create", "nodes"), ("create", LEASES.name), ("update", LEASES.name)}
_LONGEST_REGULAR_GAP = 11.0
"""In emulated seconds. A silence that is shorter at the end of a run may yet end on time."""


class KubeletObserver:
    def __init__(
        self, meter: Meter, writes: Writes, clock: Clock, path_prefix: str, *, has_lease: bool
    ) -> None:
        self._heartbeats = _BY_LEASE if has_lease else _BY_STATUS
        self._meter = meter
        self._writes = writes
        self._clock = clock
        self._path_prefix = path_prefix
        self._last_heartbeats: dict[str, float] = {}

    def attach(self, kubelet: Kubelet) -> None:
        kubelet.pool.observe = partial(self._observe, kubelet.identity.name)
        self._meter.pools.append(kubelet.pool)

    def record_heartbeat(self, node: str) -> None:
        now = time.monotonic()
        if node in self._last_heartbeats:
            self._meter.record_figure("heartbeat_gap", self._last_heartbeats[node], now)
        self._last_heartbeats[node] = now

    def record_silences(self) -> None:
        """Count the gap of each node that has fallen silent, which no later heartbeat will end."""
        now = time.monotonic()
        for last in self._last_heartbeats.values():
            if now - last > self._clock.real(_LONGEST_REGULAR_GAP):
                self._meter.record_figure("heartbeat_gap", last, now)

    def _observe(self, node: str, stream: Stream) -> Call:
        operation = operation_of("kubelet", stream.request, self._path_prefix)
        call: Call
        if operation.verb == "watch" and operation.resource in ("configmaps", "secrets"):
            call = _MountWatch(self._meter, operation, time.monotonic())
            call.writes = self._writes
        elif (operation.verb, operation.resource) in self._heartbeats:
            call = _Heartbeat(self._meter, operation, time.monotonic())
            call.observer = self
            call.node = node
        else:
            return observe(self._meter, operation, stream)
        call.attach(stream)
        return call


class _Heartbeat(BackgroundCall):
    __slots__ = ("node", "observer")

    observer: KubeletObserver
    node: str

    def complete(self) -> None:
        self.succeed()
        if self.stream is not None and self.stream.status < 300:
            self.observer.record_heartbeat(self.node)


class _MountWatch(BackgroundWatch):
    __slots__ = ("writes",)

    wanted = ("MODIFIED",)
    writes: Writes

    def event(self, metadata: Metadata) -> None:
        self.writes.seen(metadata.annotations, metadata.resource_version, expected=False)
