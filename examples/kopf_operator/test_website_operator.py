"""pip install kopf kubernetes pytest, then: pytest examples/kopf_operator"""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def website(replicas):
    spec = {"replicas": replicas}
    return {"apiVersion": "example.com/v1", "kind": "Website", "metadata": {"name": "shop"}, "spec": spec}


@pytest.fixture
def cluster(kubejam_cluster):
    """The fixture has set KUBECONFIG, which the operator's process inherits."""
    kubejam_cluster.apply(HERE / "crd.yaml")
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-A", HERE / "website_operator.py"]
    with subprocess.Popen(command) as operator:
        yield kubejam_cluster
        operator.kill()


@pytest.mark.kubejam(nodes=2)
def test_a_website_gets_pods_and_takes_them_along_when_it_goes(cluster):
    cluster.apply(website(replicas=3))
    cluster.wait("deployment/shop", lambda deployment: deployment["status"]["readyReplicas"] == 3)
    cluster.delete("website/shop")
    cluster.wait("pods", "deleted")


def test_the_operator_survives_a_lost_reply_and_a_restart(cluster):
    with cluster.fault("lost_reply", match={"verb": "create", "resource": "deployments"}, times=1) as lost:
        cluster.apply(website(replicas=1))
        cluster.wait("website/shop", lambda site: site["status"]["replicas"] == 1)
    assert lost.fired == 1

    cluster.restart()
    cluster.apply(website(replicas=2))
    cluster.wait("deployment/shop", lambda deployment: deployment["spec"]["replicas"] == 2)
