"""What an operation costs kubejam, as a share of what it costs kube-apiserver.

    python -m benchmarks.cost [--rounds N] [--listed-pods N]

The two take turns, each a fresh process with its default settings and 250 streams a connection.
CPU is the server's own, less what it burns when idle. etcd's share is left out of kube-apiserver's
figures, while kubejam's include its store, its controllers and one node. It needs `make programs`,
and exits with 1 if a target is missed.
"""

import argparse
import asyncio
import json
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.gauges import Gauges, exit_by
from benchmarks.operations import PROTOBUF, Operations
from benchmarks.stock_client import Connection
from tests.clients import Credentials
from tests.commands import Serve
from tests.interop.real_apiserver import RealEtcd, real_apiserver
from tests.objects import configmap

# The largest ratio if there is a target, the unit, and how many of that unit make a byte or a second.
TARGETS = {
    "Memory per open watch": (0.05, "KB", 1e-3),
    "Idle memory": (0.25, "MB", 1e-6),
    "Process start to ready": (0.10, "ms", 1e3),
    "CPU per watch opened": (0.35, "µs", 1e6),
    "CPU per GET": (0.30, "µs", 1e6),
    "CPU per GET, beside 249 watches": (0.70, "µs", 1e6),
    "CPU per create": (0.33, "µs", 1e6),
    "CPU per event delivered": (0.10, "µs", 1e6),
    "CPU per status patch": (None, "µs", 1e6),
    "CPU per server-side apply": (None, "µs", 1e6),
    "CPU per create with CEL rules": (None, "µs", 1e6),
    "CPU per pod listed, JSON": (None, "µs", 1e6),
    "CPU per pod listed, protobuf": (None, "µs", 1e6),
    "CPU per pod listed again, protobuf": (None, "µs", 1e6),
}
MAPS = "/api/v1/namespaces/default/configmaps"
STREAMS, AT_ONCE = 250, 16
LIMIT = f"--http2-max-streams-per-connection={STREAMS}"
WATCHES, REQUESTS, WATCHERS, UPDATES = 10_000, 2000, 1000, 100
WRITES, LISTS = 500, 5


@contextmanager
def kubejam(folder):
    began = time.perf_counter()
    with Serve(folder, LIMIT) as serve:
        yield serve.kubeconfig, serve.process.pid, time.perf_counter() - began


@contextmanager
def kube_apiserver(folder):
    with RealEtcd(folder, "--unsafe-no-fsync") as etcd:
        etcd.wait_for_text("ready to serve client requests")
        began = time.perf_counter()
        with real_apiserver(folder, LIMIT, etcd_url=etcd.url) as kubeconfig:
            yield kubeconfig, int((folder / "apiserver.pid").read_text()), time.perf_counter() - began


