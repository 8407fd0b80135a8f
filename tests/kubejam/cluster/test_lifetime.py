import asyncio
import gc
import os
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx
import pytest

from kubejam import Cluster
from tests.clients import Credentials
from tests.objects import configmap, names, pod

WATCH = "/api/v1/configmaps?watch=true"


def address(cluster):
    url = httpx.URL(cluster.url)
    return url.host, url.port


def test_importing_the_package_imports_nothing_else():
    script = "import sys; before = {*sys.modules}; import kubejam; print(*{*sys.modules} - before)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["kubejam"]


def test_nodes_are_ready_at_once_and_the_kubeconfig_lets_a_stranger_in():
    with (
        Cluster(nodes=2, release="1.15", speed=4) as cluster,
        Credentials(cluster.kubeconfig).client() as http,
    ):
        assert isinstance(cluster.kubeconfig, Path) and cluster.url == str(http.base_url)
        assert cluster.kubeconfig.stat().st_mode & 0o777 == 0o600
        nodes = http.get("/api/v1/nodes").json()
        assert names(nodes) == ["node-0", "node-1"]
        assert (
            cluster.wait("nodes", "Ready", timeout=0)[0]["status"]["nodeInfo"]["kubeletVersion"] == "v1.15.12"
        )
        assert http.get("/kubejam/v1/clock").json()["speed"] == 4


def test_controllers_can_be_left_out():
    with Cluster(nodes=0, controllers=["*", "-serviceaccount"]) as cluster:
        assert not cluster.get("serviceaccounts") and cluster.get("cm/kube-root-ca.crt")


async def test_it_does_not_run_on_the_callers_loop():
    threads = threading.enumerate()
    async with Cluster() as cluster, cluster.async_client() as http:
        assert cluster.client().get("/readyz").text == "ok"
        assert (await http.get("/readyz")).http_version == "HTTP/2"
        kubeconfig = cluster.kubeconfig
    assert not kubeconfig.exists() and asyncio.all_tasks() == {asyncio.current_task()}
    assert set(threading.enumerate()) <= set(threads)


@pytest.mark.parametrize("turns", [0, 1, 20])
async def test_a_cancelled_start_leaves_nothing(turns):
    async def run():
        async with Cluster():
            await asyncio.Event().wait()

    task = asyncio.create_task(run())
    for _ in range(turns + 1):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_cancel_scope_still_stops_it():
    with anyio.CancelScope() as scope:
        async with Cluster(nodes=0) as cluster:
            scope.cancel()
            await anyio.sleep_forever()
    assert repr(cluster) == "<Cluster stopped>"


def test_several_run_at_once_and_share_nothing():
    def run(name):
        with Cluster(controllers="none") as cluster:
            cluster.apply(configmap(name))
            all_up.wait(30)
            return names(cluster.client().get("/api/v1/configmaps").json())

    all_up = threading.Barrier(3)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, "abc")) == [["a"], ["b"], ["c"]]


def test_an_interruption_under_an_open_watch_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt), Cluster() as cluster:
        where, http = address(cluster), cluster.client()
        watch = http.send(http.build_request("GET", WATCH), stream=True)
        half_a_handshake = socket.create_connection(where)
        cluster.client().get("/readyz")
        raise KeyboardInterrupt
    watch.close()
    with half_a_handshake:
        assert half_a_handshake.recv(1) == b""
    assert not list(tmp_path.iterdir())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(where)


def test_clusters_in_a_row_keep_no_descriptor_and_no_server():
    def run():
        with Cluster() as cluster:
            cluster.apply(pod())
            cluster.client().get("/readyz")
            return cluster, weakref.ref(cluster._plane.server)

    run()
    gc.collect()
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    servers = [run() for _ in range(3)]
    gc.collect()
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208
    assert not any(server() for _, server in servers)


def test_one_that_is_never_stopped_goes_at_exit_and_one_that_is_killed_at_the_next_start(tmp_path, cluster):
    def run(ending):
        script = f"import kubejam, os; kubejam.Cluster(0).start(); {ending}"
        env = os.environ | {"TMPDIR": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, check=False)

    assert run("os.kill(os.getpid(), 9)").returncode == -9
    assert len(list(tmp_path.iterdir())) == 1
    assert run("pass").stderr == b""
    assert not list(tmp_path.iterdir())


def test_the_folder_of_a_running_cluster_is_not_taken_for_abandoned(cluster):
    from kubejam.cluster.folder import _remove_abandoned

    _remove_abandoned.__wrapped__(str(cluster.kubeconfig.parents[1]))
    assert cluster.kubeconfig.exists()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"nodes": -1}, ValueError, "nodes must be a whole number from 0"),
        ({"nodes": "2"}, TypeError, "nodes must be a whole number"),
        ({"nodes": True}, TypeError, "nodes must be a whole number"),
        ({"release": "1.99"}, ValueError, "choose from: 1.11"),
        ({"release": 1.34}, TypeError, "release must be a string"),
        ({"speed": 21}, ValueError, "from 0.01 to 20"),
        ({"speed": float("nan")}, ValueError, "from 0.01 to 20"),
        ({"max_streams": 0}, ValueError, "max_streams must be a whole number from 1"),
        ({"controllers": "job,shceduler"}, ValueError, 'no controller "shceduler"'),
        ({"controllers": None}, TypeError, "controllers must be"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_starts(options, error, message):
    with pytest.raises(error, match=message):
        Cluster(**options)


def test_use_out_of_season_says_so():
    cluster = Cluster(nodes=0)
    uses = (lambda: cluster.url, cluster.client, cluster.journal, lambda: cluster.wait(list))
    for use in uses:
        with pytest.raises(RuntimeError, match="not started"):
            use()
    with cluster:
        with pytest.raises(RuntimeError, match="starts only once"), cluster:
            pass
        assert cluster.client().get("/readyz").is_success
    cluster.stop()
    for use in (*uses, cluster.start):
        with pytest.raises(RuntimeError, match="stopped"):
            use()


def test_a_start_that_fails_raises_in_the_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(FileNotFoundError, match="missing"):
        Cluster().start()
