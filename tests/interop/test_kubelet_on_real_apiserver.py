"""`kubejam kubelet` as a guest of kube-apiserver, judged by that server's own metrics."""

import os
import pty
import re

import pytest

from kubejam_base.clock import Clock
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import guest_nodes
from kubejam_kubelet.node.heartbeat import LEASES
from kubejam_kubelet.releases import RELEASES
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.media import PROTOBUF
from tests.clients import Credentials
from tests.commands import KUBEJAM, Background, ProxyCommand, kubejam
from tests.interop.real_apiserver import real_apiserver, server_metric
from tests.objects import configmap, mounting, names, node, pod
from tests.waiting import eventually

pytestmark = pytest.mark.interop

LIMIT, PODS = 20, 45  # More watches than two connections can carry.
DEFAULT = "/api/v1/namespaces/default"
CREATED = (
    "/api/v1/nodes",
    "/apis/storage.k8s.io/v1/csinodes",
    LEASES,
    "/api/v1/events",
)


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    limit = f"--http2-max-streams-per-connection={LIMIT}"
    nodes = "--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction"
    with real_apiserver(tmp_path_factory.mktemp("real"), limit, *nodes) as path:
        yield path


@pytest.fixture
def http(kubeconfig):
    with Credentials(kubeconfig).client() as client:
        yield client


def watches(http):
    """On single ConfigMaps, less the one that the server holds itself."""
    labels = {"resource": "configmaps", "scope": "resource"}
    return server_metric(http, "apiserver_longrunning_requests", **labels) - 1


def fill(http, kubelet):
    """Give the node more pods with a ConfigMap of their own than one connection has streams."""
    kubelet.wait_for_text("running kubejam-")
    name = re.search(r"running (kubejam-\S+)", kubelet.output)[1]
    tolerations = [{"key": "kubejam/fake", "operator": "Exists"}]
    for index in range(PODS):
        own = f"{name}-{index}"
        for plural, obj in (
            ("configmaps", configmap(own)),
            ("pods", pod(own, nodeName=name, tolerations=tolerations, **mounting(own))),
        ):
            http.post(f"/api/v1/namespaces/default/{plural}", json=obj).raise_for_status()
    return name


def running(http, name):
    selector = f"spec.nodeName={name},status.phase=Running"
    return len(http.get("/api/v1/pods", params={"fieldSelector": selector}).json()["items"])


def leftovers(http):
    return [n for path in CREATED for n in names(http.get(path + "?labelSelector=kubejam/run").json())]


def guest(kubeconfig, *flags):
    return Background(KUBEJAM, "kubelet", "--kubeconfig", kubeconfig, "--yes", *flags)


def test_as_1_13_3_it_fills_one_connection_and_starves_also_behind_the_proxy(kubeconfig, http, tmp_path):
    def heartbeats():
        return server_metric(http, "apiserver_request_total", resource="nodes", subresource="status")

    with (
        ProxyCommand(tmp_path, kubeconfig) as proxy,
        guest(proxy.kubeconfig, "--release", "1.13.3") as kubelet,
    ):
        kubelet.wait_for(heartbeats)
        name = fill(http, kubelet)
        kubelet.wait_for(lambda: watches(http) == LIMIT - 3)
        before = heartbeats()
        kubelet.wait_for_text("timed out waiting for a stream on a full connection")
        assert (watches(http), heartbeats()) == (LIMIT - 3, before)
        assert running(http, name) < PODS
        assert f"{LIMIT}/{LIMIT}" in kubejam("top", "--once", "--kubeconfig", proxy.kubeconfig).stdout
        kubelet.wait_for_text("closing every connection")
        assert kubelet.interrupt() == 0
    assert leftovers(http) == []


def test_as_1_34_it_opens_more_connections(kubeconfig, http):
    def renewals():
        return server_metric(http, "apiserver_request_total", resource="leases", verb="PUT")

    http.post("/api/v1/nodes", json=node("bystander")).raise_for_status()
    with guest(kubeconfig) as kubelet:
        name = fill(http, kubelet)
        kubelet.wait_for(lambda: running(http, name) == PODS)
        kubelet.wait_for(lambda: watches(http) == PODS)
        before = renewals()
        kubelet.wait_for(lambda: renewals() > before)
        registered = http.get(f"/api/v1/nodes/{name}").json()
        assert {"key": "kubejam/fake", "effect": "NoSchedule"} in registered["spec"]["taints"]
        assert len(leftovers(http)) > 2 and "heartbeat failed" not in kubelet.output
        assert kubelet.interrupt() == 0
    assert (leftovers(http), names(http.get("/api/v1/nodes").json())) == ([], ["bystander"])


