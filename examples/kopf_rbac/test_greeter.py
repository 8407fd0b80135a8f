"""pip install kopf kubernetes pytest, then: pytest examples/kopf_rbac"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

pytestmark = pytest.mark.kubejam(nodes=0, authorization_mode="Node,RBAC")


def greeting(name, text):
    return {
        "apiVersion": "example.com/v1",
        "kind": "Greeting",
        "metadata": {"name": name},
        "spec": {"text": text},
    }


@pytest.fixture
def cluster(kubejam_cluster):
    """The operator runs as its own ServiceAccount, and has registered its webhook."""
    kubejam_cluster.apply(HERE / "deploy.yaml")
    certificate = kubejam_cluster.webhook_certificate()
    environment = os.environ | {
        "KUBECONFIG": str(kubejam_cluster.kubeconfig_for("greeter")),
        "WEBHOOK_CERT": str(certificate.cert_file),
        "WEBHOOK_KEY": str(certificate.key_file),
        "WEBHOOK_CA": str(certificate.ca_file),
    }
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", "default", HERE / "greeter.py"]
    with subprocess.Popen(command, env=environment) as operator:
        try:
            kubejam_cluster.wait(
                "validatingwebhookconfiguration/greeter.example.com", lambda found: found["webhooks"]
            )
            yield kubejam_cluster
        finally:
            operator.kill()


def test_the_operator_needs_the_verbs_that_it_has(cluster):
    with pytest.raises(ValueError, match="please do not shout"):
        cluster.apply(greeting("first", "HELLO"))
    cluster.apply(greeting("first", "Hello"))
    assert cluster.wait("configmap/first")["data"] == {"text": "Hello"}
    assert cluster.rbac("greeter").denied == []

    role = cluster.get("role/greeter")
    role["rules"][0]["verbs"].remove("create")
    cluster.apply(role, greeting("second", "Hello again"))
    cluster.wait(lambda: cluster.journal(verb="create", resource="configmaps", status=403))
    assert [(each.verb, each.resource) for each in cluster.rbac("greeter").denied] == [
        ("create", "configmaps")
    ]
    assert cluster.get("configmap/second") is None

    cluster.apply(HERE / "deploy.yaml")
    cluster.wait("configmap/second")
