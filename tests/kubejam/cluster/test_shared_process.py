"""A cluster shares its process with tests that freeze time or fork."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import anyio
import freezegun
import httpx
import pytest
import time_machine

from kubejam import Cluster
from kubejam_wire.kube.objects import parse_timestamp
from tests.objects import pod

FREEZERS = {
    "freezegun": freezegun.freeze_time,
    "time-machine": lambda moment: time_machine.travel(moment, tick=False),
}
RUN_FOR_A_MOMENT = {"kubejam/run-for": "2s"}


def renewed(cluster):
    return cluster.get("lease/node-0", namespace="kube-node-lease")["spec"]["renewTime"]


def check_that_time_runs(cluster, name, real_start):
    before = renewed(cluster)
    brief = pod(name, restartPolicy="Never")
    brief["metadata"]["annotations"] = RUN_FOR_A_MOMENT
    cluster.apply(brief)
    created = cluster.wait(f"pod/{name}", "Succeeded")["metadata"]["creationTimestamp"]
    assert -1 <= parse_timestamp(created) - real_start < 120
    with pytest.raises(TimeoutError):
        cluster.wait("secret/never", timeout=0.05)
    cluster.wait(lambda: renewed(cluster) > before)
    assert cluster.wait("node/node-0", "Ready", timeout=0)
    assert cluster.client().get("/version").is_success
    assert -1 <= cluster.journal(path="/version")[-1].time - real_start < 120


def test_no_code_inside_a_cluster_reads_a_clock_that_a_test_can_freeze():
    root = Path(__file__).parents[3]
    packages = ("apiserver", "base", "etcdshim", "kubelet", "wire", "kubejam/cluster")
    freezable = re.compile(r"(?<![.\w`])time\.(monotonic|time|time_ns)\(|datetime\.now\(")
    files = (file for package in packages for file in (root / package).rglob("*.py"))
    readers = {file.name for file in files if freezable.search(file.read_text())}
    assert readers <= {"lag.py", "plugin.py"}, "use kubejam_base.realtime"  # A Cluster uses neither.


@pytest.mark.parametrize("freezer", FREEZERS)
@pytest.mark.parametrize(
    ("order", "moment"), [("freeze start", "2020-01-01"), ("start freeze", "2060-01-01")]
)
def test_a_cluster_keeps_real_time_while_a_test_freezes_its_own(freezer, order, moment):
    real_start, cluster = time.time(), Cluster(speed=20)
    with ExitStack() as running:
        with ExitStack() as frozen:
            for step in order.split():
                if step == "start":
                    running.enter_context(cluster)
                else:
                    frozen.enter_context(FREEZERS[freezer](moment))
            check_that_time_runs(cluster, "frozen", real_start)
            assert time.strftime("%Y-%m-%d", time.gmtime(time.time())) == moment
        before = renewed(cluster)
        cluster.wait(lambda: renewed(cluster) > before)


def test_kubejam_can_be_imported_while_time_is_frozen():
    script = """
import freezegun
with freezegun.freeze_time("2020-01-01"):
    import kubejam
    cluster = kubejam.Cluster()
    cluster.start()
    cluster.restart(downtime=0.01)
    print(cluster.client().get("/readyz").text)
with kubejam.Cluster(nodes=0) as other:
    print(other.client().get("/readyz").text)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=100) == "ok\nok\n"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_async_use_does_not_need_the_callers_timers(backend):
    async def use():
        async with Cluster(nodes=0) as cluster:
            await cluster.async_wait("secret/never", timeout=0.05)

    with freezegun.freeze_time("2020-01-01"), pytest.raises(TimeoutError):
        anyio.run(use, backend=backend)


@contextmanager
def forked_child():
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.close(writing)
        os.read(reading, 1)
        os._exit(0)
    try:
        yield
    finally:
        os.close(writing)
        os.close(reading)
        os.waitpid(child, 0)


@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
def test_a_forked_child_keeps_neither_the_port_nor_a_connection_open():
    with ExitStack() as children:
        with Cluster() as cluster:
            url = httpx.URL(cluster.url)
            children.enter_context(forked_child())
            cluster.stop_node("node-0")
            cluster.wait(lambda: cluster.connections() == [], timeout=10)
            children.enter_context(forked_child())
            cluster.restart()
            assert cluster.client().get("/version").is_success
            children.enter_context(forked_child())
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((url.host, url.port))
