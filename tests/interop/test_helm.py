from pathlib import Path

import pytest

from tests.interop.programs import program

pytestmark = pytest.mark.interop

CHART = str(Path(__file__).with_name("chart"))


def test_install_upgrade_rollback_and_uninstall(shell):
    def helm(*args):
        shell.run(program("helm", "helm"), *args, "--namespace", "team", "--wait")

    def running():
        app = shell.get("deployment web -n team")
        return app["spec"]["template"]["spec"]["containers"][0]["image"], app["status"]["readyReplicas"]

    helm("install", "web", CHART, "--create-namespace")
    assert running() == ("app:1", 2)
    helm("upgrade", "web", CHART, "--set", "image=app:2")
    assert running() == ("app:2", 2)
    helm("rollback", "web", "1")
    assert running() == ("app:1", 2)
    helm("uninstall", "web")
    assert shell.get("deployments,services,secrets -n team")["items"] == []
