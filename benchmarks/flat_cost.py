"""Checks that the server's costs grow no faster than its work. Both parts measure the server's CPU time.

    python -m benchmarks.flat_cost [operations | controllers | PART OF A CONTROLLER CASE'S NAME]

operations:  A small server and one with ten times the objects, watches, pods and CRDs take turns at
             each operation. None may cost half as much again on the large one.
controllers: The controllers do each job in `growth.py` at two sizes. Ten times the objects must cost
             less than 13 times as much.

It exits with 1 if a limit is missed.
"""

import asyncio
import sys
import tempfile
from contextlib import AsyncExitStack, contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks import growth
from benchmarks.filling import CORE, DEFINITIONS, Lines, create_all, hold_watches
from benchmarks.gauges import Gauges, exit_by
from kubejam.process import run_until_signalled
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.kube.client import MERGE_PATCH, connect
from kubejam_wire.kube.kubeconfig import load_access
from tests.commands import Serve
from tests.contract.widgets import WIDGET_V1, crd
from tests.objects import configmap, job, manifest, node, pod

LARGEST_RATIO = 1.5
LARGEST_GROWTH = 13
OBJECTS, WATCHES, PODS, CRDS = 3000, 3000, 1500, 100
PODS_PER_NODE = 30
MAPS, JOBS = f"{CORE}/configmaps", "/apis/batch/v1/namespaces/default/jobs"
_TIMES, _ROUNDS = 200, 5


def widgets(number):
    return f"/apis/g{number}.example.com/v1/namespaces/default/widgets"


class Server:
    def __init__(self, client, pid):
        self._client = client
        self._gauges = Gauges(pid)
        self._serials = count()

    async def fill(self, scale):
        client = self._client
        await create_all(client, MAPS, (configmap(f"map-{n}") for n in range(OBJECTS * scale)))
        await create_all(
            client, "/api/v1/nodes", (node(f"n{n}") for n in range(PODS * scale // PODS_PER_NODE))
        )
        await create_all(client, f"{CORE}/pods", (pod(f"pod-{n}") for n in range(PODS * scale)))
        await create_all(
            client, DEFINITIONS, (crd(f"g{n}.example.com", WIDGET_V1) for n in range(CRDS * scale))
        )
        await settle(self._gauges)
        await a_few_at_a_time(map(widgets, range(CRDS * scale)), client.get)
        names = (f"map-{n}" for n in range(WATCHES * scale))
        await hold_watches(client, MAPS, names, await self._version(), Lines())

    def operations(self, client):
        async def watch(number):
            params = {
                "fieldSelector": f"metadata.name=absent-{number}",
                "resourceVersion": self._version_then,
            }
            (await client.watch(MAPS, params)).cancel()

        async def define(number):
            made = await client.post(DEFINITIONS, crd(f"new-{number}.example.com", WIDGET_V1))
            await client.delete(f"{DEFINITIONS}/{made['metadata']['name']}")

        async def schedule(number):
            await client.post(f"{CORE}/pods", pod(f"new-{number}"))
            await client.delete(f"{CORE}/pods/new-{number}", {"gracePeriodSeconds": 0})

        def widget(number):
            return manifest("g0.example.com/v1", "Widget", f"new-{number}", spec={"size": 1})

        return {
            "get": lambda _: client.get(f"{MAPS}/map-7"),
            "create": lambda n: client.post(MAPS, configmap(f"new-{n}")),
            "patch, with a watcher": lambda n: client.patch(
                f"{MAPS}/map-7", {"data": {"k": str(n)}}, MERGE_PATCH
            ),
            "watch one object": watch,
            "list a page": lambda _: client.get(MAPS, {"limit": "20"}),
            "list one node's pods": lambda _: client.get(
                "/api/v1/pods", {"fieldSelector": "spec.nodeName=n1"}
            ),
            "create a custom object": lambda n: client.post(widgets(0), widget(n)),
            "create and delete a CRD": define,
            "create and delete a pod": schedule,
            "create a Job": lambda n: client.post(JOBS, job(f"new-{n}")),
        }

    async def cost(self, operation):
        """Return the cost of one operation, including the work that it gives the controllers."""
        self._version_then = await self._version()
        before = self._gauges.cpu
        await a_few_at_a_time((next(self._serials) for _ in range(_TIMES)), operation)
        await settle(self._gauges)
        return (self._gauges.cpu - before) / _TIMES

    async def _version(self):
        return (await self._client.get(MAPS, {"limit": "1"}))["metadata"]["resourceVersion"]


async def settle(gauges, quiet=0.05):
    """Wait until the server has been idle for a moment, and return its CPU time."""
    before = -1.0
    while (now := gauges.cpu) - before > 0.005:
        before = now
        await asyncio.sleep(quiet)
    return now


async def measure(serves):
    async with AsyncExitStack() as stack:
        sides = []
        met = {}
        for serve, scale in zip(serves, (1, 10), strict=True):
            access = load_access(serve.kubeconfig)
            filler, asker = [await stack.enter_async_context(connect(access)) for _ in range(2)]
            server = Server(filler, serve.process.pid)
            await server.fill(scale)
            sides.append((server, server.operations(asker)))
        print(f"{'CPU of the server, in µs':28}{'Small':>8}{'Large':>8}{'Ratio':>8}")
        for name in sides[0][1]:
            rounds = [[await server.cost(each[name]) for server, each in sides] for _ in range(_ROUNDS)]
            small, large = map(median, zip(*rounds, strict=True))
            print(f"{name:28}{small * 1e6:8.0f}{large * 1e6:8.0f}{large / small:8.2f}", flush=True)
            met[name] = large / small <= LARGEST_RATIO
        return met


@contextmanager
def fresh_server(*flags):
    """Its nodes have no kubelet, so nothing may mind that they are silent."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Serve(Path(folder), "--nodes=0", "--controllers=*,-nodelifecycle", *flags) as serve,
    ):
        yield serve


async def job_cost(prepare, size):
    with fresh_server("--full-scheduling") as serve:
        gauges = Gauges(serve.process.pid)
        async with connect(load_access(serve.kubeconfig)) as client:
            work = await prepare(client, size)
            before = await settle(gauges, quiet=0.3)
            await work()
            return await settle(gauges, quiet=0.3) - before


async def measure_growth(names):
    met = {}
    print(f"{'CPU of the server, in ms':28}{'Objects':>8}{'Small':>8}{'Large':>8}{'Growth':>8}")
    for name in names:
        prepare, size = growth.CASES[name]
        small = await job_cost(prepare, size)
        large = await job_cost(prepare, 10 * size)
        print(f"{name:28}{size:8}{small * 1e3:8.0f}{large * 1e3:8.0f}{large / small:8.1f}", flush=True)
        met[name] = large / small < LARGEST_GROWTH
    return met


def main(part=None):
    met = {}
    if part in (None, "operations"):
        with fresh_server() as small, fresh_server() as large:
            met |= run_until_signalled(lambda: measure((small, large)))
    if names := [name for name in growth.CASES if part in (None, "controllers") or part in name]:
        met |= run_until_signalled(lambda: measure_growth(names))
    exit_by(met or {f'no case is called "{part}"': False})


if __name__ == "__main__":
    main(*sys.argv[1:])
