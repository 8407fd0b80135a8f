"""Go's own HTTP/2 client must fare against kubejam as it does against kube-apiserver."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.clients import Credentials
from tests.commands import Serve
from tests.interop.programs import program

pytestmark = pytest.mark.interop

WATCHES = (240, 249, 250, 251, 400, 1000)
# Watches established / connections opened / a GET, measured on kube-apiserver 1.34.3 at limit 250.
MEASURED = {
    "go-1.11": "240/1/ok 249/1/ok 250/1/timeout 250/1/timeout 250/1/timeout 250/1/timeout",
    "go-1.12": "240/1/ok 249/2/ok 250/2/ok 251/2/ok 400/2/ok 1000/5/ok",
    "go-current": "240/1/ok 249/1/ok 250/2/ok 251/2/ok 400/2/ok 1000/5/ok",
}


@pytest.mark.parametrize("go", MEASURED)
def test_filling_a_connection_with_watches(go, tmp_path):
    compiler, probe = program(go, "go"), tmp_path / "probe"
    env = {"CGO_ENABLED": "0", "GOCACHE": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    env |= {"PATH": os.environ["PATH"], "GOROOT": str(Path(compiler).parent.parent / "go")}
    source = Path(__file__).with_name("goprobe") / "main.go"
    subprocess.run([compiler, "build", "-o", probe, source], env=env, check=True)

    with Serve(tmp_path, "--nodes", "0", "--http2-max-streams-per-connection", "250") as serve:
        credentials, ca = Credentials(serve.kubeconfig), tmp_path / "ca.crt"
        ca.write_text(credentials.ca)
        target = [probe, "-server", credentials.server, f"-token={credentials.token}", "-ca", ca]

        def cell(watches):
            result = json.loads(subprocess.check_output([*target, "-n", str(watches)]))
            assert (result["errors"], result["watches_ended_early"]) == ({}, 0)
            return "{watches_established}/{tcp_opened}/{heartbeat}".format(**result)

        with ThreadPoolExecutor(len(WATCHES)) as threads:
            assert " ".join(threads.map(cell, WATCHES)) == MEASURED[go]
