"""Creates many objects quickly, and follows what becomes of them."""

import asyncio
import time
from itertools import takewhile

import msgspec

from kubejam_apiserver.controllers.summaries import Condition, Part, Summary
from kubejam_base.tasks import a_few_at_a_time
from tests.objects import configmap, pod, secret

CORE = "/api/v1/namespaces/default"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

_STARTING_AT_ONCE = 400


async def create_all(client, path, objects):
    await a_few_at_a_time(objects, lambda obj: client.post(path, obj))


async def create_pod(client, name, **spec):
    """Create a pod with a ConfigMap and a Secret of its own."""
    await client.post(f"{CORE}/configmaps", configmap(name))
    await client.post(f"{CORE}/secrets", secret(name))
    volumes = [{"name": "c", "configMap": {"name": name}}, {"name": "s", "secret": {"secretName": name}}]
    await client.post(f"{CORE}/pods", pod(name, volumes=volumes, automountServiceAccountToken=False, **spec))


class Lines:
    """Follows watches, and counts their events."""

    def __init__(self):
        self.count = self.size = self.ended = 0
        self.error = None
        self._changed = asyncio.Event()

    def on_data(self, data):
        self.count += data.count(b"\n")
        self.size += len(data)
        self._changed.set()

    def on_end(self, error):
        self.ended += 1
        self.error = error

    async def reach(self, count):
        await self.until(lambda: self.count >= count)

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not condition():
                self._changed.clear()
                await self._changed.wait()


class _Status(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _Object(Summary, frozen=True):
    status: _Status


class _Event(Part, frozen=True):
    object: _Object


class Readiness(Lines):
    """Follows a watch of pods or nodes, and knows which of them are Ready."""

    @classmethod
    async def of(cls, client, path):
        readiness = cls()
        (await client.watch(path, {"timeoutSeconds": "86400"})).follow(readiness)
        return readiness

    def __init__(self):
        super().__init__()
        self.ready = set()
        self.lapses = 0
        """How often an object has stopped being Ready."""
        self._partial = b""

    def on_data(self, data):
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            obj = msgspec.json.decode(line, type=_Event).object
            if any((each.type, each.status) == ("Ready", "True") for each in obj.status.conditions):
                self.ready.add(obj.metadata.name)
            elif obj.metadata.name in self.ready:
                self.ready.remove(obj.metadata.name)
                self.lapses += 1
        super().on_data(data)


async def fill(client, readiness, pods, seconds, per_node=None):
    """Create pods as fast as they become Ready, for at most so many seconds, and wait for the last.

    With `per_node`, the pods name their nodes and fill one after another. Otherwise they are scheduled.
    """
    end, created = time.monotonic() + seconds, 0

    async def create(number):
        nonlocal created
        await readiness.until(lambda: number - len(readiness.ready) < _STARTING_AT_ONCE)
        placed = {"nodeName": f"node-{number // per_node}"} if per_node else {}
        await create_pod(client, f"pod-{number}", **placed)
        created += 1

    await a_few_at_a_time(takewhile(lambda _: time.monotonic() < end, range(pods)), create)
    await readiness.until(lambda: len(readiness.ready) == created)


async def hold_watches(client, path, names, version, follower):
    async def hold(name):
        params = {"fieldSelector": f"metadata.name={name}", "resourceVersion": version}
        (await client.watch(path, params)).follow(follower)

    await a_few_at_a_time(names, hold)