async def test_as_its_own_user_and_in_protobuf_a_node_is_denied_nothing(kubeconfig, http):
    (guest,) = guest_nodes(1, "own", "run", protobuf=True)
    # Every pod mounts this with its token. It is large enough for the server to compress its list.
    root_ca = configmap("kube-root-ca.crt", {"ca.crt": "x" * 200_000})
    http.post(f"{DEFAULT}/configmaps", json=root_ca).raise_for_status()
    tolerations = [{"key": "kubejam/fake", "operator": "Exists"}]
    denied, encodings = [], set()

    def observe(stream, seconds):
        encodings.add((stream.header(b"content-type"), stream.header(b"content-encoding")))
        if stream.status in (401, 403, 422):
            denied.append(f"{stream.status} {stream.request.method} {stream.request.target}")

    def status():
        return http.get(f"{DEFAULT}/pods/own").json().get("status")

    # The pod comes first, because the Node authorizer learns of it a moment after it is stored.
    own = pod("own", nodeName=guest.name, tolerations=tolerations)
    http.post(f"{DEFAULT}/pods", json=own).raise_for_status()
    async with Fleet(load_access(kubeconfig, None), Clock(10), RELEASES["1.34"], own_names=True) as fleet:
        fleet._meter.observe = observe
        await fleet.start([guest])
        await eventually(lambda: status()["phase"] == "Running")
        await eventually(lambda: http.get(f"{LEASES}/{guest.name}").is_success)
        http.delete(f"{DEFAULT}/pods/own").raise_for_status()
        await eventually(lambda: status() == "Failure")
    for collection in CREATED:
        scoped = collection.replace("/api/v1/events", f"{DEFAULT}/events")
        http.delete(f"{scoped}?labelSelector=kubejam/run").raise_for_status()
    assert denied == []
    assert encodings - {(None, None)} == {
        (PROTOBUF, None),
        (PROTOBUF, "gzip"),
        (f"{PROTOBUF};stream=watch", None),
    }


def test_what_its_workers_have_created_is_cleaned_up(kubeconfig, http):
    with guest(kubeconfig, "--nodes", "2", "--workers", "2") as kubelet:
        kubelet.wait_for_text("running kubejam-")
        assert len(leftovers(http)) >= 2
        assert kubelet.interrupt() == 0
    assert leftovers(http) == []


def test_without_a_terminal_it_needs_yes(kubeconfig, http):
    result = kubejam("kubelet", "--kubeconfig", kubeconfig)
    assert result.returncode == 2 and "pass --yes" in result.stderr
    assert Credentials(kubeconfig).server in result.stderr and leftovers(http) == []


@pytest.mark.parametrize(("answer", "then"), [(b"n\n", "nothing was changed"), (b"y\n", "running kubejam-")])
def test_on_a_terminal_it_asks(kubeconfig, http, answer, then):
    keyboard, terminal = pty.openpty()
    with Background(KUBEJAM, "kubelet", "--kubeconfig", kubeconfig, stdin=terminal) as kubelet:
        kubelet.wait_for_text("Go ahead?")
        os.write(keyboard, answer)
        kubelet.wait_for_text(then)
        assert (kubelet.interrupt() == 0) if answer == b"y\n" else (kubelet.process.wait() == 3)
    os.close(keyboard), os.close(terminal)
    assert leftovers(http) == []


def test_a_missing_permission_is_named(kubeconfig, tmp_path):
    token, limited = Credentials(kubeconfig).token, tmp_path / "limited"
    limited.write_text(kubeconfig.read_text().replace(token, f"{token}-limited"))
    result = kubejam("kubelet", "--kubeconfig", limited, "--yes")
    assert result.returncode == 3 and 'cannot create resource "nodes"' in result.stderr
