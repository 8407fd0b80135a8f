"""How long `kubejam explore` takes on a controller that makes 10 writes.

    python -m benchmarks.explore

It explores the correct controller of examples/explore on two cores, with the default waits, and
exits with 1 if that takes a minute or more.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.explore.exploring import EXAMPLES, explore, result_in

LONGEST = 60
CORES = 2


def main():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        run = explore(EXAMPLES / "widget.yaml", "--out", folder, BUG="")
        seconds = time.monotonic() - began
        if run.returncode:
            sys.exit(run.stdout + run.stderr)
        plans = result_in(Path(folder))["plans"]
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{plans} plans took {seconds:.1f} s, and {cpu:.1f} s of CPU with the controller's")
    if seconds >= LONGEST:
        sys.exit(f"missed: {LONGEST} s")


if __name__ == "__main__":
    main()
