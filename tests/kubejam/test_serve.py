import socket
import stat

import pytest

from kubejam_wire.kube.objects import condition_is_true
from tests.clients import Credentials
from tests.commands import KUBEJAM, Background, Serve, kubejam
from tests.objects import names


def test_once_the_kubeconfig_is_there_the_cluster_is_ready(tmp_path):
    with Serve(tmp_path, "--nodes", "2", "--speed", "5") as serve:
        assert stat.S_IMODE(serve.kubeconfig.stat().st_mode) == 0o600
        with Credentials(serve.kubeconfig).client() as http:
            nodes = http.get("/api/v1/nodes").json()
            assert names(nodes) == ["node-0", "node-1"]
            assert all(condition_is_true(n, "Ready") and not n["spec"] for n in nodes["items"])
            assert http.get("/kubejam/v1/clock").json() == {"speed": 5, "emulated": True}
            with http.stream("GET", "/api/v1/namespaces?watch=true") as watch:
                assert serve.interrupt() == 0
                assert len(list(watch.iter_lines())) == 4, "the watch ends cleanly"
        assert serve.survivors() == [] and "Traceback" not in serve.output
    assert [path.name for path in tmp_path.iterdir()] == ["kubeconfig"]


def test_without_the_token_only_health_and_version_answer(tmp_path):
    with Serve(tmp_path) as serve, Credentials(serve.kubeconfig).client(token="") as http:
        for path in ("/healthz", "/livez", "/readyz?verbose", "/version"):
            assert http.get(path).status_code == 200
        for path in ("/", "/api", "/api/v1/secrets", "/kubejam/v1/clock", "/healthz/../api"):
            assert http.get(path).status_code == 401


def test_it_replaces_its_own_kubeconfig_and_no_other(tmp_path):
    tokens = set()
    for _ in range(2):
        with Serve(tmp_path, "--nodes", "0") as serve:
            tokens.add(Credentials(serve.kubeconfig).token)
    assert len(tokens) == 2
    extended = serve.kubeconfig.read_text().replace("users:\n", "users:\n- {name: prod, user: {}}\n")
    for text in (extended, "my notes", "apiVersion: v1\nkind: Config\n"):
        serve.kubeconfig.write_text(text)
        result = kubejam("serve", "--kubeconfig", serve.kubeconfig, "--port", "0")
        assert (result.returncode, serve.kubeconfig.read_text()) == (2, text)
        assert "not a kubeconfig that kubejam wrote" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--speed", "21"], "at most 20"),
        (["--controllers", "job,shceduler"], 'no controller "shceduler"; choose from'),
        (["--tls-san", "a b\x1b[2J"], r'"a b\x1b[2J" is neither'),
        (["--nodes", "-1"], "--nodes"),
    ],
)
def test_a_bad_flag_is_named(tmp_path, flags, message):
    result = kubejam("serve", "--kubeconfig", tmp_path / "config", "--port", "0", *flags)
    assert result.returncode == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_port_in_use_cannot_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = kubejam("serve", "--kubeconfig", tmp_path / "c", "--port", taken.getsockname()[1])
    assert result.returncode == 3 and "Address already in use" in result.stderr


def test_a_kubelet_joins_at_the_servers_speed_beside_its_own_nodes(tmp_path):
    with Serve(tmp_path, "--speed", "10") as serve:
        command = ("kubelet", "--kubeconfig", serve.kubeconfig, "--nodes", "2", "--release", "1.11")
        with Background(KUBEJAM, *command) as kubelet, Credentials(serve.kubeconfig).client() as http:
            kubelet.wait_for_text("node-1 to node-2 as kubelet v1.11.10 with the cache strategy, speed 10")
            assert names(http.get("/api/v1/nodes").json()) == ["node-0", "node-1", "node-2"]
            assert kubelet.interrupt() == 0
        assert serve.interrupt() == 0
        result = kubejam(*command)
        assert result.returncode == 3 and "connection refused" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--release", "1.2"], "choose from: 1.11, 1.13.3, 1.13.5, 1.15, 1.34"),
        (["--strategy", "poll"], "choose from: get, cache, watch"),
        ([], "cannot read missing: No such file"),
    ],
)
def test_a_bad_kubelet_flag_is_named(tmp_path, flags, message):
    result = kubejam("kubelet", "--kubeconfig", "missing", *flags, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
