"""Each form of kubeconfig gets kubejam and kubectl into kube-apiserver as the same user."""

import asyncio
import os
import subprocess
from urllib.parse import urlsplit

import pytest

from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.pki import Authority
from tests.clients import Credentials
from tests.commands import KUBEJAM, Background
from tests.interop.programs import program
from tests.interop.real_apiserver import real_apiserver
from tests.kubeconfigs.conftest import bare_environment  # noqa: F401
from tests.kubeconfigs.outside import ExecPlugin, inline, proxy, write

pytestmark = pytest.mark.interop

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
NAME = "kubernetes.default.svc"


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder, users = tmp_path_factory.mktemp("real"), Authority()
    (folder / "users.crt").write_text(users.pem)
    with real_apiserver(folder, f"--client-ca-file={folder / 'users.crt'}") as kubeconfig:
        real = Credentials(kubeconfig)
        real.users, real.port = users, urlsplit(real.server).port
        real.cluster = {"server": real.server, "certificate-authority-data": inline(real.ca)}
        yield real


@pytest.fixture
def config(real, tmp_path):
    def write_config(cluster=None, user=None):
        return write(tmp_path / "config", "a", real.cluster | (cluster or {}), user or {"token": real.token})

    return write_config


async def whoami(client):
    return (await client.post(REVIEWS, {}))["status"]["userInfo"]["username"]


def both(kubeconfig=None):
    """Who kubejam and kubectl are, which must be the same."""

    async def ask():
        async with connect(load_access(kubeconfig)) as client:
            return await whoami(client)

    flags = ["--kubeconfig", kubeconfig] if kubeconfig else []
    kubectl = [program("kubernetes", "kubectl"), "auth", "whoami", "-ojsonpath={.status.userInfo.username}"]
    ours = asyncio.run(ask())
    assert ours == subprocess.check_output([*kubectl, *flags], text=True, stdin=subprocess.DEVNULL)
    return ours


def account_token(real, name):
    with real.client() as http:
        http.post(ACCOUNTS, json={"metadata": {"name": name}}).raise_for_status()
        return http.post(f"{ACCOUNTS}/{name}/token", json={"spec": {}}).json()["status"]["token"]


def test_merged_files_with_relative_paths(real, tmp_path, monkeypatch):
    (folder := tmp_path / "second").mkdir()
    (folder / "ca.crt").write_text(real.ca)
    (folder / "jo.pem").write_text(real.users.client_identity("jo"))
    cluster = {"server": real.server, "certificate-authority": "ca.crt"}
    files = [
        write(tmp_path / "first", "b", real.cluster, current=False),
        "",
        write(folder / "config", "a", cluster, {"client-certificate": "jo.pem", "client-key": "jo.pem"}),
        write(tmp_path / "third", "a", real.cluster, {"token": real.token}),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert both() == "jo"


def test_tls_settings_and_a_token_file(real, config, tmp_path):
    (tmp_path / "token").write_text(f"{real.token}-limited\n")
    assert both(config({"tls-server-name": NAME}, {"token": real.token, "tokenFile": "token"})) == "nobody"
    assert both(config({"certificate-authority-data": None, "insecure-skip-tls-verify": True})) == "admin"


def test_a_plugin_is_told_what_kubectl_tells_it(real, config, tmp_path):
    plugin = ExecPlugin(tmp_path)
    plugin.gives(real.users.client_identity("jo"))
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    user = plugin.user(provideClusterInfo=True)
    for cluster in ({}, {"tls-server-name": NAME, "extensions": extensions}):
        assert both(config(cluster, user)) == "jo"
        assert plugin.runs[-2] == plugin.runs[-1]
    assert both(config(user=user | {"token": real.token})) == "admin"


@pytest.mark.parametrize("scheme", ["http", "socks5", "HTTPS_PROXY"])
def test_proxies(real, config, monkeypatch, scheme):
    with proxy(scheme, real.port, "jo:secret") as way:
        if scheme == "HTTPS_PROXY":
            monkeypatch.setenv(scheme, f"jo:secret@{way.address}")
            assert both(config()) == "admin" and not way.targets
            kubeconfig = config({"server": "https://api.test", "tls-server-name": NAME})
        else:
            kubeconfig = config({"proxy-url": f"{scheme}://jo:secret@{way.address}"})
        assert both(kubeconfig) == "admin"
        assert len(way.targets) >= 2 and len(set(way.targets)) == 1


async def test_a_refused_certificate_is_replaced(real, config, tmp_path):
    plugin = ExecPlugin(tmp_path)
    plugin.gives(Authority().client_identity("stranger"))
    async with connect(load_access(config(user=plugin.user()))) as client:
        plugin.gives(real.users.client_identity("jo"))
        assert await whoami(client) == "jo"


async def test_a_pod_follows_its_service_accounts_token(real, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(real.port))
    monkeypatch.setenv("KUBEJAM_SERVICE_ACCOUNT_DIR", str(tmp_path))
    (tmp_path / "ca.crt").write_text(real.ca)
    (tmp_path / "token").write_text("revoked")
    async with connect(load_access()) as client:
        (tmp_path / "token").write_text(account_token(real, "runner"))
        assert await whoami(client) == "system:serviceaccount:default:runner"


def test_the_kubelet_runs_through_a_proxy_and_cleans_up_with_a_renewed_token(real, config, tmp_path):
    plugin = ExecPlugin(tmp_path)
    plugin.gives(token=real.token, expirationTimestamp="2000-01-01T00:00:00Z")
    with proxy("http", real.port) as way, real.client() as http:
        kubeconfig = config({"proxy-url": f"http://{way.address}"}, plugin.user())
        with Background(KUBEJAM, "kubelet", "--kubeconfig", kubeconfig, "--yes") as kubelet:
            kubelet.wait_for_text("running kubejam-")
            kubelet.wait_for(lambda: len(plugin.runs) > 1)
            assert http.get("/api/v1/nodes").json()["items"] and way.targets
            assert kubelet.interrupt() == 0
            assert real.token not in kubelet.output
        assert not http.get("/api/v1/nodes").json()["items"]
