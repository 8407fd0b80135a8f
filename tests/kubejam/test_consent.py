"""Commands change a cluster without asking only if it states that it is emulated."""

import importlib.metadata

import pytest

from kubejam import Cluster
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.runs import ServerInfo, describe_server
from tests.commands import kubejam
from tests.objects import configmap


@pytest.fixture(scope="module")
def cluster():
    with Cluster(nodes=0, speed=4) as running:
        yield running


class ClockRoute:
    """A client whose server gives a chosen answer at /kubejam/v1/clock."""

    def __init__(self, answer):
        self.answer = answer

    async def get(self, path):
        return self.answer


@pytest.mark.parametrize("statement", [{}, *({"emulated": value} for value in (False, None, 1, "true"))])
async def test_only_a_literal_true_counts_and_the_speed_is_followed_anyway(statement):
    assert await describe_server(ClockRoute({"speed": 4} | statement)) == ServerInfo(True, False, 4)


async def test_kubejam_states_that_it_is_emulated(cluster):
    async with connect(load_access(cluster.kubeconfig, None)) as client:
        assert await describe_server(client) == ServerInfo(True, True, 4)


@pytest.fixture
def silent_cluster(cluster, monkeypatch):
    """It answers the clock route, as a proxy or an older kubejam does, but does not say `emulated`."""
    listener = cluster._plane.server.listener
    serve = listener._handler

    async def without_the_statement(exchange):
        if exchange.target.startswith("/kubejam/v1/clock"):
            exchange.respond(200, [("content-type", "application/json")], b'{"speed": 4}')
        else:
            await serve(exchange)

    monkeypatch.setattr(listener, "_handler", without_the_statement)
    return cluster


@pytest.mark.parametrize("command", ["kubelet", "load read-heavy", "cleanup --run dead"])
def test_a_server_that_does_not_state_it_gets_the_question(silent_cluster, command):
    left = configmap("left")
    left["metadata"]["labels"] = {"kubejam/run": "dead"}
    silent_cluster.apply(left)
    result = kubejam(*command.split(), "--kubeconfig", silent_cluster.kubeconfig)
    assert result.returncode == 2 and "may be a real one" in result.stderr and "pass --yes" in result.stderr
    assert silent_cluster.journal(method="!GET") == []


def test_cleanup_does_not_ask_when_there_is_nothing_to_delete(silent_cluster):
    result = kubejam("cleanup", "--run", "none", "--kubeconfig", silent_cluster.kubeconfig)
    assert (result.returncode, result.stdout) == (0, "There is nothing to clean up.\n")


def test_the_version_is_that_of_the_package():
    assert kubejam("--version").stdout == f"kubejam {importlib.metadata.version('kubejam')}\n"
