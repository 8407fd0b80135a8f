"""Nodes in worker processes: `kubelet --workers`, and a large `serve --nodes`."""

import os
import re
import signal

import httpx

from kubejam_base.metrics import Family, Histogram, merged, stream_families
from kubejam_wire.kube.objects import condition_is_true
from tests.clients import Credentials
from tests.commands import KUBEJAM, Background, Serve
from tests.objects import names, pod

PODS = "/api/v1/namespaces/default/pods"
BEHAVIOUR = "format: 1\npods:\n  - match: {image: 'example.com/app:1'}\n    logs: [from the file]\n"


def run_pod(command, http, node):
    http.post(PODS, json=pod(node, nodeName=node)).raise_for_status()
    command.wait_for(lambda: condition_is_true(http.get(f"{PODS}/{node}").json(), "Ready"))


def workers_of(command):
    return sorted(set(command.survivors()) - {command.process.pid})


def test_workers_share_the_nodes_with_their_behaviour_logs_and_metrics(tmp_path):
    behaviour = tmp_path / "pods.yaml"
    behaviour.write_text(BEHAVIOUR)
    flags = "--nodes", 3, "--workers", 2, "--metrics-port", 0, "--pod-behaviour", behaviour
    with (
        Serve(tmp_path, "--nodes", "0") as serve,
        Background(KUBEJAM, "kubelet", "--kubeconfig", serve.kubeconfig, *flags) as kubelet,
        Credentials(serve.kubeconfig).client() as http,
    ):
        kubelet.wait_for_text("running node-0 to node-2")
        assert len(workers_of(kubelet)) == 2
        for node in names(http.get("/api/v1/nodes").json()):
            run_pod(kubelet, http, node)
            assert "from the file" in http.get(f"{PODS}/{node}/log").text
        page = httpx.get(re.search(r"metrics are at (\S+)", kubelet.output)[1], trust_env=False).text
        assert {"kubejam_kubelet_nodes 3.0", "kubelet_running_pods 3.0"} <= set(page.splitlines())
        assert kubelet.interrupt() == 0
        assert kubelet.survivors() == [] and "Traceback" not in kubelet.output


def test_a_large_fleet_leaves_the_servers_process_follows_its_token_and_is_missed_if_it_dies(tmp_path):
    with Serve(tmp_path, "--nodes", "201") as serve:
        before = Credentials(serve.kubeconfig)
        with before.client() as http:
            assert "kubejam_kubelet_nodes 201.0" in http.get("/metrics").text.splitlines()
            http.post("/kubejam/v1/faults", json={"fault": "rotate_token"}).raise_for_status()
        serve.wait_for(lambda: Credentials(serve.kubeconfig).token != before.token)
        with Credentials(serve.kubeconfig).client() as http:
            run_pod(serve, http, "node-200")
        (worker,) = workers_of(serve)
        os.kill(worker, signal.SIGKILL)
        assert serve.process.wait(30) == 3
        assert "kubejam: worker 1: its process ended with status -9" in serve.output


def test_the_metrics_of_workers_add_up_and_their_connections_are_ranked_together():
    def of_worker(seconds, *streams):
        waits = Histogram([1])
        waits.observe(seconds)
        return [
            Family("histogram", "waits", "", (), {(): waits}),
            *stream_families("a", [(n, 9) for n in streams]),
        ]

    values = {family.name: family.values for family in merged([*of_worker(0.5, 9, 2), *of_worker(2, 5)])}
    assert (values["waits"][()].counts, values["waits"][()].sum) == ([1, 1], 2.5)
    assert (values["a_streams"], values["a_connections_full"]) == ({(): 16}, {(): 1})
    assert values["a_connection_streams"] == {("1",): 9, ("2",): 5, ("3",): 2}
