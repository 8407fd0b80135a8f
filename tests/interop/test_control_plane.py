"""Kubernetes' own scheduler and controllers, on kubejam with its controllers off."""

import pytest

from tests.commands import Background
from tests.interop.programs import program
from tests.objects import names

pytestmark = pytest.mark.interop


def test_the_real_control_plane_rolls_out_a_deployment(start_shell):
    shell = start_shell("--controllers", "none", "--speed", "1")
    flags = (f"--kubeconfig={shell.serve.kubeconfig}", "--secure-port=0")
    with (
        Background(program("kubernetes", "kube-scheduler"), *flags) as scheduler,
        Background(program("kubernetes", "kube-controller-manager"), *flags) as manager,
    ):
        for component in (scheduler, manager):
            component.wait_for_text("successfully acquired lease")
        shell.kubectl("create deployment web --image=app:1 --replicas=3")
        shell.kubectl("rollout status deployment/web")
        shell.kubectl("set image deployment/web app=app:2")
        shell.kubectl("rollout status deployment/web")
        assert {pod["spec"]["nodeName"] for pod in shell.get("pods")["items"]} == {"node-0", "node-1"}
        assert names(shell.get("leases -n kube-system")) == ["kube-controller-manager", "kube-scheduler"]
        shell.kubectl("delete deployment web --cascade=foreground")
        assert shell.get("replicasets")["items"] == []
        assert "Failed to watch" not in scheduler.output + manager.output
