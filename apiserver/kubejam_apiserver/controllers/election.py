"""Leader election by Lease, for servers that share one etcd prefix.

The rules and times are kube-controller-manager's. The leader renews every 2 s, and steps down when
it has not managed to for 10 s. Another server takes over when the Lease has not changed for 15 s, or
at once when the leader releases it. These are real seconds, because servers may differ in speed.
"""

import asyncio
import logging
import socket
import uuid
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

from kubejam_apiserver.controllers.actions import create, edit, fetch
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, micro_timestamp, parse_timestamp

log = logging.getLogger(__name__)

_LEASES = "leases.coordination.k8s.io"
_NAMESPACE = "kube-system"
_LEASE_DURATION = 15
_RENEW_DEADLINE = 10
_RETRY_PERIOD = 2
_STANDBY_PERIOD = 0.5
_RELEASE_TIMEOUT = 1


class Election:
    def __init__(self, registry: Registry, lease: str) -> None:
        self.decided = asyncio.Event()
        """Set once this server has either started to lead, or failed in its first attempt."""
        self._registry = registry
        self._key = _NAMESPACE, lease
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._observed: Object | None = None
        self._expires = 0.0

    async def run(self, leading: Callable[[], AbstractAsyncContextManager[object]]) -> None:
        """Compete until cancelled, and stay inside `leading()` whenever this server holds the Lease."""
        try:
            while True:
                renewed = realtime.monotonic()
                if await self._acquire(_RENEW_DEADLINE):
                    async with leading():
                        self.decided.set()
                        await self._keep(renewed)
                    log.warning("this server lost the Lease %s/%s, and stopped its controllers", *self._key)
                self.decided.set()
                await asyncio.sleep(_STANDBY_PERIOD)
        finally:
            self.decided.set()
            await self._release()

    async def _keep(self, renewed: float) -> None:
        """Renew the Lease, and return when that has failed for too long or another server holds it."""
        while self._is_held_here():
            await asyncio.sleep(_RETRY_PERIOD)
            attempted = realtime.monotonic()
            if (left := renewed + _RENEW_DEADLINE - attempted) <= 0:
                return
            if await self._acquire(left):
                renewed = attempted

    async def _acquire(self, timeout: float) -> bool:
        """Take or renew the Lease, and say whether that worked."""
        with suppress(StatusError, TimeoutError):
            async with asyncio.timeout(timeout):
                leases = await self._registry.named(_LEASES)
                lease = await fetch(leases, self._key)
                if lease is None:
                    spec = self._claim({})
                    await create(leases, _NAMESPACE, {"metadata": {"name": self._key[1]}, "spec": spec})
                elif self._is_available(lease["spec"]):
                    spec = self._claim(lease["spec"])
                    # The fetched resourceVersion makes this a conflict if another server was quicker.
                    await edit(leases, self._key, lambda current: current.update(lease, spec=spec))
                else:
                    return False
                self._observed = spec
                return True
        return False

    def _is_held_here(self) -> bool:
        return self._observed is not None and self._observed.get("holderIdentity") == self._identity

    def _is_available(self, spec: Object) -> bool:
        holder = spec.get("holderIdentity")
        if spec != self._observed:
            wait = spec.get("leaseDurationSeconds", _LEASE_DURATION)
            if self._observed is None and holder and "renewTime" in spec:
                # The holder may have been killed long ago. In case its clock is merely behind
                # ours, it still gets the time for two renewals.
                age = realtime.time() - parse_timestamp(spec["renewTime"])
                wait = min(wait, max(wait - age, 2 * _RETRY_PERIOD + _STANDBY_PERIOD))
                log.warning("%s holds the Lease %s/%s, so this server stands by", holder, *self._key)
            self._observed = spec
            self._expires = realtime.monotonic() + wait
        return not holder or holder == self._identity or realtime.monotonic() >= self._expires

    def _claim(self, spec: Object) -> Object:
        now = micro_timestamp()
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        return spec | {"leaseDurationSeconds": _LEASE_DURATION, "renewTime": now}

    async def _release(self) -> None:
        def release(lease: Object) -> None:
            if lease["spec"].get("holderIdentity") == self._identity:
                lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}

        with suppress(StatusError, TimeoutError):
            async with asyncio.timeout(_RELEASE_TIMEOUT):
                await edit(await self._registry.named(_LEASES), self._key, release)
