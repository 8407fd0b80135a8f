from contextlib import ExitStack

import pytest

from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.probe import Probe
from tests.interop.real_apiserver import real_apiserver


@pytest.fixture(scope="package", params=["kubejam", pytest.param("real", marks=pytest.mark.interop)])
def credentials(request, tmp_path_factory):
    """Neither server has controllers or nodes."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "real":
        # On etcd 3.4 the watch cache cannot prove itself current, so watch-list would be refused.
        with real_apiserver(folder, "--watch-cache=false") as kubeconfig:
            yield Credentials(kubeconfig)
    else:
        with Serve(folder, "--nodes", "0", "--controllers", "none") as serve:
            yield Credentials(serve.kubeconfig)
            assert "internal error" not in serve.output


@pytest.fixture
def t(credentials):
    with ExitStack() as stack:
        yield Probe(credentials, stack)
