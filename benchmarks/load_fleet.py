"""The generator's memory for a fleet that it holds on a real kube-apiserver.

    python -m benchmarks.load_fleet [--nodes N] [--seconds N]

Each node has 20 pods, and each pod a ConfigMap and a Secret. The base is a run with no fleet. It
needs `make programs` and Linux, and exits with 1 if the target is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.clients import Credentials
from tests.interop.real_apiserver import real_apiserver, server_metric
from tests.load.running import Load, leftovers

MOST_PER_NODE = 1_000_000
PODS_PER_NODE = 20
_SECONDS_BETWEEN_LOOKS = 10


def peak_memory(run):
    """Of the whole process, up to its end, in bytes."""
    _, status, usage = os.wait4(run.process.pid, 0)
    run.process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024


def object_watches(http):
    return sum(
        server_metric(http, "apiserver_longrunning_requests", resource=resource, scope="resource")
        for resource in ("configmaps", "secrets")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    fleet = {
        "nodes": options.nodes,
        "pods_per_node": PODS_PER_NODE,
        "configmaps_per_pod": 1,
        "secrets_per_pod": 1,
    }
    pods = options.nodes * PODS_PER_NODE
    with (
        tempfile.TemporaryDirectory() as folder,
        real_apiserver(Path(folder)) as kubeconfig,
        Credentials(kubeconfig).client() as http,
    ):
        with Load(kubeconfig, duration="1s", requests=[{"verb": "get", "resource": "cm", "rate": 5}]) as run:
            base = peak_memory(run)
        own, held = object_watches(http), []
        with Load(kubeconfig, warmup="2s", duration=f"{options.seconds}s", fleet=fleet) as run:
            run.wait_for(lambda: "\nrunning" in run.output, timeout=600)
            for _ in range(options.seconds // _SECONDS_BETWEEN_LOOKS):
                time.sleep(_SECONDS_BETWEEN_LOOKS - 1)
                held.append(object_watches(http) - own)
            peak, result = peak_memory(run), run.result
            print(run.output[run.output.index("cleaning up") :])
        left = leftovers(http)
    per_node, started = (peak - base) / options.nodes, result["measured"]["connections"]["peak_pods"]
    print(f"{options.nodes} nodes and {started} pods")
    print(f"{min(held):.0f} to {max(held):.0f} object watches, by the server's count")
    print(f"Peak memory {peak / 1e6:.0f} MB, base {base / 1e6:.0f} MB, {len(left)} objects left behind")
    print(f"{per_node / 1e6:.2f} MB a node (target: at most {MOST_PER_NODE / 1e6:g})")
    sys.exit(per_node > MOST_PER_NODE or started < pods or min(held) < 2 * pods or bool(left))


if __name__ == "__main__":
    main()
