from contextlib import ExitStack

import pytest

from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.auth.identities import AuthProbe
from tests.interop.real_apiserver import real_apiserver


@pytest.fixture(scope="package", params=["kubejam", pytest.param("real", marks=pytest.mark.interop)])
def enforcing(request, tmp_path_factory):
    """Each apiserver with RBAC, the Node authorizer and NodeRestriction. Neither has controllers or nodes."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "real":
        flags = "--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction"
        with real_apiserver(folder, *flags) as kubeconfig:
            yield Credentials(kubeconfig)
    else:
        with Serve(
            folder, "--nodes", "0", "--controllers", "none", "--authorization-mode=Node,RBAC"
        ) as serve:
            yield Credentials(serve.kubeconfig)
            assert "internal error" not in serve.output


@pytest.fixture
def t(enforcing):
    with ExitStack() as stack:
        yield AuthProbe(enforcing, stack)


@pytest.fixture(scope="module")
def shared(enforcing):
    """One namespace for the rows of a table that change nothing."""
    with ExitStack() as stack:
        yield AuthProbe(enforcing, stack)
