import os
from contextlib import ExitStack, contextmanager

import pytest

from kubejam_wire.pki import Authority
from tests.clients import Credentials
from tests.commands import Background, Serve
from tests.controllers.oracle.world import World
from tests.interop.programs import program
from tests.interop.real_apiserver import flags, real_apiserver


@contextmanager
def real_control_plane(folder):
    authority = folder / "authority.pem"
    authority.write_text(Authority().export())
    certificate = folder / "authority.crt"
    certificate.write_text(authority.read_text().partition("-----BEGIN PRIVATE")[0])
    with real_apiserver(folder) as kubeconfig:
        shared = flags(kubeconfig=kubeconfig, secure_port=0, leader_elect="false", kube_api_qps=500)
        own = flags(
            cluster_signing_cert_file=certificate,
            cluster_signing_key_file=authority,
            node_monitor_grace_period="1h",
            pvclaimbinder_sync_period="1s",
        )
        with (
            Background(program("kubernetes", "kube-scheduler"), *shared),
            Background(program("kubernetes", "kube-controller-manager"), *shared, *own) as manager,
        ):
            manager.wait_for_text("Proceeding to collect garbage")
            yield kubeconfig


@pytest.fixture(scope="package")
def credentials(tmp_path_factory):
    """A control plane without nodes. `make compare-controllers` makes it the real one."""
    folder = tmp_path_factory.mktemp("control-plane")
    if os.environ.get("KUBEJAM_REAL_CONTROLLERS"):
        with real_control_plane(folder) as kubeconfig:
            yield Credentials(kubeconfig)
    else:
        with Serve(folder, "--nodes=0", "--full-scheduling", "--node-monitor-grace-period=1h") as serve:
            yield Credentials(serve.kubeconfig)
            assert "Traceback" not in serve.output and "internal error" not in serve.output, serve.output


@pytest.fixture
def w(credentials):
    with ExitStack() as stack:
        yield World(credentials, stack)
