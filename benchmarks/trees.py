"""Runs `kubejam serve` from a source tree: this one, or an earlier commit to compare it with."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.commands import Background

BASELINE = "82118a8"
THIS_TREE = Path(__file__).parent.parent

_LONGEST_START = 600


def check_out(commit, folder):
    archive = subprocess.run(["git", "-C", THIS_TREE, "archive", commit], capture_output=True, check=False)
    if archive.returncode:
        sys.exit(f"this needs a clone that has the commit {commit}: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@contextmanager
def serve_from(tree, folder, nodes):
    """Yield the running command and the path of its kubeconfig."""
    roots = [tree, *(package.parent for package in tree.glob("*/kubejam_*/"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, roots))}
    kubeconfig = folder / "kubeconfig"
    flags = "--kubeconfig", kubeconfig, "--port", 0, "--nodes", nodes
    with Background(sys.executable, "-P", "-m", "kubejam", "serve", *flags, env=environment) as serve:
        serve.wait_for(kubeconfig.exists, timeout=_LONGEST_START)
        yield serve, kubeconfig
