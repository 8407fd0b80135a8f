"""The largest cluster that Kubernetes supports, run by one `kubejam serve --nodes N`.

    python -m benchmarks.scale [--nodes N] [--hold-seconds N] [--fill-seconds N] ...

First a smaller fleet is filled with pods, once by commit 82118a8 and once by this tree. Then the
large fleet is filled and held, while all its pods are listed and a Lease is written as a heartbeat
would be. Each pod has a ConfigMap and a Secret of its own. The scheduler places the pods of the smaller
fleet, while those of the large one name their nodes. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks import soak
from benchmarks.filling import CORE, Lines, Readiness, fill
from benchmarks.gauges import Gauges, exit_by
from benchmarks.trees import BASELINE, THIS_TREE, check_out, serve_from
from kubejam.process import run_until_signalled
from kubejam_wire.kube.client import MERGE_PATCH, connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import micro_timestamp

PODS_PER_NODE = 30
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
_LEASE_PERIOD = 10
_BETWEEN_LISTS = 60


class Row(NamedTuple):
    name: str
    measured: str
    target: str = ""
    met: bool = True


class Site:
    """A running server, with the processes of its nodes."""

    def __init__(self, serve, client, prober):
        self.client = client
        self.prober = prober
        self.server = Gauges(serve.process.pid)
        self.workers = [Gauges(pid) for pid in serve.survivors() if pid != serve.process.pid]

    @property
    def memory(self):
        return sum(each.memory for each in (self.server, *self.workers))

    async def cores_during(self, work):
        """Return the work's result, and the cores that the server and the workers have used meanwhile."""

        def seconds():
            return time.monotonic(), self.server.cpu, sum(each.cpu for each in self.workers)

        before = seconds()
        result = await work
        elapsed, server, workers = (now - then for now, then in zip(seconds(), before, strict=True))
        return result, f"{server / elapsed:.2f}, {workers / elapsed:.2f}"

    async def list_beside_heartbeats(self, encoding):
        """List all pods. Return the longest write to a Lease, and the factor by which the server grew."""
        request = self.client.prepare("GET", f"{CORE}/pods")
        request = replace(request, headers=(*request.headers, ("accept-encoding", encoding)))
        body, slowest = Lines(), 0.0
        before = peak = self.server.memory
        with self.client.pool.submit(request) as stream:
            stream.follow(body)
            while not body.ended:
                began = time.monotonic()
                await self.prober.patch(
                    f"{LEASES}/probe", {"spec": {"renewTime": micro_timestamp()}}, MERGE_PATCH
                )
                slowest = max(slowest, time.monotonic() - began)
                peak = max(peak, self.server.memory)
                await asyncio.sleep(0.02)
        if stream.status != 200 or body.error:
            sys.exit(f"the list failed: status {stream.status}, {body.error}")
        note(f"a list of {body.size / 1e6:.0f} MB ({encoding}), heartbeats up to {slowest * 1000:.0f} ms")
        return slowest, peak / before


