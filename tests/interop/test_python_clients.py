import sys
from pathlib import Path

import pytest

from tests.commands import Background
from tests.contract.widgets import WIDGET_V1, crd
from tests.objects import manifest

pytestmark = pytest.mark.interop

SCRIPTS = Path(__file__).with_name("python_clients")


@pytest.mark.parametrize("client", ["kubernetes", "kubernetes_asyncio", "kr8s", "lightkube"])
def test_a_client_works_from_the_kubeconfig_alone(shell, client):
    """Each script asserts what it gets back."""
    assert "Traceback" not in shell.run(sys.executable, SCRIPTS / f"with_{client}.py")


def test_a_kopf_operator_with_a_finalizer(shell):
    shell.kubectl("apply", objects=crd("example.com", WIDGET_V1))
    command = (sys.executable, "-m", "kopf", "run", "--all-namespaces", SCRIPTS / "widget_operator.py")
    with Background(*command, env=shell.env) as operator:
        for size in (1, 2):
            shell.kubectl("apply", objects=manifest("example.com/v1", "Widget", "w", spec={"size": size}))
            shell.kubectl(f"wait widget/w --for=jsonpath={{.status.size}}={size}")
        assert shell.get("widget w")["metadata"]["finalizers"] == ["kopf.zalando.org/KopfFinalizerMarker"]
        shell.kubectl("delete widget w")
        operator.wait_for_text("goodbye to w")
        operator.wait_for(lambda: "Mirrored" in shell.kubectl("get events"))
