"""`kubejam load` and `kubejam cleanup` on kube-apiserver, with no controllers but a test's own."""

import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from kubejam.load.measure.histogram import Histogram
from tests.clients import Credentials
from tests.commands import KUBEJAM, Background, kubejam
from tests.interop.programs import program
from tests.interop.real_apiserver import metric_in, real_apiserver
from tests.load.running import GETS, WIDGETS, Load, leftovers, load, operation
from tests.objects import configmap
from tests.waiting import wait_for

pytestmark = pytest.mark.interop

LIMIT = 30
FIVE_LINES = """\
format: 1
namespace: default      # optional: use this one; otherwise the run makes its own
duration: 14s
requests: [{verb: get, resource: configmaps, rate: 200}]
thresholds: {p99: 1s}
"""
SMALL_FLEET = {"nodes": 2, "pods_per_node": 2, "configmaps_per_pod": 1, "secrets_per_pod": 1}
LENIENT = {"p99": "20s"}


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    with real_apiserver(
        tmp_path_factory.mktemp("real"),
        f"--http2-max-streams-per-connection={LIMIT}",
        "--authorization-mode=Node",
        "--enable-admission-plugins=NodeRestriction",
    ) as path:
        yield path


@pytest.fixture
def http(kubeconfig):
    with Credentials(kubeconfig).client() as client:
        yield client
        assert leftovers(client) == []


class Metrics:
    """How the server's own figures have changed since this was made."""

    def __init__(self, http):
        self._http, self._before = http, http.get("/metrics").text

    def change(self, name, **labels):
        return metric_in(self._http.get("/metrics").text, name, **labels) - metric_in(
            self._before, name, **labels
        )

    def requests(self, verb, resource, **labels):
        return self.change("apiserver_request_total", verb=verb, resource=resource, **labels)

    def watches(self, resource):
        return self.change("apiserver_longrunning_requests", verb="WATCH", resource=resource)


def cleanup(kubeconfig, *flags):
    return kubejam("cleanup", "--kubeconfig", kubeconfig, "--yes", *flags)


def test_its_counts_agree_with_the_servers_metrics(kubeconfig, http):
    metrics = Metrics(http)
    requests = [
        {"verb": "get", "resource": "widgets", "rate": 50},
        {"verb": "patch", "resource": "widgets", "rate": 10},
        {"verb": "watch", "resource": "services", "rate": 10},
        {"verb": "create", "resource": "deployments", "rate": 10},
        {"verb": "delete", "resource": "podtemplates", "rate": 10},
        {"verb": "list", "resource": "endpoints", "rate": 5, "page_size": 4},
    ]
    profile = {
        "definitions": [WIDGETS],
        "objects": [{"resource": "endpoints", "count": 10}],
        "watches": [{"resource": "widgets", "count": 40}],
        "fleet": SMALL_FLEET | {"updates": 5},
    }
    with Load(
        kubeconfig, "--workers", "2", duration="3s", requests=requests, thresholds=LENIENT, **profile
    ) as run:
        run.wait_until_running()
        run.wait_for(lambda: [metrics.watches(each) for each in ("widgets", "secrets")] == [40, 4])
        code, result = run.finish()
    assert code == 0, result["explanation"]
    for verb, name, source, served_as, count in (
        ("get", "widgets.load.example", "requests", "GET", 150),
        ("patch", "widgets.load.example", "requests", "PATCH", 30),
        ("watch", "widgets.load.example", "watches", "WATCH", 40),
        ("create", "deployments.apps", "requests", "POST", 30),
        ("delete", "podtemplates", "requests", "DELETE", 30),
        ("watch", "secrets", "kubelet", "WATCH", 4),
    ):
        row = operation(result, verb, name, source)
        assert (
            row["requests"]
            == row["latency"]["samples"]
            == count
            == metrics.requests(served_as, name.split(".")[0])
        )
    statuses = operation(result, "patch", "pods/status", "kubelet")["requests"]
    assert statuses == metrics.requests("PATCH", "pods", subresource="status") >= 4
    assert (
        operation(result, "watch", "services")["requests"] == 30 == metrics.requests("WATCH", "services") - 2
    )
    assert operation(result, "list", "endpoints", variant="pages of 4")["requests"] == 15 * 3


@pytest.mark.parametrize(("pause", "code"), [(0, 0), (3, 1)])
def test_a_pause_of_the_server_misses_the_threshold(kubeconfig, http, pause, code):
    server, metrics = int(kubeconfig.with_name("apiserver.pid").read_text()), Metrics(http)
    with Load(kubeconfig, text=FIVE_LINES) as run:
        if pause:
            run.wait_for_text("5/14 s")
            os.kill(server, signal.SIGSTOP)
            try:
                time.sleep(pause)
            finally:
                os.kill(server, signal.SIGCONT)
        assert run.finish()[0] == code, run.output
        row = operation(run.result, "get", "configmaps")
    assert row["total"] == 2800 == metrics.requests("GET", "configmaps")
    assert (row["latency"]["p99"] > 2.5) == bool(pause)


