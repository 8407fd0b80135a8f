import pytest

from kubejam import Cluster
from tests.objects import node, pod


def test_an_added_node_takes_a_free_name_and_runs_its_pods(cluster):
    cluster.apply(node("node-1"), pod(nodeSelector={"disk": "ssd"}))
    assert cluster.add_node(release="1.13.3", labels={"disk": "ssd"}) == "node-2"
    assert cluster.get("node/node-2")["status"]["nodeInfo"]["kubeletVersion"] == "v1.13.3"
    assert cluster.wait("pod/a", "Ready")["spec"]["nodeName"] == "node-2"
    with pytest.raises(ValueError, match='the label "a b=c" is invalid'):
        cluster.add_node(labels={"a b": "c"})


def test_a_stopped_node_and_its_pods_are_not_ready_until_it_resumes():
    with Cluster(speed=20) as cluster:
        cluster.apply(pod())
        cluster.wait("pod/a", "Ready")
        cluster.stop_node("node-0")
        cluster.wait("node/node-0", "Ready=Unknown")
        cluster.wait("pod/a", "Ready=False")
        assert cluster.connections() == []
        cluster.resume_node("node-0")
        cluster.wait("node/node-0", "Ready", timeout=0)
        cluster.wait("pod/a", "Ready")
        with pytest.raises(ValueError, match='no node "node-7"; it has: node-0'):
            cluster.stop_node("node-7")


def test_a_new_node_has_made_its_first_requests(cluster):
    (connection,) = cluster.connections()
    assert (connection.node, [stream.verb for stream in connection.streams]) == ("node-0", ["watch"] * 5)
    assert cluster.get("lease/node-0", namespace="kube-node-lease")


def test_a_node_that_a_fault_keeps_out_is_an_error_and_frees_its_name(cluster):
    refusal = cluster.fault("respond", match={"resource": "nodes"}, status=403)
    with refusal, pytest.raises(RuntimeError, match="cannot register the node node-1"):
        cluster.add_node()
    assert cluster.add_node() == "node-1"
