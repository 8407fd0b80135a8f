"""kubectl on `serve --preset kind`, with workers and a behaviour file."""

import pytest

from tests.commands import Background
from tests.interop.programs import program
from tests.objects import manifest

pytestmark = pytest.mark.interop

BEHAVIOUR = """
format: 1
pods:
  - match: {image: app}
    logs: [listening]
    exec: [{command: [whoami], stdout: "app\\n"}]
"""


def nodes_of(shell, pods):
    return sorted(pod["spec"]["nodeName"] for pod in shell.get(f"pods {pods}")["items"])


def test_a_drain_waits_for_the_budget_and_leaves_daemons_alone(start_shell, tmp_path):
    (behaviour := tmp_path / "pods.yaml").write_text(BEHAVIOUR)
    shell = start_shell("--preset", "kind", "--nodes", "3", "--pod-behaviour", behaviour)
    kubectl = program("kubernetes", "kubectl")
    shell.kubectl("cordon kind-worker2")
    shell.kubectl("create deployment web --image=app")
    assert "successfully rolled out" in shell.kubectl("rollout status deployment/web")
    shell.kubectl("uncordon kind-worker2")
    assert shell.kubectl("exec deployment/web -- whoami") == "app\n"
    budget = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 1}
    shell.kubectl("apply", objects=manifest("policy/v1", "PodDisruptionBudget", "web", spec=budget))

    assert "cannot delete DaemonSet-managed Pods" in shell.kubectl("drain kind-worker", code=1)
    with Background(kubectl, "logs", "-f", "deployment/web", env=shell.env) as logs:
        logs.wait_for_text("listening")
        drain = ("drain", "kind-worker", "--ignore-daemonsets")
        with Background(kubectl, *drain, env=shell.env) as blocked:
            blocked.wait_for_text("would violate the pod's disruption budget")
        shell.kubectl("scale deployment/web --replicas=2")
        shell.kubectl("wait pdb/web --for=jsonpath={.status.disruptionsAllowed}=1")
        assert "drained" in shell.kubectl(*drain)
        assert logs.process.wait(30) == 0

    shell.kubectl("rollout status deployment/web")
    assert nodes_of(shell, "-l app=web") == ["kind-worker2"] * 2
    assert "kind-worker" in nodes_of(shell, "-n kube-system -l k8s-app=kube-proxy")