class Round:
    def __init__(self, kubeconfig, pid, pods):
        self._pods = pods
        self.figures = {}
        self._credentials, self._gauges = Credentials(kubeconfig), Gauges(pid)
        self._serials = count()

    async def run(self):
        self._main = await Connection.dial(self._credentials)
        await self._main.ask("POST", MAPS, self._object("one"))
        await self._repeat(200, AT_ONCE, self._get)
        self._burn = await self._idle_burn()
        self.figures["Idle memory"] = idle = self._gauges.memory
        with self._cpu("CPU per watch opened", WATCHES):
            held = await self._watch(f"absent-{number}" for number in range(WATCHES))
        await asyncio.sleep(1)
        self.figures["Memory per open watch"] = (self._gauges.memory - idle) / WATCHES
        await self._close(held)
        with self._cpu("CPU per GET", REQUESTS):
            await self._repeat(REQUESTS, AT_ONCE, self._get)
        with self._cpu("CPU per create", REQUESTS):
            await self._repeat(REQUESTS, AT_ONCE, lambda: self._main.ask("POST", MAPS, self._object()))
        (crowded,) = await self._watch(f"absent-{number}" for number in range(STREAMS - 1))
        with self._cpu("CPU per GET, beside 249 watches", REQUESTS):  # One at a time, as a heartbeat.
            await self._repeat(REQUESTS, 1, lambda: crowded.ask("GET", f"{MAPS}/one"))
        await self._fan_out()
        await self._operate()
        for connection in (crowded, self._main):
            connection.close()

    async def _fan_out(self):
        held, arrived = await self._watch(["one"] * WATCHERS), asyncio.Event()
        for connection in held:
            connection.on_lines = arrived.set
        with self._cpu("CPU per event delivered", UPDATES * WATCHERS):
            for update in range(1, UPDATES + 1):
                await self._update()
                while sum(connection.lines for connection in held) < update * WATCHERS:
                    arrived.clear()
                    await arrived.wait()
        for connection in held:
            connection.close()

    async def _operate(self):
        operations = Operations(self._main, self._pods)
        await self._repeat(self._pods, AT_ONCE, operations.apply_pod)
        await operations.define_widgets()
        for figure, write in (
            ("CPU per status patch", operations.patch_status),
            ("CPU per server-side apply", operations.apply_pod),
            ("CPU per create with CEL rules", operations.create_widget),
        ):
            await self._repeat(AT_ONCE, 1, write)
            with self._cpu(figure, WRITES):
                await self._repeat(WRITES, AT_ONCE, write)
        await operations.list_pods(PROTOBUF, "?limit=1")
        with self._cpu("CPU per pod listed, JSON", LISTS * self._pods):
            await self._repeat(LISTS, 1, operations.list_pods)
        with self._cpu("CPU per pod listed, protobuf", self._pods):
            await operations.list_pods(PROTOBUF)
        with self._cpu("CPU per pod listed again, protobuf", LISTS * self._pods):
            await self._repeat(LISTS, 1, lambda: operations.list_pods(PROTOBUF))

    def _object(self, name=None):
        """Return a ConfigMap whose watch event takes about 1 KB."""
        serial = str(next(self._serials))
        return configmap(name or f"made-{serial}", {"serial": serial, "padding": "x" * 600})

    def _get(self):
        return self._main.ask("GET", f"{MAPS}/one")

    def _update(self):
        return self._main.ask("PUT", f"{MAPS}/one", self._object("one"))

    async def _watch(self, names):
        version = json.loads(await self._update())["metadata"]["resourceVersion"]
        paths = [
            f"{MAPS}?fieldSelector=metadata.name%3D{n}&resourceVersion={version}&watch=true" for n in names
        ]
        held = []
        for first in range(0, len(paths), STREAMS):
            held.append(await Connection.dial(self._credentials))
            await asyncio.gather(*map(held[-1].watch, paths[first : first + STREAMS]))
        return held

    async def _close(self, connections):
        """Close connections, and return once the server has finished with them."""
        for connection in connections:
            connection.close()
        for _ in range(20):
            if await self._idle_burn() < 2 * self._burn + 0.01:
                break

    async def _repeat(self, times, at_once, ask):
        turns = iter(range(times))

        async def take_turns():
            for _ in turns:
                await ask()

        await asyncio.gather(*(take_turns() for _ in range(at_once)))

    async def _idle_burn(self):
        """Return the cores that the idle server uses. The median leaves out a stray collection."""
        readings = []
        for _ in range(5):
            before = self._gauges.cpu
            await asyncio.sleep(0.25)
            readings.append((self._gauges.cpu - before) / 0.25)
        return median(readings)

    @contextmanager
    def _cpu(self, figure, operations):
        cpu, began = self._gauges.cpu, time.monotonic()
        yield
        idle = self._burn * (time.monotonic() - began)
        self.figures[figure] = (self._gauges.cpu - cpu - idle) / operations


def measure(server, pods):
    with tempfile.TemporaryDirectory() as folder, server(Path(folder)) as (kubeconfig, pid, start):
        one = Round(kubeconfig, pid, pods)
        asyncio.run(asyncio.wait_for(one.run(), 300))
    return one.figures | {"Process start to ready": start}


def add_options(parser):
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="0 skips this table (default: 3)")
    parser.add_argument(
        "--listed-pods", type=int, default=2000, metavar="N", help="in a list (default: 2000)"
    )


def print_table(options):
    """Measure, print the table, and return whether each target was met."""
    pods = max(2 * AT_ONCE, options.listed_pods)
    rounds = [(measure(kubejam, pods), measure(kube_apiserver, pods)) for _ in range(options.rounds)]
    if not rounds:
        return {}
    print(f"{f'Median of {len(rounds)}':36}{'kubejam':>12}{'kube-apiserver':>16}{'Ratio':>8}{'At most':>9}")
    met = {}
    for name, (target, unit, scale) in TARGETS.items():
        ours, real = (median(each[side][name] for each in rounds) * scale for side in (0, 1))
        shown = "" if target is None else f"{target:9.2f}"
        print(f"{name:36}{ours:9.1f} {unit}{real:13.1f} {unit}{ours / real:8.3f}{shown}")
        met[name] = target is None or ours / real <= target
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add_options(parser)
    exit_by(print_table(parser.parse_args()))


if __name__ == "__main__":
    main()
