"""Whether a large fleet stays Ready, with one process for the server and one for the kubelets.

    python -m benchmarks.big_fleet [--nodes N] [--seconds N] [--fill-seconds N]

Each node has 30 pods, and each pod a ConfigMap and a Secret of its own. Twice a minute, all pods
are listed in one reply, while a Lease is written as a heartbeat would be. It exits with 1 if a
target is missed.
"""

import argparse
import asyncio
import tempfile
import time
from itertools import takewhile
from pathlib import Path

from benchmarks.filling import CORE, Lines, create_pod
from benchmarks.gauges import Gauges, exit_by
from kubejam.process import run_until_signalled
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.kube.client import MERGE_PATCH, connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import micro_timestamp
from tests.commands import KUBEJAM, Background, Serve
from tests.interop.real_apiserver import metric_in

PODS_PER_NODE = 30
MOST_BYTES_PER_NODE = 2e6
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
_BETWEEN_LISTS = 30
_STALLED = 120


async def read(client, target):
    """Without decoding it."""
    with client.pool.submit(client.prepare("GET", target)) as stream:
        return await stream.read_all()


async def object_watches(client):
    page, name = (await read(client, "/metrics")).decode(), "apiserver_longrunning_requests"
    return int(sum(metric_in(page, name, resource=each) for each in ("configmaps", "secrets")))


async def fill(client, pods, seconds):
    """How many pods run in the end. None is created after so many seconds."""
    end, made = time.monotonic() + seconds, []

    async def create(number):
        await create_pod(client, f"pod-{number}")
        made.append(number)

    await a_few_at_a_time(takewhile(lambda _: time.monotonic() < end, range(pods)), create)
    pending, last_change = len(made), time.monotonic()
    while pending and time.monotonic() - last_change < _STALLED:
        await asyncio.sleep(5)
        listing = await client.get(
            f"{CORE}/pods", {"fieldSelector": "status.phase!=Running", "resourceVersion": "0"}
        )
        if len(listing["items"]) != pending:
            pending, last_change = len(listing["items"]), time.monotonic()
    return len(made) - pending


async def slowest_beside(work, client):
    """The longest that a write to a Lease takes while the work goes on."""
    task, slowest = asyncio.create_task(work), 0.0
    while not task.done():
        began = time.monotonic()
        await client.patch(f"{LEASES}/probe", {"spec": {"renewTime": micro_timestamp()}}, MERGE_PATCH)
        slowest = max(slowest, time.monotonic() - began)
        await asyncio.sleep(0.02)
    return task.result(), slowest


async def measure(serve, kubelet, nodes, seconds, fill_seconds):
    access, pods = load_access(serve.kubeconfig), nodes * PODS_PER_NODE
    gauges = [Gauges(each.process.pid) for each in (serve, kubelet)]
    async with connect(access) as client, connect(access) as prober:
        await prober.post(LEASES, {"metadata": {"name": "probe"}})
        outages, began = Lines(), time.monotonic()
        (await prober.watch("/api/v1/events", {"fieldSelector": "reason=NodeNotReady"})).follow(outages)
        running = await fill(client, pods, fill_seconds)
        print(f"{nodes:,} nodes run {running:,} pods after {time.monotonic() - began:.0f} s", flush=True)
        cpu, began, watches, lists = [each.cpu for each in gauges], time.monotonic(), [], []
        while time.monotonic() - began < seconds:
            body, slowest = await slowest_beside(read(client, f"{CORE}/pods"), prober)
            lists.append(slowest)
            await asyncio.sleep(_BETWEEN_LISTS)
            watches.append(await object_watches(client))
        held = time.monotonic() - began
        print(f"For {held:.0f} s: {min(watches):,} object watches or more, {outages.count} nodes NotReady")
        print(
            f"Beside lists of {len(body) / 1e6:.0f} MB, a heartbeat took at most {max(lists) * 1000:.0f} ms"
        )
        for name, each, before in zip(("Server", "Kubelets"), gauges, cpu, strict=True):
            print(
                f"{name}: peak memory {each.peak_memory / 1e6:.0f} MB, {(each.cpu - before) / held:.2f} cores"
            )
        return {
            "pods": running == pods,
            "watches": min(watches) >= 2 * pods,
            "Ready": not (outages.count or outages.ended),
            "memory": sum(each.peak_memory for each in gauges) <= MOST_BYTES_PER_NODE * nodes,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=1000, metavar="N")
    parser.add_argument("--seconds", type=int, default=300, metavar="N")
    parser.add_argument("--fill-seconds", type=int, default=3600, metavar="N", help="then stop creating pods")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Serve(Path(folder), "--nodes", "0") as serve,
        Background(KUBEJAM, "kubelet", "--kubeconfig", serve.kubeconfig, "--nodes", options.nodes) as kubelet,
    ):
        kubelet.wait_for(lambda: "as kubelet" in kubelet.output, timeout=600)
        sizes = options.nodes, max(1, options.seconds), options.fill_seconds
        exit_by(run_until_signalled(lambda: measure(serve, kubelet, *sizes)))


if __name__ == "__main__":
    main()
