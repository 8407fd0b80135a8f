"""A pass means that the load was delivered, and a run answers in the forms that CI needs."""

import json
from xml.etree import ElementTree

import pytest

import kubejam
from tests import commands
from tests.load.running import GETS, Load, leftovers, load, operation
from tests.objects import pod

LENIENT = {"p99": "20s"}


@pytest.fixture
def cluster():
    with kubejam.Cluster(nodes=0) as started:
        yield started
        assert leftovers(started.client()) == []


def test_a_run_whose_pods_never_start_is_inconclusive(cluster):
    cluster.fault(
        "delay", match={"user_agent": "kubelet/", "verb": "watch", "resource": "pods"}, after_events=1
    )
    fleet = {"nodes": 1, "pods_per_node": 3, "release": "1.15"}
    code, result = load(cluster.kubeconfig, duration="0.1s", drain="0s", fleet=fleet, thresholds=LENIENT)
    assert code == 4 and "of its 3 pods never started" in result["explanation"]


def test_a_run_whose_node_is_deleted_is_inconclusive_and_leaves_no_pod_of_another_owner(cluster):
    fleet = {"nodes": 2, "strategy": "cache"}
    thresholds = LENIENT | {"watch_delay": LENIENT}
    with Load(cluster.kubeconfig, duration="1.5s", fleet=fleet, thresholds=thresholds) as run:
        run.wait_until_running()
        kept, deleted = (node["metadata"]["name"] for node in cluster.get("nodes"))
        cluster.apply(pod("foreign", nodeName=kept, tolerations=[{"operator": "Exists"}]))
        cluster.delete(f"node/{deleted}")
        code, result = run.finish()
    assert code == 4 and "someone else deleted 1 of its 2 Nodes" in result["explanation"]
    assert cluster.get("pod/foreign") is None
    assert {each.user for each in cluster.journal(verb="create", resource="nodes")} == {
        f"system:node:{name}" for name in (kept, deleted)
    }
    assert any("watch_delay threshold is left out" in warning for warning in result["warnings"])
    assert all(check["subject"] != "write to watcher" for check in result["measured"]["thresholds"])


def test_a_held_watch_lists_again_after_410_and_one_break_is_a_small_share(cluster):
    match = {"user_agent": "kubejam-load", "verb": "watch"}
    profile = {
        "encoding": "protobuf",
        "watches": [{"resource": "configmaps", "count": 20}],
        "thresholds": LENIENT | {"errors": 0.1},
    }
    with Load(cluster.kubeconfig, warmup="0.01s", duration="2.5s", requests=GETS, **profile) as run:
        run.wait_for(lambda: cluster.journal(verb="get", resource="configmaps"))
        cluster.fault("inject", match=match, at="now", times=1, object={"kind": "Status", "code": 410})
        code, result = run.finish()
    assert (code, operation(result, "watch", "configmaps", "watches")["errors"]["4xx"]) == (0, 1)
    assert operation(result, "list", "configmaps", "watches")["total"] == 1


@pytest.mark.filterwarnings("ignore:kubejam does not enforce RBAC")
def test_variants_run_in_turn_and_are_written_for_ci(cluster, tmp_path):
    cluster.fault("respond", match={"user": "bob", "verb": "get", "resource": "configmaps"}, status=503)
    lists = {"verb": "list", "resource": "configmaps", "rate": 10, "page_size": 4}
    profile = {
        "format": 1,
        "duration": "1m",
        "requests": [*GETS, lists | {"selector": "metadata.name!=x"}, {**GETS[0], "verb": "create"}],
        "thresholds": LENIENT,
        "variants": {"binary": {"encoding": "protobuf", "gzip": True}, "bob": {"requests.0.user": "bob"}},
    }
    (tmp_path / "p.json").write_text(json.dumps(profile))
    flags = "--set", "duration=0.4s", "--json", "--junit", "ci/junit.xml", "--out", "out"
    done = commands.kubejam("load", "p.json", "--kubeconfig", cluster.kubeconfig, *flags, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, [each["verdict"] for each in result["variants"]]) == (1, ["passed", "missed"])
    assert result == json.loads((tmp_path / "out" / "result.json").read_text())
    assert result["variants"][1] == json.loads((tmp_path / "out" / "bob" / "result.json").read_text())
    assert "Against binary, bob is higher" in (tmp_path / "out" / "report.html").read_text()
    binary = result["variants"][0]
    assert (
        operation(binary, "list", "configmaps", variant="pages of 4, fields metadata.name!=x")["requests"]
        >= 12
    )
    assert cluster.journal(verb="list", query={"fieldSelector": "metadata.name!=x"})
    assert binary["measured"]["connections"]["peak_streams_on_one"] >= 1
    assert binary["measured"]["server"]["cpu_seconds"] > 0
    suites = ElementTree.parse(tmp_path / "ci" / "junit.xml").getroot()
    assert [suite.get("failures") for suite in suites] == ["0", "2"]
    assert "errors 100%, limit 1% (20 of 20)" in suites.findall(".//failure")[1].get("message")


def test_a_dry_run_says_how_much_is_stored_and_warns_of_a_lot(cluster):
    flags = "--set", "objects[0].size=1Mi", "--set", "duration=25m", "--kubeconfig", cluster.kubeconfig
    dry = commands.kubejam("load", "read-heavy", "--dry-run", *flags)
    assert "store about 500 MiB" in dry.stdout and "Warning: The run will write about 15.2 GiB" in dry.stdout
