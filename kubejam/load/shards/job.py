"""Shards as the pods of an Indexed Job. The run and its pods communicate only through ConfigMaps.

The run writes its order and its latest command to one, and each pod its latest reply to its own.
They move in lockstep, so nothing but a line of progress can be overwritten unread.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count

from kubejam.load.cluster import permissions
from kubejam.load.cluster.permissions import Need, Place
from kubejam.load.cluster.requests import create
from kubejam.load.cluster.roles import role_manifests, role_places
from kubejam.load.objects.resources import ACCOUNTS, CONFIGMAPS, JOBS, PODS
from kubejam.load.objects.templates import pod_spec
from kubejam.load.plan import Plan
from kubejam.load.shards.messages import Broadcast, Command, Inbox, Order, Reply
from kubejam.stage.protocol import Failure, decode, encode
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.client import MERGE_PATCH, REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.objects import Object, dig
from kubejam_wire.kube.reflector import Reflector, ReflectorContext, ReflectorSettings
from kubejam_wire.kube.runs import RUN_LABEL

ABANDONED_AFTER = 120.0
"""A pod ends when the run has written nothing for this long."""

_CANNOT_START = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")
_STARTED_WITHIN = 300.0
_WRITTEN_WITHIN = 60.0
_PERIOD = 2.0


class Mailbox:
    """One ConfigMap. Its reader is called for each key that changes, and with "" if it is deleted."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self.name = name
        self.data: dict[str, str] = {}
        self._client = client
        self._collection = CONFIGMAPS.path(namespace)

    def read(self, tasks: Tasks, reader: Callable[[str, str], None]) -> Reflector:
        self._reader = reader
        context = ReflectorContext(self._client, ReflectorSettings(), tasks, random.Random())
        reflector = Reflector(context, self._collection, f"metadata.name={self.name}", self)
        reflector.start()
        return reflector

    async def write(self, data: dict[str, str]) -> None:
        """Write keys, and retry for a minute, because the run itself may be overloading the server."""
        deadline = time.monotonic() + _WRITTEN_WITHIN
        while True:
            try:
                await self._client.patch(f"{self._collection}/{self.name}", {"data": data}, MERGE_PATCH)
                return
            except REQUEST_ERRORS as error:
                refused = isinstance(error, ApiError) and error.code < 500 and error.code != 429
                if refused or time.monotonic() > deadline:
                    raise CannotRun(f"cannot write to the ConfigMap {self.name}: {error}") from error
            await asyncio.sleep(1)

    def replace(self, items: list[Object]) -> None:
        if items or self.data:
            self.apply("MODIFIED" if items else "DELETED", items[0] if items else {})

    def apply(self, event_type: str, obj: Object) -> None:
        before = self.data
        self.data = obj.get("data") or {}
        if event_type == "DELETED":
            self._reader("", "")
        for key, value in self.data.items():
            if before.get(key) != value:
                self._reader(key, value)


def mailbox_name(run: str, shard: int | None = None) -> str:
    return f"kubejam-{run}-orders" if shard is None else f"kubejam-{run}-shard-{shard}"


def pod_needs(plan: Plan) -> set[Need]:
    return permissions.of_shards(plan).union(Place(CONFIGMAPS, plan.namespace).needs("list watch patch"))


def job_places(plan: Plan) -> list[Place]:
    own = [Place(resource, plan.namespace) for resource in (JOBS, PODS, CONFIGMAPS, ACCOUNTS)]
    return own + role_places(pod_needs(plan) | permissions.of_impersonation(plan))


