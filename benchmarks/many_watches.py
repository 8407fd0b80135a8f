"""The server's memory under very many open watches, each of which must still deliver.

    python -m benchmarks.many_watches [--watches N]

It exits with 1 if the target is missed.
"""

import argparse
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.filling import CORE, Lines, create_all, hold_watches
from benchmarks.gauges import Gauges, exit_by
from kubejam.process import run_until_signalled
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from tests.commands import Serve
from tests.objects import configmap

MOST_BYTES = 400e6
STREAMS, OBJECTS = 100, 1000
MAPS = f"{CORE}/configmaps"


async def measure(serve, watches):
    access, gauges, lines = load_access(serve.kubeconfig), Gauges(serve.process.pid), Lines()
    async with AsyncExitStack() as stack:
        writer, began = await stack.enter_async_context(connect(access)), time.monotonic()
        version = (await writer.get(MAPS))["metadata"]["resourceVersion"]
        for first in range(0, watches, STREAMS):
            names = (f"map-{number % OBJECTS}" for number in range(first, min(first + STREAMS, watches)))
            await hold_watches(await stack.enter_async_context(connect(access)), MAPS, names, version, lines)
        print(f"{watches:,} watches, {STREAMS} a connection, opened in {time.monotonic() - began:.0f} s")
        await create_all(writer, MAPS, (configmap(f"map-{number}") for number in range(OBJECTS)))
        await lines.reach(watches)
        print(f"Each had its event, and {lines.ended} ended. Peak memory {gauges.peak_memory / 1e6:.0f} MB")
        return {"memory": gauges.peak_memory <= MOST_BYTES, "open": not lines.ended}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--watches", type=int, default=100_000, metavar="N")
    watches = parser.parse_args().watches
    with tempfile.TemporaryDirectory() as folder, Serve(Path(folder)) as serve:
        exit_by(run_until_signalled(lambda: measure(serve, watches)))


if __name__ == "__main__":
    main()
