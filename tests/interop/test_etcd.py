"""etcdctl on the shim, and `kubejam serve` on a real etcd."""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress

import httpx
import pytest

from kubejam_wire import pki
from tests.clients import Credentials
from tests.commands import Background, Serve, Shim, kubejam
from tests.contract.widgets import WIDGET_V2, crd, crd_version
from tests.history import History, start_server
from tests.interop.programs import program
from tests.interop.real_apiserver import RealEtcd, RestartingEtcd, flags
from tests.objects import configmap, names
from tests.waiting import wait_for

pytestmark = pytest.mark.interop

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SESSION = """
put a 1|put b 2|put c 3|put a 4 --prev-kv|get a|get a --rev 2|get a c|get --prefix --keys-only a
get --from-key a --limit 2 -w fields|get --from-key a --sort-by MODIFY --order DESCEND|put b --ignore-value
del b --prev-kv|del nothing|compact 4|compact 4|compact 99|get a --rev 3|get a --rev 99|put a 1 --lease 99
lease revoke 99|lease timetolive 99|lease list|del --from-key a|get a
"""


def etcdctl(url, line):
    return program("kubernetes", "etcdctl"), "--endpoints", url, *line.split()


def said(url, line, stdin=""):
    result = subprocess.run(etcdctl(url, line), input=stdin, capture_output=True, text=True, check=False)
    lines = (result.stdout + result.stderr).splitlines()
    return [
        text for text in lines if not text.startswith(('{"level"', '"ClusterID', '"MemberID', '"RaftTerm'))
    ]


def test_etcdctl_hears_the_same_from_the_shim_as_from_etcd(tmp_path):
    with Shim() as shim, RealEtcd(tmp_path) as etcd:
        for line in filter(None, SESSION.replace("\n", "|").split("|")):
            assert said(shim.url, line) == said(etcd.url, line), line
        txn = 'version("a") = "0"\n\nput a 9\nget a\n\nget a\n\n'
        for line, stdin in ("txn", txn), ("txn", txn), ("watch a --rev 2", ""):
            assert said(shim.url, line, stdin) == said(etcd.url, line, stdin), line


def test_etcdctl_watches_a_lease_expire():
    with Shim() as shim, Background(*etcdctl(shim.url, "watch --prefix a --prev-kv --rev 1")) as watch:
        lease = said(shim.url, "lease grant 3")[0].split()[1]
        said(shim.url, f"put a1 v --lease {lease}")
        watch.wait_for(lambda: watch.output.split() == ["PUT", "a1", "v", "DELETE", "a1", "v", "a1"])
        assert "is healthy" in said(shim.url, "endpoint health")[0]


def test_every_acknowledged_write_outlives_kill_9_of_both(tmp_path):
    acknowledged = []

    def write(http):
        with suppress(httpx.TransportError):
            for index in range(100_000):
                acknowledged.append(
                    http.post(CONFIGMAPS, json=configmap(f"c{index}")).raise_for_status().json()
                )

    with RealEtcd(tmp_path) as etcd, Serve(tmp_path, "--etcd-servers", etcd.url) as serve:
        with Credentials(serve.kubeconfig).client() as http:
            (writer := threading.Thread(target=write, args=[http])).start()
            wait_for(lambda: len(acknowledged) >= 30)
            serve.process.kill()
            writer.join()
        assert said(etcd.url, "get /kubejam/format --print-value-only") == ['{"format":1}']
    with (
        RealEtcd(tmp_path, ports=etcd.ports),
        Serve(tmp_path, "--etcd-servers", etcd.url) as serve,
        Credentials(serve.kubeconfig).client() as http,
    ):
        for written in acknowledged:
            assert http.get(f"{CONFIGMAPS}/{written['metadata']['name']}").json() == written
        assert names(http.get("/api/v1/nodes").json()) == ["node-0"]


def test_a_watch_misses_nothing_while_etcd_is_paused_and_then_restarted(tmp_path):
    with (
        RealEtcd(tmp_path) as etcd,
        Serve(tmp_path, "--etcd-servers", etcd.url) as serve,
        Credentials(serve.kubeconfig).client() as http,
        http.stream("GET", CONFIGMAPS, params={"watch": "1", "labelSelector": "t"}) as watch,
    ):
        http.post(CONFIGMAPS, json=configmap("before", labels={"t": ""}))
        os.kill(etcd.process.pid, signal.SIGSTOP)
        assert http.get(CONFIGMAPS, params={"timeout": "200ms"}).status_code == 504
        assert http.get("/readyz").status_code == 500
        etcd.process.kill()
        etcd.process.wait()
        with RealEtcd(tmp_path, ports=etcd.ports):
            wait_for(lambda: http.get("/readyz").is_success)
            http.delete(f"{CONFIGMAPS}/before")
            http.post(CONFIGMAPS, json=configmap("after", labels={"t": ""}))
            lines = map(json.loads, watch.iter_lines())
            seen = [(e["type"], e["object"]["metadata"]["name"]) for e in (next(lines) for _ in range(3))]
        assert seen == [("ADDED", "before"), ("DELETED", "before"), ("ADDED", "after")]


def test_ss_shows_a_connection_for_each_crd_version_until_it_is_deleted(tmp_path):
    def connections():
        command = "ss", "-Htnp", "state", "established", f"dport = :{etcd.ports[0]}"
        return subprocess.check_output(command, text=True).count(f"pid={serve.process.pid},")

    with (
        RealEtcd(tmp_path) as etcd,
        Serve(tmp_path, "--etcd-servers", etcd.url, "--nodes", "0") as serve,
        Credentials(serve.kubeconfig).client() as http,
    ):
        before = connections()
        http.post(CRDS, json=crd("a.example.com", crd_version(), WIDGET_V2)).raise_for_status()
        wait_for(lambda: http.get("/apis/a.example.com/v1").is_success)
        assert connections() == before
        http.get("/apis/a.example.com/v1/widgets").raise_for_status()
        assert connections() == before + 2
        http.delete(f"{CRDS}/widgets.a.example.com").raise_for_status()
        wait_for(lambda: connections() == before)


def test_tls_in_both_directions(tmp_path):
    authority, (ca, server, client) = pki.Authority(), (tmp_path / f"{n}.pem" for n in ("ca", "etcd", "us"))
    server.write_text(authority.server_identity(["127.0.0.1"]))
    client.write_text(authority.client_identity("apiserver"))
    ca.write_text(authority.pem)
    tls = flags(cert_file=server, key_file=server, trusted_ca_file=ca, client_cert_auth="true")
    with RealEtcd(tmp_path, *tls, scheme="https") as etcd:
        ours = flags(etcd_servers=etcd.url, etcd_certfile=client, etcd_keyfile=client)
        with (
            Serve(tmp_path, *ours, f"--etcd-cafile={ca}") as serve,
            Credentials(serve.kubeconfig).client() as http,
        ):
            assert http.post(CONFIGMAPS, json=configmap()).status_code == 201
        result = kubejam("serve", "--kubeconfig", tmp_path / "other", "--port", "0", *ours)
        assert result.returncode == 3 and "certificate is not trusted" in result.stderr


async def test_the_history_holds_on_a_real_etcd_that_crashes(stack, tmp_path):
    etcd = stack.enter_context(RestartingEtcd(tmp_path))
    history = History(await start_server(stack, servers=(etcd.url,)), seed=1, upsets=[etcd.crash])
    await history.run(2400)
    assert history.tally["faults"] >= 15 and history.tally["410s"]
