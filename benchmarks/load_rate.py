"""What a GET costs `kubejam load` beside stock httpx, and its rate beside h2load's.

    python -m benchmarks.load_rate [--seconds N]

All three ask one kube-apiserver for ConfigMaps of 1 KiB. It needs `make programs` and h2load, and
exits with 1 if a target is missed.
"""

import argparse
import asyncio
import re
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx

from tests.clients import Credentials
from tests.interop.real_apiserver import real_apiserver
from tests.load.running import load, operation

LARGEST_CPU_RATIO = 0.25
SMALLEST_RATE_RATIO = 0.7
CONNECTIONS, STREAMS = 4, 16
PATH = "/api/v1/namespaces/default/configmaps/measured"


def h2load_rate(server, seconds):
    command = ["h2load", f"-c{CONNECTIONS}", f"-m{STREAMS}", f"-D{seconds}", server.server + PATH]
    output = subprocess.check_output([*command, "-H", f"authorization: Bearer {server.token}"], text=True)
    assert " 0 failed" in output, output
    return float(re.search(r"([0-9.]+) req/s", output)[1])


async def httpx_cost(server, seconds):
    """Its rate, and its CPU seconds a GET."""
    done, end = 0, time.monotonic() + seconds

    async def ask(client):
        nonlocal done
        while time.monotonic() < end:
            (await client.get(server.server + PATH)).raise_for_status()
            done += 1

    tls, headers = ssl.create_default_context(cadata=server.ca), {"authorization": f"Bearer {server.token}"}
    async with httpx.AsyncClient(http2=True, verify=tls, headers=headers, trust_env=False) as client:
        before = time.process_time()
        await asyncio.gather(*(ask(client) for _ in range(STREAMS)))
        return done / seconds, (time.process_time() - before) / done


def kubejam_cost(kubeconfig, rate, seconds):
    """The rate at which it was answered, counting the time to clear a backlog, and its CPU a GET."""
    requests = [{"verb": "get", "resource": "configmaps", "rate": rate}]
    _, result = load(
        kubeconfig,
        namespace="default",
        duration=f"{seconds}s",
        requests=requests,
        connections=CONNECTIONS,
        pool="wait",
    )
    latency, generator = operation(result, "get", "configmaps")["latency"], result["measured"]["generator"]
    return latency["samples"] / generator["seconds"], generator["cpu_seconds"] / latency["samples"]


def one_round(kubeconfig, seconds):
    server = Credentials(kubeconfig)
    peak = h2load_rate(server, seconds)
    driven, cost_at_peak = kubejam_cost(kubeconfig, peak, seconds)
    stock_rate, stock_cost = asyncio.run(httpx_cost(server, seconds))
    _, cost = kubejam_cost(kubeconfig, stock_rate, seconds)
    print(
        f"h2load {peak:.0f}/s; kubejam {driven:.0f}/s at {cost_at_peak * 1e6:.0f} µs; "
        f"httpx {stock_rate:.0f}/s at {stock_cost * 1e6:.0f} µs; kubejam at that rate {cost * 1e6:.0f} µs"
    )
    return driven / peak, cost_at_peak / stock_cost, cost / stock_cost


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=4, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, real_apiserver(Path(folder)) as kubeconfig:
        with Credentials(kubeconfig).client() as http:
            body = {"metadata": {"name": "measured"}, "data": {"padding": "x" * 1024}}
            http.post(PATH.rpartition("/")[0], json=body).raise_for_status()
        h2load_rate(Credentials(kubeconfig), 1)  # The server's own warm-up.
        rounds = [one_round(kubeconfig, options.seconds) for _ in range(options.rounds)]
    rate, cpu, cpu_at_same_rate = map(median, zip(*rounds, strict=True))
    print(f"One worker's rate: {rate:.2f} of h2load's (target: at least {SMALLEST_RATE_RATIO})")
    print(f"CPU a GET, each at full speed: {cpu:.2f} of httpx's (target: at most {LARGEST_CPU_RATIO})")
    print(f"CPU a GET, at httpx's rate: {cpu_at_same_rate:.2f} of httpx's")
    sys.exit(rate < SMALLEST_RATE_RATIO or cpu > LARGEST_CPU_RATIO)


if __name__ == "__main__":
    main()
