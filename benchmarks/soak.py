"""Whether memory, tasks and descriptors stay level under churn.

    python -m benchmarks.soak [--minutes N]

One process holds the server, etcd over gRPC, five nodes and the clients, so a leak in any of them
shows. Pods, CRDs and namespaces come and go, watches are cancelled, and connections are dropped. It
compares the peaks of the last two quarters, and exits with 1 if they have grown.
"""

import argparse
import asyncio
import logging
import os
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from itertools import count

from benchmarks.filling import CORE, DEFINITIONS, Lines, create_pod, hold_watches
from benchmarks.gauges import Gauges, exit_by
from kubejam.process import collect_garbage, run_until_signalled
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.settings import EtcdSettings
from kubejam_base.clock import Clock
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.releases import RELEASES
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, connect
from tests.contract.widgets import WIDGET_V1, crd
from tests.objects import configmap, job, manifest

LARGEST_GROWTH = {"MB": 1.05, "tasks": 1.25, "descriptors": 1.25}
_JOBS = "/apis/batch/v1/namespaces/default/jobs"


class Churn:
    def __init__(self, server, client):
        self.done, self._serials = Counter(), count()
        self._server, self._client, self._random = server, client, random.Random(1)

    async def keep_up(self, act, pause):
        for number in self._serials:
            await act(f"{act.__name__}-{number}")
            self.done[act.__name__] += 1
            await asyncio.sleep(pause)

    async def pods(self, name):
        await create_pod(self._client, name)
        await self._client.post(_JOBS, job(name, {"kubejam/run-for": "100ms"}, ttlSecondsAfterFinished=0))
        await self._until_gone(f"{_JOBS}/{name}")
        for plural in ("pods", "configmaps", "secrets"):
            await self._client.delete(f"{CORE}/{plural}/{name}")
        await self._until_gone(f"{CORE}/pods/{name}")

    async def crds(self, name):
        made = await self._client.post(DEFINITIONS, crd(f"{name}.example.com", WIDGET_V1))
        await asyncio.sleep(0.2)
        widget = manifest(f"{name}.example.com/v1", "Widget", name, spec={"size": 1})
        with suppress(*REQUEST_ERRORS):  # It may not be established yet.
            await self._client.post(f"/apis/{name}.example.com/v1/namespaces/default/widgets", widget)
        await self._client.delete(f"{DEFINITIONS}/{made['metadata']['name']}")
        await self._until_gone(f"{DEFINITIONS}/{made['metadata']['name']}")

    async def namespaces(self, name):
        await self._client.post("/api/v1/namespaces", manifest("v1", "Namespace", name))
        await self._client.post(f"/api/v1/namespaces/{name}/configmaps", configmap())
        await self._client.delete(f"/api/v1/namespaces/{name}")
        await self._until_gone(f"/api/v1/namespaces/{name}")

    async def watches(self, name):
        for plural in ("events", "configmaps"):
            params = {"resourceVersion": str(self._server.store.store.revision)}
            (await self._client.watch(f"{CORE}/{plural}", params)).cancel()

    async def connections(self, name):
        async with connect(self._server.access()) as client:
            await hold_watches(client, f"{CORE}/configmaps", [name] * 20, "0", Lines())
        if self._random.random() < 0.02:
            rule = {"fault": "disconnect", "at": "now", "mode": "rst", "match": {"user_agent": "kubelet/"}}
            self._server.faults.remove((await self._server.faults.add(rule)).id)

    async def _until_gone(self, path):
        """So that the churn never outruns the controllers, whose backlog would look like a leak."""
        async with asyncio.timeout(180):  # A kubelet that is often cut off backs off.
            with suppress(ApiError):
                while True:
                    await self._client.get(path)
                    await asyncio.sleep(0.1)


async def soak(seconds):
    gauges, settings = Gauges(os.getpid()), ServerSettings(etcd=EtcdSettings(loopback=True))
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
        server = await stack.enter_async_context(ControlPlane(settings, Clock()))
        fleet = await stack.enter_async_context(Fleet(server.access(), Clock(), RELEASES["1.34"], seed=1))
        await fleet.start(native_nodes(5))
        churn = Churn(server, await stack.enter_async_context(connect(server.access())))
        acts = [(churn.crds, 0.2), (churn.namespaces, 1), (churn.watches, 0.02), (churn.connections, 0.2)]
        tasks = [group.create_task(churn.keep_up(*each)) for each in [*acts, *[(churn.pods, 0)] * 12]]
        tasks.append(group.create_task(collect_garbage()))
        quarters = []
        for quarter in range(1, 5):
            end, peaks = time.monotonic() + seconds / 4, Counter()
            while time.monotonic() < end:
                await asyncio.sleep(1)
                now = gauges.memory // 10**6, len(asyncio.all_tasks()), gauges.descriptors
                peaks |= Counter(dict(zip(LARGEST_GROWTH, now, strict=True)))
            print(f"Quarter {quarter}: {', '.join(f'{n} {name}' for name, n in peaks.items())}", flush=True)
            quarters.append(peaks)
        for task in tasks:
            task.cancel()
    print("Rounds:", ", ".join(f"{number:,} of {name}" for name, number in churn.done.items()))
    return quarters


def run(minutes):
    """Return the peaks of each quarter."""
    logging.getLogger("kubejam_kubelet").setLevel(logging.ERROR)  # Its connections are cut on purpose.
    return run_until_signalled(lambda: soak(minutes * 60))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=24, metavar="N")
    *_, third, fourth = run(parser.parse_args().minutes)
    exit_by({name: fourth[name] <= third[name] * most for name, most in LARGEST_GROWTH.items()})


if __name__ == "__main__":
    main()