def note(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


@asynccontextmanager
async def open_site(tree, nodes):
    with (
        tempfile.TemporaryDirectory() as folder,
        serve_from(tree, Path(folder), nodes) as (serve, kubeconfig),
    ):
        access = load_access(kubeconfig)
        async with connect(access) as client, connect(access) as prober:
            yield Site(serve, client, prober)


async def memory_without_nodes(tree):
    async with open_site(tree, 0) as site:
        return site.memory


async def small_run(tree, nodes, pods, seconds):
    """Return the bytes of an idle node, and how many pods become Ready in a second."""
    base = await memory_without_nodes(tree)
    async with open_site(tree, nodes) as site:
        await asyncio.sleep(1)
        per_node = (site.memory - base) / nodes
        readiness = await Readiness.of(site.client, f"{CORE}/pods")
        began = time.monotonic()
        await fill(site.client, readiness, pods, seconds)
        return per_node, len(readiness.ready) / (time.monotonic() - began)


async def compare_with_baseline(nodes, pods, seconds):
    with tempfile.TemporaryDirectory() as folder:
        old_memory, old_rate = await small_run(check_out(BASELINE, Path(folder)), nodes, pods, seconds)
    memory, rate = await small_run(THIS_TREE, nodes, pods, seconds)
    return [
        Row(
            f"Pods Ready each second, on {nodes:,} nodes",
            f"{rate:.0f}, which is {rate / old_rate:.1f} times {old_rate:.0f} at {BASELINE}",
            "3 times",
            rate >= 3 * old_rate,
        ),
        Row(
            f"Memory for each of {nodes:,} idle nodes",
            f"{memory / 1e6:.2f} MB, and {old_memory / 1e6:.2f} MB at {BASELINE}",
            "0.3 MB",
            memory <= 0.3e6,
        ),
    ]


async def hold(site, seconds):
    """Return the longest heartbeat beside a list, and the most that the server grew during one."""
    await site.prober.post(LEASES, {"metadata": {"name": "probe"}})
    end, lists = time.monotonic() + seconds, []
    while len(lists) < 2 or time.monotonic() < end:
        lists.append(await site.list_beside_heartbeats("gzip" if len(lists) % 2 else "identity"))
        await asyncio.sleep(min(_BETWEEN_LISTS, seconds / 2, end - time.monotonic()))
    return map(max, zip(*lists, strict=True))


async def large_run(nodes, fill_seconds, hold_seconds):
    wanted, began = nodes * PODS_PER_NODE, time.monotonic()
    async with open_site(THIS_TREE, nodes) as site:
        start = time.monotonic() - began
        fleet = await Readiness.of(site.prober, "/api/v1/nodes")
        await fleet.until(lambda: len(fleet.ready) == nodes)
        _, idle_cores = await site.cores_during(asyncio.sleep(_LEASE_PERIOD))
        note(f"{nodes:,} nodes are Ready, in {site.memory / 1e6:.0f} MB")
        pods = await Readiness.of(site.client, f"{CORE}/pods")
        began = time.monotonic()
        _, fill_cores = await site.cores_during(fill(site.client, pods, wanted, fill_seconds, PODS_PER_NODE))
        filling = time.monotonic() - began
        note(f"{len(pods.ready):,} pods are Ready after {filling:.0f} s, in {site.memory / 1e6:.0f} MB")
        (slowest, growth), held_cores = await site.cores_during(hold(site, hold_seconds))
        held = time.monotonic() - began - filling
        if fleet.ended or pods.ended:
            sys.exit("a watch has ended, so lapses may have gone unseen")
        server, workers = site.server.peak_memory, sum(each.peak_memory for each in site.workers)
    ready, lapses = len(pods.ready), fleet.lapses + pods.lapses
    return [
        Row(f"Time to start {nodes:,} nodes", f"{start:.0f} s"),
        Row(f"Cores of server, fleet: {nodes / _LEASE_PERIOD:.0f} Lease renewals a second", idle_cores),
        Row(
            f"Ready pods on {nodes:,} nodes",
            f"{ready:,} after {filling:.0f} s",
            f"{wanted:,}",
            ready == wanted,
        ),
        Row("Cores of server, fleet: while filling", fill_cores),
        Row("Cores of server, fleet: while holding", held_cores),
        Row(
            "Nodes or pods that stopped being Ready",
            f"{lapses} to the end of a hold of {held:.0f} s",
            "0",
            not lapses,
        ),
        Row(
            "Peak memory, server and fleet together",
            f"{(server + workers) / 1e9:.2f} GB, of which {server / 1e9:.2f} GB is the server's",
            "6 GB",
            server + workers < 6e9,
        ),
        Row(
            "Slowest Lease renewal beside a list of all pods",
            f"{slowest * 1000:.0f} ms",
            "100 ms",
            slowest <= 0.1,
        ),
        Row("The server's memory during that list", f"{growth:.2f} times", "2 times", growth < 2),
    ]


def soak_row(minutes):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        *_, third, fourth = (peaks["MB"] for peaks in fresh_process.submit(soak.run, minutes).result())
    growth = fourth / third - 1
    return Row(
        f"Growth in the last quarter of a soak of {minutes:g} minutes",
        f"{growth:.1%}",
        "0.5%",
        growth <= 0.005,
    )


def add_options(parser):
    for flag, default, meaning in (
        ("--nodes", 5000, f"of the large fleet, with {PODS_PER_NODE} pods each; 0 skips it"),
        ("--fill-seconds", 1800, "after which no more pods are created"),
        ("--hold-seconds", 600, "for which the full cluster is held"),
        ("--compared-nodes", 1000, f"of the fleet that is compared with {BASELINE}; 0 skips it"),
        ("--compared-pods", 5000, "that are started on that fleet"),
        ("--soak-minutes", 24, "0 skips the soak"),
    ):
        parser.add_argument(
            flag, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )


def print_table(options):
    """Measure, print the table, and return whether each target was met."""
    rows = []
    if options.compared_nodes:
        sizes = options.compared_nodes, options.compared_pods, options.fill_seconds
        rows += run_until_signalled(lambda: compare_with_baseline(*sizes))
    if options.nodes:
        rows += run_until_signalled(
            lambda: large_run(options.nodes, options.fill_seconds, options.hold_seconds)
        )
    if options.soak_minutes:
        rows.append(soak_row(options.soak_minutes))
    for row in [Row("Scale", "Measured", "Target"), *rows] if rows else ():
        print(f"{row.name:56}{row.measured:46}{row.target}".rstrip())
    return {row.name: row.met for row in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add_options(parser)
    exit_by(print_table(parser.parse_args()))


if __name__ == "__main__":
    main()
