"""Heartbeats, by node status and by Lease. They share their connections with every watch.

A round makes up to five attempts back to back, each under a 10 s timeout that includes the wait
for a stream. The second failure in a round, and each later one, calls the failure hook.
"""

import logging
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import count
from typing import NamedTuple

from kubejam_kubelet.meter import Meter
from kubejam_kubelet.node import identity as node_identity
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client, RequestTimeout
from kubejam_wire.kube.objects import (
    HEARTBEAT_ANNOTATION,
    LEASE_NAMESPACE,
    Object,
    condition,
    micro_timestamp,
)
from kubejam_wire.kube.ratelimit import Backoff

log = logging.getLogger(__name__)

TIMEOUT = 10.0
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{LEASE_NAMESPACE}/leases"

_PERIOD = 10.0
_ATTEMPTS = 5
_LEASE_DURATION = 40.0
_LEASE_JITTER = 0.04
_LEASE_RETRY = Backoff(0.2, 7)
_FAILURES_KEPT = 1000


class Failure(NamedTuple):
    """A failed attempt, between two readings of `time.monotonic()`."""

    started: float
    ended: float
    starved: bool
    """It timed out while it waited for a stream on a full connection."""


class Heartbeat:
    def __init__(
        self,
        client: Client,
        identity: Identity,
        release: Release,
        rng: random.Random,
        meter: Meter,
        on_missing: Callable[[], None],
    ) -> None:
        """`on_missing` is called when the Node is not found, or its Lease had to be made again."""
        self.node: Object = {}
        """The Node as last seen, from the node watch or from a write."""
        self.failed = 0
        self.recent_failures: deque[Failure] = deque(maxlen=_FAILURES_KEPT)
        self._client = client
        self._clock = client.clock
        self._identity = identity
        self._release = release
        self._rng = rng
        self._meter = meter
        self._on_missing = on_missing
        self._beats = count(1)
        self._last_report = self._clock.now()
        self._lease: Object | None = None
        self._lease_uid: str | None = None
        self._deleted = False
        self._last_error = ""

    def replace(self, items: list[Object]) -> None:
        self.node = items[0] if items else self.node

    def apply(self, event_type: str, node: Object) -> None:
        self.node, self._deleted = node, event_type == "DELETED"
        if self._deleted:
            log.warning("%s was deleted; restart the kubelet to register it again", self._identity.name)

    async def keep_status(self) -> None:
        while True:
            await self._clock.sleep(_PERIOD)
            await self._round(self._post_status)

    async def keep_lease(self) -> None:
        failed_rounds = 0
        while True:
            if await self._round(self._renew_lease):
                failed_rounds, pause = 0, _PERIOD * (1 + _LEASE_JITTER * self._rng.random())
            else:
                self._lease = None
                failed_rounds, pause = failed_rounds + 1, _LEASE_RETRY.delay(failed_rounds)
            await self._clock.sleep(pause)

    async def _round(self, attempt: Callable[[int], Awaitable[None]]) -> bool:
        for number in range(0 if self._deleted else _ATTEMPTS):
            started = time.monotonic()
            try:
                await attempt(number)
            except REQUEST_ERRORS as error:
                self._note_failure(started, error)
                conflict = isinstance(error, ApiError) and error.code == 409
                if number and not conflict:
                    self._close_connections()
            else:
                return True
        return False

    def _note_failure(self, started: float, error: Exception) -> None:
        starved = isinstance(error, RequestTimeout) and error.starved
        self.failed += 1
        self._meter.heartbeat_failures[_cause(error)] += 1
        if isinstance(error, ApiError) and error.code == 404:
            self._on_missing()
        self.recent_failures.append(Failure(started, time.monotonic(), starved))
        if starved or str(error) != self._last_error:
            log.warning("%s: a heartbeat failed: %s", self._identity.name, error)
        self._last_error = str(error)

    def _note_success(self) -> None:
        if self._last_error:
            log.info("%s: a heartbeat got through again", self._identity.name)
        self._last_error = ""

    def _close_connections(self) -> None:
        pool = self._client.pool
        if not self._release.closes_busy_connections:
            pool.close_idle()
            return
        if pool.full:
            log.warning("%s: closing every connection, so every watch opens again", self._identity.name)
        pool.close_all()

    async def _post_status(self, attempt: int) -> None:
        node, release = self.node, self._release
        if attempt or not release.reads_node_from_watch:
            node = await self._client.get(self._identity.path, None if attempt else {"resourceVersion": "0"})
        due = self._clock.now() - self._last_report >= release.status_report_period
        if due or not node_identity.reports_healthy(node):
            await self.report(node)

    async def report(self, node: Object, **more_status: object) -> None:
        fresh = node_identity.conditions(node)
        patch: Object = {"status": {**more_status, "conditions": fresh}}
        posted = (condition(node, "Ready") or {}).get("lastHeartbeatTime")
        if posted == fresh[0]["lastHeartbeatTime"] and self._clock.speed > 1:
            patch["metadata"] = {"annotations": {HEARTBEAT_ANNOTATION: str(next(self._beats))}}
        self.node = await self._client.patch(f"{self._identity.path}/status", patch)
        self._last_report = self._clock.now()
        self._note_success()

    async def _renew_lease(self, attempt: int) -> None:
        path = f"{LEASES}/{self._identity.name}"
        try:
            if self._lease is None:
                self._lease = await self._client.get(path)
            self._lease = await self._client.put(path, self._renewed(self._lease))
        except ApiError as error:
            self._lease = None
            if error.code != 404:
                raise
            self._lease = await self._client.post(LEASES, self._renewed(self._new_lease()))
        had, self._lease_uid = self._lease_uid, self._lease["metadata"]["uid"]
        if had not in (None, self._lease_uid):
            self._on_missing()
        self._note_success()

    def _renewed(self, lease: Object) -> Object:
        spec = {
            "holderIdentity": self._identity.name,
            "leaseDurationSeconds": self._clock.wire_seconds(_LEASE_DURATION),
            "renewTime": micro_timestamp(),
        }
        meta = {key: value for key, value in lease["metadata"].items() if key != "managedFields"}
        return lease | {"metadata": meta, "spec": spec}

    def _new_lease(self) -> Object:
        name = self._identity.name
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": self.node["metadata"]["uid"]}
        meta = {"name": name, "labels": dict(self._identity.labels), "ownerReferences": [owner]}
        return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": meta}


def _cause(error: Exception) -> str:
    if isinstance(error, RequestTimeout):
        return "no_stream" if error.starved else "timeout"
    return "response" if isinstance(error, ApiError) else "connection"