def test_an_old_fleet_starves_where_the_server_cannot_see_it(kubeconfig, http):
    metrics = Metrics(http)
    fleet = {"nodes": 2, "release": "1.13.3", "pods_per_node": 1, "configmaps_per_pod": LIMIT}
    code, result = load(kubeconfig, duration="10s", drain="0s", fleet=fleet)
    measured = result["measured"]
    assert code == 1 and measured["connections"]["peak_streams_on_one"] == LIMIT
    assert measured["stream_wait"]["p99"] > 8 and measured["heartbeat_gap"]["max"] > 12
    assert metrics.requests("PATCH", "nodes", subresource="status") == 0
    served = {"verb": "LIST", "resource": "configmaps"}
    quick = metrics.change("apiserver_request_duration_seconds_bucket", le="1", **served)
    assert quick == metrics.requests(**served) > LIMIT


def test_ctrl_c_in_the_middle_of_set_up_leaves_nothing_and_a_partial_result(kubeconfig, http):
    fleet = SMALL_FLEET | {"nodes": 5, "pods_per_node": 500}
    with Load(kubeconfig, duration="1m", definitions=[WIDGETS], fleet=fleet) as run:
        run.wait_for(lambda: {"Node", "Pod"} <= {name.split("/")[0] for name in leftovers(http)})
        assert run.interrupt() == 130 and "\nrunning" not in run.output
        assert run.result["verdict"] == "interrupted" and run.result["cleanup"]["problem"] is None


def test_cleanup_after_a_kill_takes_that_runs_objects_and_nothing_else(kubeconfig, http):
    path = "/api/v1/namespaces/default/configmaps"
    http.post(path, json=configmap("bystander")).raise_for_status()
    with (
        Load(kubeconfig, namespace="default", duration="1m", requests=GETS) as living,
        Load(kubeconfig, "--workers", "2", duration="1m", requests=GETS, fleet=SMALL_FLEET) as killed,
    ):
        for run in (living, killed):
            run.wait_until_running()
        theirs = leftovers(http, f"kubejam/run={living.run}")
        killed.process.kill()
        asked = kubejam("cleanup", "--kubeconfig", kubeconfig, "--run", killed.run)
        assert asked.returncode == 2 and "2 nodes" in asked.stderr and "pass --yes" in asked.stderr
        done = cleanup(kubeconfig)
        assert done.returncode == 0 and f"the run {living.run} is alive" in done.stderr
        assert leftovers(http) == theirs
        assert living.interrupt() == 130
    assert http.delete(f"{path}/bystander").is_success


def test_cleanup_waits_for_a_finalizer_and_then_names_it(kubeconfig, http):
    path = "/api/v1/namespaces/held"
    http.post("/api/v1/namespaces", json={"metadata": {"name": "held", "labels": {"kubejam/run": "stuck"}}})
    http.post(f"{path}/configmaps", json={"metadata": {"name": "sticky", "finalizers": ["example.com/hold"]}})
    failed = cleanup(kubeconfig, "--run", "stuck", "--timeout", "1s")
    assert failed.returncode == 3 and "waited 1 s" in failed.stderr
    assert (
        "Namespace held, which holds ConfigMap held/sticky, held by the finalizer example.com/hold"
        in failed.stderr
    )
    http.put(
        f"{path}/configmaps/sticky", json=_without_finalizers(http.get(f"{path}/configmaps/sticky").json())
    )
    assert cleanup(kubeconfig, "--run", "stuck").returncode == 0


def _without_finalizers(obj):
    return obj | {"metadata": obj["metadata"] | {"finalizers": []}}


def test_missing_permissions_are_all_named_before_anything_is_created(kubeconfig, http, tmp_path):
    token, limited = Credentials(kubeconfig).token, tmp_path / "limited"
    limited.write_text(kubeconfig.read_text().replace(token, f"{token}-limited"))
    refused = kubejam("load", "job-churn", "--kubeconfig", limited, "--yes")
    assert refused.returncode == 3 and "nothing was created" in refused.stderr
    assert "patch nodes/status in the whole cluster" in refused.stderr
    assert "update leases.coordination.k8s.io in the namespace kube-node-lease" in refused.stderr
    unasked = kubejam("load", "job-churn", "--kubeconfig", kubeconfig)
    assert unasked.returncode == 2 and Credentials(kubeconfig).server in unasked.stderr


