"""Sends heartbeats, as the Node's status and as its Lease. They share their connections with every watch.

A round makes up to five attempts back to back, each under a 10 s timeout that includes the wait
for a stream. The second failure in a round, and each later one, closes connections.
"""

import logging
import random
from collections.abc import Callable
from itertools import count

from kubejam_base import realtime
from kubejam_kubelet.meter import Meter
from kubejam_kubelet.node import identity as node_identity
from kubejam_kubelet.node.health import HeartbeatHealth, has_code
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.client import REQUEST_ERRORS, Client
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
_JITTER = 0.04
_ATTEMPTS = 5
_LEASE_DURATION = 40.0
_LEASE_RETRY = Backoff(0.2, 7)


class Heartbeat(HeartbeatHealth):
    def __init__(
        self,
        client: Client,
        identity: Identity,
        release: Release,
        rng: random.Random,
        meter: Meter,
        on_missing: Callable[[], None],
    ) -> None:
        super().__init__(
            identity.name, client.pool, meter, on_missing, closes_busy=release.closes_busy_connections
        )
        self.node: Object = {}
        """The Node as it was last seen, in the node watch or in the reply to a write."""
        self.client = client
        self._clock = client.clock
        self._identity = identity
        self._release = release
        self._rng = rng
        self._beats = count(1)
        self._lease: Object | None = None
        self._lease_uid: str | None = None
        self._deleted = False
        self._schedule_report(after_change=True)

    @property
    def lease_path(self) -> str:
        return f"{LEASES}/{self._identity.name}"

    def replace(self, items: list[Object]) -> None:
        self.node = items[0] if items else self.node

    def apply(self, event_type: str, node: Object) -> None:
        self.node = node
        self._deleted = event_type == "DELETED"
        if self._deleted:
            log.warning("%s was deleted; restart the kubelet to register it again", self._identity.name)

    # The Node's status.

    async def keep_status(self) -> None:
        while True:
            await self._pause(jitter=self._release.jitters_status)
            for attempt in range(0 if self._deleted else _ATTEMPTS):
                started = realtime.monotonic()
                try:
                    await self._update_status(attempt)
                    break
                except REQUEST_ERRORS as error:
                    self.note_failure(started, error, repeated=attempt > 0)

    async def report(self, node: Object, **more_status: object) -> None:
        """Patch the Node's status with the conditions of a healthy node."""
        fresh = node_identity.conditions(node)
        healthy = node_identity.reports_healthy(node)
        patch: Object = {"status": {**more_status, "conditions": fresh}}
        posted = (condition(node, "Ready") or {}).get("lastHeartbeatTime")
        if healthy and posted == fresh[0]["lastHeartbeatTime"] and self._clock.speed > 1:
            patch["metadata"] = {"annotations": {HEARTBEAT_ANNOTATION: str(next(self._beats))}}
        self.node = await self.client.patch(f"{self._identity.path}/status", patch)
        self._schedule_report(after_change=not healthy or bool(more_status))
        self.note_success()

    async def _update_status(self, attempt: int) -> None:
        node = self.node
        if attempt or not self._release.reads_node_from_watch:
            node = await self.client.get(self._identity.path, None if attempt else {"resourceVersion": "0"})
        if self._clock.now() >= self._report_due or not node_identity.reports_healthy(node):
            await self.report(node)

    def _schedule_report(self, *, after_change: bool) -> None:
        """The first report after a change comes at a random time, so that nodes do not report in step."""
        share = 0.5 + self._rng.random() if after_change and self._release.jitters_status else 1
        self._report_due = self._clock.now() + share * self._release.status_report_period

    async def _pause(self, *, jitter: bool = True) -> None:
        await self._clock.sleep(_PERIOD * (1 + _JITTER * self._rng.random() if jitter else 1))

    # The Lease.

    async def keep_lease(self, *, pause_first: bool) -> None:
        if pause_first:
            await self._pause()
        while True:
            renewed = self._lease is not None and await self._renew_lease()
            if not renewed and await self._ensure_lease():
                await self._renew_lease()
            await self._pause()

    async def _renew_lease(self) -> bool:
        """Make one round of PUTs, and return whether one succeeded."""
        for attempt in range(_ATTEMPTS):
            if self._deleted or self._lease is None:
                break
            started = realtime.monotonic()
            try:
                self._keep(await self.client.put(self.lease_path, self._renewed(self._lease)))
            except REQUEST_ERRORS as error:
                self.note_failure(started, error, repeated=attempt > 0)
                if has_code(error, 409):
                    await self._ensure_lease()
            else:
                self.note_success()
                return True
        return False

    async def _ensure_lease(self) -> bool:
        """Get or create the Lease, trying once at each step of a back-off. Return whether it existed."""
        failures = 0
        while not self._deleted:
            started = realtime.monotonic()
            try:
                return await self._get_or_create_lease()
            except REQUEST_ERRORS as error:
                self.note_failure(started, error)
            await self._clock.sleep(_LEASE_RETRY.delay(failures))
            failures += 1
        return False

    async def _get_or_create_lease(self) -> bool:
        try:
            self._keep(await self.client.get(self.lease_path))
            return True
        except REQUEST_ERRORS as error:
            if not has_code(error, 404):
                raise
        node = await self.client.get(self._identity.path) if self._release.full_start_up else self.node
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        meta = node_identity.owned_by_node(self._identity, node)
        self._keep(await self.client.post(LEASES, self._renewed(lease | {"metadata": meta})))
        self.note_success()
        return False

    def _keep(self, lease: Object) -> None:
        if self._lease_uid not in (None, lease["metadata"]["uid"]):
            self.on_missing()
        self._lease = lease
        self._lease_uid = lease["metadata"]["uid"]

    def _renewed(self, lease: Object) -> Object:
        spec = {
            "holderIdentity": self._identity.name,
            "leaseDurationSeconds": self._clock.wire_seconds(_LEASE_DURATION),
            "renewTime": micro_timestamp(),
        }
        meta = {key: value for key, value in lease["metadata"].items() if key != "managedFields"}
        return lease | {"metadata": meta, "spec": spec}
