import pytest

from tests.commands import Serve
from tests.interop.conftest import Shell

pytestmark = pytest.mark.interop


def test_kubectl_asks_what_an_account_may_do(tmp_path):
    with Serve(tmp_path, "--nodes=0", "--authorization-mode=Node,RBAC") as serve:
        shell = Shell(serve)
        account = "--as=system:serviceaccount:default:default"
        shell.kubectl("create rolebinding b --clusterrole=view --serviceaccount=default:default")
        listed = [line.split() for line in shell.kubectl(f"auth can-i --list {account}").splitlines()]
        assert ["deployments.apps", "[]", "[]", "[get", "list", "watch]"] in listed
        assert shell.kubectl(f"auth can-i get secrets {account}", code=1) == "no\n"
        token = shell.kubectl("create token default --duration=10m").strip()
        assert "system:serviceaccounts:default" in shell.kubectl(f"auth whoami --token={token}")
        assert "(Forbidden): nodes is forbidden" in shell.kubectl(f"get nodes --token={token}", code=1)
