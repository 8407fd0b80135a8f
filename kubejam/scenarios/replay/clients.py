"""One client of a scenario: its own connections, its reflectors, and its loops of requests."""

import asyncio
import random
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from itertools import count
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import asdict

from kubejam.scenarios.file.parts import Clients, Requests, Selection
from kubejam.scenarios.file.values import numbered
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_kubelet.impersonation import impersonating
from kubejam_wire.client.connection import HealthCheck
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import MERGE_PATCH, REQUEST_ERRORS, Client
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.reflector import Reflector, ReflectorContext

MOST_UNANSWERED = 1000
"""While a client has this many requests open, one more that falls due fails without being sent."""

_PING_AFTER = 30.0
_PING_TIMEOUT = 15.0


class Call(NamedTuple):
    """A request as its client saw it, with all its retries. Times are readings of the clock."""

    member: str
    verb: str
    began: float
    ended: float
    failed: bool


class Cache:
    """A reflector's store that keeps the resourceVersion of each object, by its UID."""

    def __init__(self) -> None:
        self.versions: dict[str, str] = {}

    def replace(self, items: list[Object]) -> None:
        self.versions = {obj["metadata"]["uid"]: obj["metadata"]["resourceVersion"] for obj in items}

    def apply(self, event_type: str, obj: Object) -> None:
        meta = obj["metadata"]
        if event_type == "DELETED":
            self.versions.pop(meta["uid"], None)
        else:
            self.versions[meta["uid"]] = meta["resourceVersion"]


class EmulatedClient:
    def __init__(
        self,
        name: str,
        number: int,
        group: Clients,
        access: Access,
        clock: Clock,
        report: Callable[[Call], None],
    ) -> None:
        self.caches: dict[Selection, Cache] = {}
        """The cache of each watch, while the client runs."""
        self._name = name
        self._number = number
        self._group = group
        self._access = impersonating(access, numbered(group.user, number), numbered([*group.groups], number))
        self._clock = clock
        self._report = report
        self._context: ReflectorContext | None = None
        self._serials = count()
        self._unanswered = 0

    @property
    def watching(self) -> bool:
        return self._context is not None and self._context.watches.total() == len(self._group.watches)

    async def run(self, resources: Mapping[str, ApiResource]) -> None:
        """Run until cancelled. `resources` holds each resource that the group names."""
        clock = self._clock
        release = self._group.behaviour()
        rng = random.Random(self._name)
        pings = HealthCheck(clock.real(_PING_AFTER), clock.real(_PING_TIMEOUT))
        health_check = pings if release.health_check_pings else None
        pool = Pool(self._access.endpoint, release.pool, health_check=health_check, rng=rng)
        tasks = Tasks()

        def client(timeout: float | None) -> Client:
            retries = release.retries_reads
            return Client(
                self._access, pool, clock, user_agent=self._name, timeout=timeout, retries_reads=retries
            )

        async with AsyncExitStack() as stack:
            stack.push_async_callback(pool.aclose)
            stack.push_async_callback(tasks.aclose)
            stack.callback(self.caches.clear)
            context = self._context = ReflectorContext(client(None), release.reflector, tasks, rng)
            for entry in self._group.watches:
                watch = Selection(**numbered(asdict(entry), self._number))
                path = resources[entry.resource].path(quote(watch.namespace, safe=""))
                cache = self.caches[watch] = Cache()
                reflector = Reflector(
                    context, path, watch.field_selector, cache, label_selector=watch.selector
                )
                stack.callback(reflector.stop)
                reflector.start()
            for each in self._group.requests:
                if each.rate:
                    requests = Requests(**numbered(asdict(each), self._number))
                    sender = client(self._group.timeout)
                    tasks.spawn(self._keep_sending(sender, requests, resources[each.resource], tasks))
            await asyncio.Future[None]()

    async def _keep_sending(
        self, client: Client, requests: Requests, resource: ApiResource, tasks: Tasks
    ) -> None:
        """No answer moves the schedule. The clients of a group take turns."""
        clock = self._clock
        period = 1 / requests.rate
        for due in count(clock.now() + period * self._number / self._group.count, period):
            await clock.sleep(due - clock.now())
            if self._unanswered < MOST_UNANSWERED:
                tasks.spawn(self._call(client, requests, resource))
            else:
                self._report(Call(self._name, requests.verb, due, due, failed=True))

    async def _call(self, client: Client, requests: Requests, resource: ApiResource) -> None:
        began = self._clock.now()
        failed = False
        self._unanswered += 1
        try:
            await self._send(client, requests, resource)
        except REQUEST_ERRORS:
            failed = True
        finally:
            self._unanswered -= 1
        self._report(Call(self._name, requests.verb, began, self._clock.now(), failed))

    async def _send(self, client: Client, requests: Requests, resource: ApiResource) -> None:
        namespace = requests.namespace or ("" if requests.verb == "list" else "default")
        path = resource.path(quote(namespace, safe=""))
        if requests.name:
            path += f"/{quote(requests.name, safe='/')}"
        if requests.verb == "create":
            await client.post(path, {"metadata": {"generateName": f"{self._name}-"}} | (requests.body or {}))
        elif requests.verb == "patch":
            change = {"metadata": {"annotations": {"kubejam/write": f"{self._name} {next(self._serials)}"}}}
            await client.patch(path, requests.body or change, MERGE_PATCH)
        else:
            params = {
                "resourceVersion": "0" if requests.cached else "",
                "labelSelector": requests.selector,
                "fieldSelector": requests.field_selector,
            }
            await client.request("GET", path, {k: v for k, v in params.items() if v}, metadata_only=True)
