"""Both servers must treat mutated objects of every built-in kind alike: same status, causes and object.

KUBEJAM_MUTATIONS sets how many are sent, and KUBEJAM_SEED which ones. `make mutations` sends 5,000.
The differences that remain are in docs/fidelity.md.
"""

import os

import pytest

from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.probe import TABLE
from tests.interop.real_apiserver import real_apiserver
from tests.mutations.comparison import (
    STATUS_WRITTEN_BY_SERVER,
    Server,
    compare,
    load_samples,
    without_allocations,
)

pytestmark = pytest.mark.interop

COUNT = int(os.environ.get("KUBEJAM_MUTATIONS", "400"))
SEED = os.environ.get("KUBEJAM_SEED", "1")
SAMPLES = load_samples()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        real_apiserver(tmp_path_factory.mktemp("real"), "--watch-cache=false", "--allow-privileged") as real,
        Serve(tmp_path_factory.mktemp("ours"), "--nodes", "0", "--controllers", "none") as ours,
        Credentials(real).client() as real_http,
        Credentials(ours.kubeconfig).client() as our_http,
    ):
        pair = Server(real_http), Server(our_http)
        for server in pair:
            for sample in SAMPLES:
                server.store(sample)
        yield pair
        assert "internal error" not in ours.output


def test_every_kind_that_can_be_stored_has_a_sample(servers):
    http = servers[0].http
    groups = http.get("/apis").json()["groups"]
    versions = [
        v["groupVersion"] for group in groups for v in group["versions"] if "example" not in group["name"]
    ]
    listed = {
        (version, entry["kind"])
        for version in ["v1", *versions]
        for entry in http.get("/api/v1" if version == "v1" else f"/apis/{version}").json()["resources"]
        if "watch" in entry["verbs"]
    }
    sampled = {(sample.obj["apiVersion"], sample.obj["kind"]) for sample in SAMPLES}
    assert listed - sampled == {("apiextensions.k8s.io/v1", "CustomResourceDefinition")}


def test_tables_have_the_same_columns_and_cells(servers):
    def table(server, sample):
        reply = server.http.get(sample.path, headers={"Accept": TABLE}).json()
        columns = [
            (column["name"], column["type"], column["priority"]) for column in reply["columnDefinitions"]
        ]
        cells = zip(columns, reply["rows"][0]["cells"], strict=False)
        varying = ("Age", "Port(s)", "Duration", "First Seen", "Last Seen")
        return columns, without_allocations([cell for column, cell in cells if column[0] not in varying])

    steady = [sample for sample in SAMPLES if sample.obj["kind"] not in STATUS_WRITTEN_BY_SERVER]
    wanted, seen = ({str(sample): table(server, sample) for sample in steady} for server in servers)
    assert seen == wanted


def test_mutated_objects_get_the_same_replies(servers):
    results = list(compare(*servers, SEED, COUNT))
    differing = [result for result in results if not result.agrees]
    print(*differing, f"{COUNT - len(differing)} of {COUNT} mutations agree", sep="\n")
    assert {200, 201, 400, 422} <= {result.real.code for result in results}
    assert len(differing) <= COUNT / 100
