"""What `kubejam proxy` adds to a GET on a real kube-apiserver, and whether it holds 10,000 watches.

    python -m benchmarks.proxy

Direct and proxied GETs take turns, one at a time. It needs `make programs`, and exits with 1 if a
target is missed.
"""

import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from benchmarks.filling import CORE, Lines, create_all, hold_watches
from benchmarks.gauges import Gauges, exit_by
from kubejam.process import run_until_signalled
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from tests.commands import ProxyCommand
from tests.interop.real_apiserver import real_apiserver
from tests.objects import configmap

MOST_RATIO = 2.5
GETS, WATCHES, STREAMS, OBJECTS = 2000, 10_000, 100, 100
MAPS = f"{CORE}/configmaps"


async def measure(upstream, proxy):
    access, lines = load_access(proxy.kubeconfig), Lines()
    async with AsyncExitStack() as stack:
        direct, proxied = [
            await stack.enter_async_context(connect(each)) for each in (load_access(upstream), access)
        ]
        version = (await direct.post(MAPS, configmap("one")))["metadata"]["resourceVersion"]
        seconds = {direct: [], proxied: []}
        for client in [direct, proxied] * GETS:
            began = time.perf_counter()
            await client.get(f"{MAPS}/one")
            seconds[client].append(time.perf_counter() - began)
        straight, through = (median(seconds[client]) * 1e3 for client in (direct, proxied))
        print(
            f"Median GET: {straight:.2f} ms direct, {through:.2f} ms proxied, ratio {through / straight:.2f}"
        )
        for first in range(0, WATCHES, STREAMS):
            names = (f"map-{number % OBJECTS}" for number in range(first, first + STREAMS))
            await hold_watches(await stack.enter_async_context(connect(access)), MAPS, names, version, lines)
        await create_all(direct, MAPS, (configmap(f"map-{number}") for number in range(OBJECTS)))
        await lines.reach(WATCHES)
        memory = Gauges(proxy.process.pid).peak_memory / 1e6
        print(
            f"{WATCHES:,} watches each had their event, and {lines.ended} ended. Peak memory {memory:.0f} MB"
        )
        return {"latency": through / straight <= MOST_RATIO, "watches": not lines.ended}


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        real_apiserver(Path(folder)) as upstream,
        ProxyCommand(Path(folder), upstream) as proxy,
    ):
        exit_by(run_until_signalled(lambda: measure(upstream, proxy)))


if __name__ == "__main__":
    main()
