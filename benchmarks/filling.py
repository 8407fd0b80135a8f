"""Many objects, quickly."""

import asyncio

from kubejam_base.tasks import a_few_at_a_time
from tests.objects import configmap, pod, secret

CORE = "/api/v1/namespaces/default"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


async def create_all(client, path, objects):
    await a_few_at_a_time(objects, lambda obj: client.post(path, obj))


async def create_pod(client, name, **spec):
    """With a ConfigMap and a Secret of its own."""
    await client.post(f"{CORE}/configmaps", configmap(name))
    await client.post(f"{CORE}/secrets", secret(name))
    volumes = [{"name": "c", "configMap": {"name": name}}, {"name": "s", "secret": {"secretName": name}}]
    await client.post(f"{CORE}/pods", pod(name, volumes=volumes, automountServiceAccountToken=False, **spec))


class Lines:
    """Follows watches, and counts their events."""

    def __init__(self):
        self.count = self.ended = 0
        self._changed = asyncio.Event()

    def on_data(self, data):
        self.count += data.count(b"\n")
        self._changed.set()

    def on_end(self, error):
        self.ended += 1

    async def reach(self, count):
        async with asyncio.timeout(120):
            while self.count < count:
                self._changed.clear()
                await self._changed.wait()


async def hold_watches(client, path, names, version, follower):
    async def hold(name):
        params = {"fieldSelector": f"metadata.name={name}", "resourceVersion": version}
        (await client.watch(path, params)).follow(follower)

    await a_few_at_a_time(names, hold)
