"""The wheel as a user gets it: unpacked outside the checkout, and found by its entry point."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.interop

USERS_TEST = """
import apiserver, kubelet
from kubernetes import client, config

def test_it(kubejam_cluster):
    config.load_kube_config()
    assert [node.metadata.name for node in client.CoreV1Api().list_node().items] == ["node-0"]
    assert (apiserver.MINE, kubelet.MINE) == (True, True)

    import kubejam_apiserver.controlplane as ours
    assert "wheel" in ours.__file__ and "@pytest_ar" not in vars(ours)
"""


def test_an_empty_project_needs_no_conftest_and_keeps_its_own_modules(tmp_path):
    project, installed = tmp_path / "project", tmp_path / "wheel"
    build = f"import hatchling.build; hatchling.build.build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=Path(__file__).parents[2], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
    project.mkdir()
    (project / "test_it.py").write_text(USERS_TEST)
    for name in ("apiserver", "kubelet"):
        (project / f"{name}.py").write_text("MINE = True\n")
    # With -S the dependencies are on the path, but no .pth file leads back to the checkout.
    path = os.pathsep.join((str(installed), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")))
    env = {"PYTHONPATH": path, "HOME": str(tmp_path)}
    command = (sys.executable, "-S", "-m", "pytest", "-q")
    result = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=False)
    assert "1 passed" in result.stdout, result.stdout + result.stderr
