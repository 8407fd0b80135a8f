"""docker-compose.yml as Compose reads it, with its services' commands run as local processes."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.commands import KUBEJAM, Background, kubejam
from tests.interop.programs import program
from tests.interop.real_apiserver import free_ports
from tests.scraping import Page

pytestmark = pytest.mark.interop

ROOT = Path(__file__).parents[2]


def services(**variables):
    env = {f"KUBEJAM_{name.upper()}": str(value) for name, value in variables.items()}
    command = (program("compose", "docker-compose"), "--env-file", os.devnull, "config", "--format", "json")
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=env))["services"]


class Project:
    """A folder stands in for the volume, and loopback for the network."""

    def __init__(self, stack, folder, **variables):
        self._stack, self._folder, self._variables = stack, folder, variables
        self.env = os.environ | {
            "KUBECONFIG": self._local(services()["kubelet"]["environment"]["KUBECONFIG"])
        }

    def start(self, name, **changes):
        service = services(**self._variables | changes)[name]
        command = [*(service.get("entrypoint") or [KUBEJAM]), *service["command"]]
        process = self._stack.enter_context(Background(*map(self._local, command), env=self.env))
        if check := service.get("healthcheck"):
            probe = [*map(self._local, check["test"][1:])]
            process.wait_for(lambda: subprocess.call(probe, env=self.env, stderr=subprocess.DEVNULL) == 0)
        return process

    def _local(self, word):
        word = word.replace("/state", str(self._folder))
        for host in ("=0.0.0.0", "=apiserver"):
            word = word.replace(host, "=127.0.0.1")
        return sys.executable if word == "python" else word


def test_ports_are_published_on_loopback_only_and_nothing_is_pulled():
    everything = services()
    assert set(everything) == {"apiserver", "kubelet", "workload"}
    ports = [port for service in everything.values() for port in service.get("ports", ())]
    assert [(port["host_ip"], port["published"]) for port in ports] == [
        ("127.0.0.1", "6443"),
        ("127.0.0.1", "10255"),
    ]
    assert {(s["image"], s["pull_policy"]) for s in everything.values()} == {
        ("kubejam:latest", "build"),
        ("kubejam:latest", "never"),
    }


def test_the_incident_outlasts_a_restart_of_the_server_and_ends_with_a_newer_kubelet(tmp_path):
    port, metrics_port = free_ports(2)
    with ExitStack() as stack:
        project = Project(
            stack, tmp_path, port=port, metrics_port=metrics_port, jobs=40, max_streams=12, speed=20
        )
        apiserver = project.start("apiserver")
        kubeconfig = (tmp_path / "kubeconfig").read_text()
        kubelet, workload = project.start("kubelet"), project.start("workload")
        workload.wait_for_text("node-0 is NotReady")
        kubelet.wait_for_text("all 12 streams are taken")
        kubelet.wait_for_text("a heartbeat failed: timed out waiting for a stream")
        workload.wait_for(lambda: "is out of streams" in kubejam("top", "--once", env=project.env).stdout)
        page = Page(httpx.get(f"http://127.0.0.1:{metrics_port}/metrics", trust_env=False).text)
        assert page.sum("kubejam_kubelet_heartbeat_failures_total", cause="no_stream") >= 1

        apiserver.process.kill()
        apiserver.process.wait()
        project.start("apiserver")
        assert (tmp_path / "kubeconfig").read_text() == kubeconfig
        kubelet.wait_for(lambda: kubelet.output.count("running node-0") == 2)
        workload.wait_for(
            lambda: "node-0 is Ready" in workload.output.partition("connection to the server")[2]
        )

        assert kubelet.interrupt() == 0
        project.start("kubelet", release="1.34").wait_for_text("node-0 exists, so it is taken over")
        workload.wait_for_text("40 of 40 Jobs finished")
        assert workload.interrupt() == 0
        assert "internal error" not in workload.output + kubelet.output
