from contextlib import ExitStack

import pytest

from tests.clients import Credentials
from tests.commands import Serve, Shim
from tests.contract.probe import Probe
from tests.interop.real_apiserver import RealEtcd, real_apiserver

_NEED_REAL_PROGRAMS = ("real", "real-on-shim", "kubejam-on-etcd")


@pytest.fixture(
    scope="package",
    params=["kubejam", *(pytest.param(name, marks=pytest.mark.interop) for name in _NEED_REAL_PROGRAMS)],
)
def credentials(request, tmp_path_factory):
    """Each apiserver on each etcd. None has controllers or nodes."""
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        if request.param == "real":
            # On etcd 3.4 the watch cache cannot prove itself current, so watch-list would be refused.
            yield Credentials(stack.enter_context(real_apiserver(folder, "--watch-cache=false")))
        elif request.param == "real-on-shim":
            shim = stack.enter_context(Shim())
            yield Credentials(stack.enter_context(real_apiserver(folder, etcd_url=shim.url)))
            assert "internal error" not in shim.output
        else:
            flags = ["--nodes", "0", "--controllers", "none"]
            if request.param == "kubejam-on-etcd":
                flags += "--etcd-servers", stack.enter_context(RealEtcd(folder, "--unsafe-no-fsync")).url
            serve = stack.enter_context(Serve(folder, *flags))
            yield Credentials(serve.kubeconfig)
            assert "internal error" not in serve.output


@pytest.fixture
def t(credentials):
    with ExitStack() as stack:
        yield Probe(credentials, stack)