@asynccontextmanager
async def in_a_job(client: Client, image: str, plan: Plan, inbox: Inbox) -> AsyncIterator[Broadcast]:
    orders = Mailbox(client, plan.namespace, mailbox_name(plan.run))
    reports = [Mailbox(client, plan.namespace, mailbox_name(plan.run, index)) for index in range(plan.shards)]
    for mailbox in (orders, *reports):
        data = {"order": encode(Order.of(plan)).decode()} if mailbox is orders else {}
        await create(
            client, CONFIGMAPS.path(plan.namespace), plan.manifest(CONFIGMAPS, mailbox.name, data=data)
        )
    for place, manifest in _manifests(plan, image):
        await create(client, place.resource.path(place.namespace), manifest)

    def take(index: int, key: str, text: str) -> None:
        if key != "started":
            inbox(
                index,
                decode(text.encode(), Reply)
                if key
                else Failure(f"the ConfigMap of shard {index} was deleted"),
            )

    async def broadcast(command: Command) -> None:
        await orders.write({"command": encode(command).decode()})

    tasks = Tasks()
    reflectors = [mailbox.read(tasks, partial(take, index)) for index, mailbox in enumerate(reports)]
    tasks.spawn(_keep_alive(orders))
    tasks.spawn(_supervise(client, plan, reports, inbox))
    try:
        yield broadcast
    finally:
        for reflector in reflectors:
            reflector.stop()
        await tasks.aclose()


async def _keep_alive(orders: Mailbox) -> None:
    for beat in count():
        await asyncio.sleep(ABANDONED_AFTER / 6)
        with suppress(CannotRun):
            await orders.write({"alive": str(beat)})


async def _supervise(client: Client, plan: Plan, reports: list[Mailbox], inbox: Inbox) -> None:
    """Report a pod that has died or cannot start, because such a pod cannot report anything itself."""
    began = time.monotonic()
    problem = ""
    started = set[str]()
    selector = {"labelSelector": f"batch.kubernetes.io/job-name={plan.name}", "resourceVersion": "0"}
    while not problem:
        await asyncio.sleep(_PERIOD)
        with suppress(*REQUEST_ERRORS):
            pods = (await client.list(PODS.path(plan.namespace), selector))["items"]
            names = {pod["metadata"]["name"] for pod in pods}
            problem = next(filter(None, map(_trouble, pods)), "")
            problem = problem or "".join(
                f"the pod {name} was deleted" for name in sorted(started - names)[:1]
            )
            started |= names
        absent = sum(not mailbox.data for mailbox in reports)
        if absent and not problem and time.monotonic() - began > _STARTED_WITHIN:
            problem = f"{absent} of its pods did not start in {_STARTED_WITHIN:g} s; each asks for one CPU"
    await asyncio.sleep(_PERIOD)  # The pod's own report, if one is on its way, explains more.
    for index in range(plan.shards):
        inbox(index, Failure(f"the Job {plan.name} failed: {problem}"))


def _trouble(pod: Object) -> str:
    state = (dig(pod, "status", "containerStatuses") or [{}])[0].get("state") or {}
    cause = state.get("waiting") or state.get("terminated") or pod["status"]
    if cause.get("reason") in _CANNOT_START or pod["status"].get("phase") == "Failed":
        why = f"{cause.get('reason', 'Failed')} {cause.get('message', '')}"
        return f"the pod {pod['metadata']['name']}: {why.strip()}"
    return ""


def _manifests(plan: Plan, image: str) -> list[tuple[Place, Object]]:
    name = f"{plan.name}-shards"
    subject = {"kind": "ServiceAccount", "name": name, "namespace": plan.namespace}
    made = [(Place(ACCOUNTS, plan.namespace), plan.manifest(ACCOUNTS, name))]
    made += role_manifests(plan, name, subject, pod_needs(plan) | permissions.of_impersonation(plan))
    pod: Object = pod_spec(name, image) | {"automountServiceAccountToken": True, "restartPolicy": "Never"}
    pod["containers"][0] |= {
        "command": ["kubejam", "shard", "--namespace", plan.namespace, "--run", plan.run],
        "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": {"cpu": "1", "memory": "256Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec = {
        "completionMode": "Indexed",
        "completions": plan.shards,
        "parallelism": plan.shards,
        "backoffLimit": 0,
        "template": {"metadata": {"labels": {RUN_LABEL: plan.run}}, "spec": pod},
    }
    return [*made, (Place(JOBS, plan.namespace), plan.manifest(JOBS, spec=spec))]