def as_a_process(http, kubeconfig, pod, folder):
    """The pod's command, with the environment and the ServiceAccount that a kubelet would give it."""
    meta, server, (container,) = pod["metadata"], Credentials(kubeconfig), pod["spec"]["containers"]
    account = f"/api/v1/namespaces/{meta['namespace']}/serviceaccounts/{pod['spec']['serviceAccountName']}"
    folder.mkdir()
    (folder / "token").write_text(http.post(f"{account}/token", json={}).json()["status"]["token"])
    (folder / "ca.crt").write_text(server.ca)
    (variable,) = container["env"]
    environment = {
        variable["name"]: meta["labels"][variable["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1]],
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(urlsplit(server.server).port),
        "KUBEJAM_SERVICE_ACCOUNT_DIR": str(folder),
        "HOME": str(folder),
        "PATH": str(Path(KUBEJAM).parent),
    }
    return Background(*container["command"], env=environment)


def test_shards_run_as_an_indexed_job_with_no_more_than_its_own_roles(kubeconfig, http, tmp_path):
    def pods():
        listed = http.get("/api/v1/pods", params={"labelSelector": "batch.kubernetes.io/job-name"})
        return listed.json()["items"]

    controllers = "--controllers=job,namespace,serviceaccount,garbagecollector"
    manager = program("kubernetes", "kube-controller-manager"), f"--kubeconfig={kubeconfig}", controllers
    profile = {"duration": "2s", "requests": GETS, "fleet": SMALL_FLEET | {"churn": 1, "updates": 5}}
    metrics = Metrics(http)
    with ExitStack() as stack:
        stack.enter_context(Background(*manager, "--secure-port=0", "--leader-elect=false"))
        run = stack.enter_context(Load(kubeconfig, "--shards", "2", thresholds=LENIENT, **profile))
        run.wait_for(lambda: len(pods()) == 2)
        assert {pod["spec"]["containers"][0]["image"] for pod in pods()} == {"kubejam:latest"}
        shards = [
            stack.enter_context(as_a_process(http, kubeconfig, pod, tmp_path / pod["metadata"]["name"]))
            for pod in pods()
        ]
        code, result = run.finish()
        wait_for(lambda: all(shard.process.poll() is not None for shard in shards))
        assert [(shard.process.returncode, shard.output) for shard in shards] == [(0, "")] * 2
    assert code == 0, result["explanation"]
    latency, measured = operation(result, "get", "configmaps")["latency"], result["measured"]
    assert latency["samples"] == 100 == metrics.requests("GET", "configmaps", code="200")
    assert Histogram.parse(latency["histogram"]).count == 100
    assert measured["generator"]["start_spread"] < 1 and measured["pod_start"]["samples"] == 6
    assert not any(measured["errors"].values())


def test_nodes_act_as_themselves_and_a_small_priority_level_is_named(kubeconfig, http):
    group = "/apis/flowcontrol.apiserver.k8s.io/v1"
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    rule = {
        "subjects": [{"kind": "User", "user": {"name": "tenant"}}],
        "resourceRules": [{"verbs": ["list"], "apiGroups": [""], "resources": ["*"], "namespaces": ["*"]}],
    }
    schema = {"matchingPrecedence": 500, "priorityLevelConfiguration": {"name": "small"}, "rules": [rule]}
    for plural, spec in (
        ("prioritylevelconfigurations", {"type": "Limited", "limited": limited}),
        ("flowschemas", schema),
    ):
        http.post(f"{group}/{plural}", json={"metadata": {"name": "small"}, "spec": spec}).raise_for_status()
    wait_for(lambda: http.get(f"{group}/flowschemas/small").json()["status"])
    lists = {"verb": "list", "resource": "configmaps", "rate": 100, "user": "tenant"}
    profile = {
        "arrivals": "poisson",
        "objects": [{"resource": "configmaps", "count": 50, "size": "16Ki"}],
        "requests": [*GETS, lists],
        "fleet": SMALL_FLEET | {"identity": "node", "churn": 2, "updates": 5},
        "thresholds": LENIENT,
    }
    with Load(kubeconfig, duration="1s", **profile) as run:
        code, result = run.finish()
        assert "The priority level small rejected" in (run.out / "report.html").read_text()
    measured, row = result["measured"], operation(result, "list", "configmaps", variant="as tenant")
    small = measured["server"]["priority_levels"][0]
    assert (code, small["name"], small["rejected"]) == (
        1,
        "small",
        {"concurrency-limit": row["errors"]["429"]},
    )
    assert row["rejected"] == {"small": sum(measured["errors"].values())}
    assert operation(result, "create", "nodes", "kubelet")["priority_levels"] == {"node-high": 2}
    assert measured["watch_delay"]["samples"] and measured["server"]["etcd_requests"]["count"]
    (warning,) = result["warnings"]
    assert "of the kubeconfig's user are exempt" in warning
