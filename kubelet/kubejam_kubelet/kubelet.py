"""One emulated node. Its watches, status writes, events and heartbeats share one pool."""

import random
from collections.abc import Callable
from functools import partial

from kubejam_base.clock import Clock
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import Tasks
from kubejam_kubelet.addresses import PodAddresses
from kubejam_kubelet.behaviour.rules import Rules
from kubejam_kubelet.events import EventRecorder
from kubejam_kubelet.meter import Meter
from kubejam_kubelet.node import heartbeat
from kubejam_kubelet.node.heartbeat import Heartbeat
from kubejam_kubelet.node.identity import Identity, manifest
from kubejam_kubelet.node.registration import register, start_up_in_full
from kubejam_kubelet.objects.cache import CacheManager
from kubejam_kubelet.objects.manager import GetManager, Manager
from kubejam_kubelet.objects.watch import WatchManager
from kubejam_kubelet.pods.context import PodContext
from kubejam_kubelet.pods.status_manager import StatusManager
from kubejam_kubelet.pods.store import Pods
from kubejam_kubelet.releases import Release, Strategy
from kubejam_wire.client.connection import HealthCheck
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, Client
from kubejam_wire.kube.objects import TTL_ANNOTATION, dig
from kubejam_wire.kube.ratelimit import TokenBucket
from kubejam_wire.kube.reflector import Reflector, ReflectorContext, Store

_PING_AFTER = 30.0
_PING_TIMEOUT = 15.0
_DEFAULT_TTL = 60.0
_ADMISSION_DELAY = 0.1
"""A real server's Node authorizer hears of a pod at the same time as the node, and denies requests for
it until then. A node that speaks to such a server therefore waits this long before it acts on a new pod."""


class Kubelet:
    def __init__(
        self,
        access: Access,
        clock: Clock,
        release: Release,
        identity: Identity,
        rng: random.Random,
        meter: Meter | None = None,
        on_server_changed: Callable[[], None] = lambda: None,
        *,
        behaviour: Rules | None = None,
    ) -> None:
        """`on_server_changed` is called when the server is unreachable, or has lost the Node or its Lease."""
        self.identity = identity
        self._release = release = release.embedded() if identity.embedded else release
        meter = meter or Meter(access.endpoint.authority)
        self._tasks = tasks = Tasks()
        pings = HealthCheck(clock.real(_PING_AFTER), clock.real(_PING_TIMEOUT))
        health_check = pings if release.health_check_pings else None
        self.pool = Pool(access.endpoint, release.pool, health_check=health_check, rng=rng)
        user_agent = f"kubelet/{release.version} (linux/amd64) kubejam"
        client = partial(
            Client,
            access,
            self.pool,
            clock,
            user_agent=user_agent,
            observe=meter.observe,
            protobuf=identity.protobuf,
            retries_reads=release.retries_reads,
        )

        def throttled_client() -> Client:
            return client(bucket=TokenBucket(clock, release.qps, release.burst))

        self._client = throttled_client()
        self.heartbeat = Heartbeat(
            client(timeout=heartbeat.TIMEOUT), identity, release, rng, meter, on_server_changed
        )
        context = ReflectorContext(
            self._client, release.reflector, tasks, rng, meter.watches, on_server_changed
        )
        self.objects = self._manager(context)
        self._events = EventRecorder(throttled_client(), tasks, rng, identity.name, identity.labels)
        self.pods = Pods(
            PodContext(
                release,
                clock,
                rng,
                tasks,
                self._client,
                self.objects,
                StatusManager(self._client, tasks, each_step=release.reports_each_pod_step),
                self._events,
                behaviour or Rules(),
                identity.address,
                PodAddresses(identity.address),
            ),
            required_toleration=identity.taint,
            admission_delay=_ADMISSION_DELAY if identity.protobuf else 0,
        )
        watches: list[tuple[str, str, Store | None]] = [
            ("/api/v1/pods", f"spec.nodeName={identity.name}", self.pods),
            ("/api/v1/nodes", f"metadata.name={identity.name}", self.heartbeat),
            *((path, selector, None) for path, selector in release.standing_watches),
        ]
        self._standing = [Reflector(context, *watch) for watch in watches]

    def __repr__(self) -> str:
        return f"<Kubelet {self.identity.name}, {len(self.pods.workers)} pods, {self.pool!r}>"

    async def start(self) -> None:
        """Return once the Node is registered and Ready."""
        try:
            lease_waits = await self._register()
        except REQUEST_ERRORS as error:
            raise CannotRun(f"cannot register the node {self.identity.name}: {error}") from error
        for reflector in self._standing:
            reflector.start()
        self._tasks.spawn(self.heartbeat.keep_status())
        if self._release.lease:
            self._tasks.spawn(self.heartbeat.keep_lease(pause_first=lease_waits))

    async def aclose(self) -> None:
        """Stop like a machine that loses power. The Node and its pods stay in the API."""
        for reflector in self._standing:
            reflector.stop()
        self.pods.replace([])
        await self._tasks.aclose()
        await self.pool.aclose()

    async def _register(self) -> bool:
        """Return whether the Lease has had its first round, which found no Node to own it."""
        identity = self.identity
        version = self._release.version
        if self._release.full_start_up:
            return await start_up_in_full(self._client, self.heartbeat, self._events, identity, version)
        await register(self._client, self.heartbeat, identity, manifest(identity, version))
        return False

    def _manager(self, context: ReflectorContext) -> Manager:
        release = self._release
        match release.strategy:
            case Strategy.GET:
                return GetManager(self._client)
            case Strategy.CACHE:
                everything = release.cache_invalidates_on_pod_update
                return CacheManager(self._client, self._object_ttl, invalidate_all=everything)
            case Strategy.WATCH:
                return WatchManager(context, release)

    def _object_ttl(self) -> float:
        text = dig(self.heartbeat.node, "metadata", "annotations", TTL_ANNOTATION) or ""
        return float(text) if text.isascii() and text.isdigit() else _DEFAULT_TTL
