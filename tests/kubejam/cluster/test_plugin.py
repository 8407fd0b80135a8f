"""The plugin, in pytest runs of their own. They name it, so they need no installed entry point."""

import os
import signal
import socket
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.commands import Background

THEIRS = "# The user's own kubeconfig.\n"


class Project:
    def __init__(self, root):
        self.root, self.temporary, self.kubeconfig = root, root / "tmp", root / "config"
        self.temporary.mkdir()
        self.kubeconfig.write_text(THEIRS)
        self.env = os.environ | {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "TMPDIR": str(self.temporary),
            "KUBECONFIG": str(self.kubeconfig),
        }

    def command(self, source, *flags):
        (self.root / "test_it.py").write_text(dedent(source))
        strict = ("--strict-markers", "-W", "error", "--basetemp", str(self.root / "base"))
        return [sys.executable, "-m", "pytest", "-q", "-p", "kubejam.pytest_plugin", *strict, *flags]

    def run(self, source, *flags):
        command = self.command(source, *flags)
        result = subprocess.run(
            command, cwd=self.root, env=self.env, capture_output=True, text=True, check=False
        )
        assert self.kubeconfig.read_text() == THEIRS and not list(self.temporary.iterdir())
        return result.stdout + result.stderr


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_run_that_does_not_use_it_imports_nothing_of_ours(project):
    source = """
        import sys
        def test_it():
            ours = [name for name in sys.modules if name.startswith(("kubejam", "httpx", "anyio"))]
            assert sorted(ours) == ["kubejam", "kubejam.pytest_plugin"]
    """
    assert "1 passed" in project.run(source)


def test_fixtures_and_markers_in_plain_asyncio_and_anyio_tests(project):
    source = """
        import os, sys, types, pytest
        pytestmark = pytest.mark.kubejam(nodes=2, controllers="none")
        THEIRS = os.environ["KUBECONFIG"]
        official = sys.modules["kubernetes.config.kube_config"] = types.ModuleType("kube_config")
        official.KUBE_CONFIG_DEFAULT_LOCATION = THEIRS

        def create(cluster):
            body = {"metadata": {"name": "a"}}
            return cluster.client().post("/api/v1/namespaces", json=body).status_code

        @pytest.mark.parametrize("again", range(2))
        def test_fresh(kubejam_cluster, again):
            assert create(kubejam_cluster) == 201 and len(kubejam_cluster.get("nodes")) == 2
            ours = str(kubejam_cluster.kubeconfig)
            assert os.environ["KUBECONFIG"] == official.KUBE_CONFIG_DEFAULT_LOCATION == ours

        def test_restored():
            assert os.environ["KUBECONFIG"] == official.KUBE_CONFIG_DEFAULT_LOCATION == THEIRS

        @pytest.mark.kubejam(nodes=0)
        def test_merged(kubejam_cluster):
            assert kubejam_cluster.get("nodes") == kubejam_cluster.get("serviceaccounts") == []

        @pytest.mark.asyncio
        async def test_asyncio(kubejam_cluster):
            assert (await kubejam_cluster.async_client().get("/readyz")).text == "ok"

        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
        async def test_anyio(kubejam_cluster, anyio_backend):
            async with kubejam_cluster.async_client() as http:
                assert (await http.get("/readyz")).text == "ok"

        @pytest.fixture(scope="module")
        def shared(kubejam_cluster_factory):
            with kubejam_cluster_factory(nodes=0) as cluster:
                yield cluster

        @pytest.mark.parametrize("status", [201, 409])
        def test_shared(shared, status):
            assert create(shared) == status

        def test_left_running(kubejam_cluster_factory):
            assert create(kubejam_cluster_factory(nodes=0)) == 201
    """
    plugins = ("-p", "pytest_asyncio.plugin", "-p", "anyio.pytest_plugin")
    output = project.run(source, *plugins, "-o", "asyncio_default_fixture_loop_scope=function")
    assert "10 passed" in output, output


def test_failures_show_the_journal_and_the_faults_also_under_xdist(project):
    source = """
        import pytest
        def test_fails(kubejam_cluster):
            with kubejam_cluster.fault("respond", match={"resource": "secrets"}, status=503):
                kubejam_cluster.client().get("/api/v1/" + "secrets").json()["items"]

        def test_shared_fails(kubejam_cluster_factory):
            assert kubejam_cluster_factory().client().get("/api/v1/" + "nothing").is_success

        @pytest.mark.kubejam(node=2)
        def test_typo(kubejam_cluster): ...

        def test_passes(kubejam_cluster):
            kubejam_cluster.client().get("/api/v1/" + "services")
    """
    output = project.run(source, "-p", "xdist.plugin", "-n", "2", "-rA")
    assert "2 failed, 1 passed, 1 error" in output, output
    assert "list /api/v1/secrets 503" in output and '"status": 503}, fired 1' in output
    assert "/api/v1/nothing 404" in output and "/api/v1/services" not in output
    assert 'there is no argument "node"; choose from: nodes, release' in output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_an_open_watch_leaves_no_process_port_or_file(project, number):
    source = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def test_it(kubejam_cluster):
            with kubejam_cluster.client().stream("GET", "/api/v1/secrets?watch=true") as watch:
                print(kubejam_cluster.url, "is watched", flush=True)
                watch.read()
    """
    with Background(*project.command(source, "-s"), cwd=project.root, env=project.env) as run:
        run.wait_for_text("is watched")
        port = int(run.output.split()[0].rpartition(":")[2])
        run.process.send_signal(number)
        assert run.process.wait(20) == (pytest.ExitCode.INTERRUPTED if number == signal.SIGINT else -number)
        assert not run.survivors() and not list(project.temporary.iterdir())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
