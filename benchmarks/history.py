"""A long run of the history checker.

    python -m benchmarks.history [--store built-in|grpc|etcd] [--operations N] [--seed N]

`etcd` is a real one, which is also killed and restarted. It needs `make programs`.
"""

import argparse
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from kubejam.process import run_until_signalled
from tests.history import History, start_server
from tests.interop.real_apiserver import RestartingEtcd


async def check(options):
    async with AsyncExitStack() as stack:
        upsets, settings = [], {"loopback": options.store == "grpc"}
        if options.store == "etcd":
            etcd = stack.enter_context(
                RestartingEtcd(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            )
            upsets, settings = [etcd.crash], {"servers": (etcd.url,)}
        server = await start_server(stack, **settings)
        history, began = History(server, options.seed, between_faults=1000, upsets=upsets), time.monotonic()
        await history.run(options.operations)
    counts = ", ".join(f"{number:,} {name}" for name, number in history.tally.items())
    print(f"The history holds: {counts}, in {time.monotonic() - began:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--store", choices=("built-in", "grpc", "etcd"), default="built-in")
    parser.add_argument("--operations", type=int, default=1_000_000, metavar="N")
    parser.add_argument("--seed", type=int, default=1, metavar="N")
    options = parser.parse_args()
    run_until_signalled(lambda: check(options))


if __name__ == "__main__":
    main()
