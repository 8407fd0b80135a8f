"""Starts either kubelet. The real one runs on the stub in runtime.py, and only in the confinement.

Its configuration turns off its work on cgroups and iptables. Errors in kubelet.log about the file
limit, the OOM score, the image file system and a missing checkpoint are harmless.
"""

import sys
import tempfile
import time
from pathlib import Path

from scripts.real_kubelet.confinement import NODE, NODE_ADDRESS
from scripts.real_kubelet.processes import start, wait_for
from scripts.real_kubelet.server import write
from tests.interop.programs import ROOT

HERE = Path(__file__).resolve().parent
VERSION = "1.34.3"  # The settings below and the confinement were checked for this release alone.
PREFIX = (ROOT / "kubelet").resolve()

# Whatever bears on requests to the apiserver keeps its default.
KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/cri.sock",
    "address": "127.0.0.1",
    "protectKernelDefaults": True,
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failCgroupV1": False,
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "clusterDNS": ["10.0.0.10"],  # Without it, MissingClusterDNS warnings add six requests to a pod.
    "clusterDomain": "cluster.local",
}


def check_installed(programs):
    """Exit unless the programs that the measurement needs are there, in the right release."""
    needed = {"kubernetes-server": ROOT / "kubernetes"}
    if "real" in programs:
        needed["kubernetes-node"] = PREFIX
    for package, prefix in needed.items():
        if not any(prefix.glob(f"conda-meta/{package}-{VERSION}-*.json")):
            sys.exit(f"{prefix} does not hold {package} {VERSION}; `make count-requests` installs it")


def start_kubelet(program, server):
    if program != "real":  # It names its own nodes, so it gets an identity that may act as any of them.
        kubeconfig = server.kubeconfig_for("/O=system:masters/CN=kubejam")
        start("kubelet", program, "kubelet", "--kubeconfig", kubeconfig, "--release", "1.34", "--yes")
        return
    kubelet = PREFIX / "bin/kubelet"
    Path("/var/lib/images").mkdir()
    start(
        "runtime",
        PREFIX / "bin/python",
        "-B",
        HERE / "runtime.py",
        kubelet,
        "/run/cri.sock",
        "/var/lib/images",
    )
    wait_for("the runtime", Path("/run/cri.sock").exists, time.time() + 30)
    kubeconfig = server.kubeconfig_for(f"/O=system:nodes/CN=system:node:{NODE}")
    flags = (
        f"--config={write('kubelet.json', KUBELET_CONFIG)}",
        f"--kubeconfig={kubeconfig}",
        f"--node-ip={NODE_ADDRESS}",
    )
    start("kubelet", kubelet, *flags, "--v=2", cwd=tempfile.mkdtemp(dir="/run"))
