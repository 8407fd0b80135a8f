"""What a cluster per test costs: its start beside kube-apiserver's, and what many in a row leave.

    python -m benchmarks.cluster_start [--clusters N]

It needs `make programs`, and exits with 1 if a target is missed.
"""

import argparse
import gc
import os
import tempfile
import threading
import time
from pathlib import Path
from statistics import median, quantiles

import kubejam
from benchmarks.gauges import Gauges, exit_by
from tests.interop.real_apiserver import real_apiserver
from tests.objects import pod

LONGEST_START = 0.100
LARGEST_RATIO = 0.05
LARGEST_GROWTH = 10 << 10
"""Bytes a cluster, in the second half of the run. A whole one takes hundreds of kilobytes."""

_OWN = Gauges(os.getpid())


def one_test():
    """Seconds until a client has read a Ready node, and seconds to stop under an open watch."""
    began = time.perf_counter()
    with kubejam.Cluster() as cluster:
        http = cluster.client()
        conditions = http.get("/api/v1/nodes/node-0").json()["status"]["conditions"]
        start = time.perf_counter() - began
        assert any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
        cluster.apply(pod())
        watch = http.send(http.build_request("GET", "/api/v1/pods?watch=true"), stream=True)
        began = time.perf_counter()
    watch.close()
    return start, time.perf_counter() - began


def real_start():
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        with real_apiserver(Path(folder)):
            return time.perf_counter() - began


def holdings(folder):
    gc.collect()
    return {
        "threads": threading.active_count(),
        "descriptors": _OWN.descriptors,
        "files": len(list(folder.iterdir())),
    }


def many_tests(count):
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = folder
        began = time.perf_counter()
        one_test()
        print(f"first cluster, with imports  {time.perf_counter() - began:.2f} s")
        before, times, memory = holdings(Path(folder)), [], []
        for _ in range(count):
            times.append(one_test())
            memory.append(_OWN.memory)
        leaks = {name: now - before[name] for name, now in holdings(Path(folder)).items()}
        tempfile.tempdir = None
    return *zip(*times, strict=True), memory, leaks


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--clusters", type=int, default=500, metavar="N")
    count = parser.parse_args().clusters
    if count < 100:
        parser.error("memory needs at least 100 clusters to level off")
    starts, stops, memory, leaks = many_tests(count)
    start, real = median(starts), median(real_start() for _ in range(3))
    # Peaks, since the collector makes a sawtooth.
    peaks = [max(memory[count * part // 4 : count * (part + 1) // 4]) for part in range(4)]
    growth = (peaks[3] - peaks[1]) / (count / 2)
    print(f"start, median and 95th       {start * 1000:.1f} ms, {quantiles(starts, n=20)[-1] * 1000:.1f} ms")
    print(f"stop, median                 {median(stops) * 1000:.1f} ms")
    print(f"kube-apiserver and etcd      {real:.2f} s, ratio {start / real:.4f}")
    print(f"left by {count:<5} clusters       {', '.join(f'{n} {name}' for name, n in leaks.items())}")
    print(f"peak memory by quarter       {', '.join(f'{peak / 1e6:.1f}' for peak in peaks)} MB")
    targets = {
        "start": start <= LONGEST_START,
        "ratio": start / real <= LARGEST_RATIO,
        "leaks": not any(leaks.values()),
        "memory": growth <= LARGEST_GROWTH,
    }
    exit_by(targets)


if __name__ == "__main__":
    main()
