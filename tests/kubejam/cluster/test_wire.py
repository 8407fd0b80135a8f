import json
from contextlib import AsyncExitStack

import pytest

from kubejam import Cluster
from tests.clients import Credentials
from tests.objects import configmap, names, pod

SECRETS = "/api/v1/secrets"
THROTTLED = {"fault": "respond", "match": {"verb": "list", "resource": "secrets"}, "status": 429}


def test_clients_take_options_and_ignore_the_environments_proxy(cluster, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", cluster.url)
    cluster.client(headers={"User-Agent": "mine"}).get(SECRETS)
    cluster.client(http2=True).get(SECRETS)
    first, second = cluster.journal(resource="secrets")
    assert (first.protocol, first.user_agent, first.status) == ("HTTP/1.1", "mine", 200)
    assert (second.protocol, second.user) == ("HTTP/2", "admin")
    assert cluster.client(headers={"Authorization": "Bearer other"}).get(SECRETS).status_code == 401
    with pytest.raises(TypeError, match="sets verify itself"):
        cluster.client(verify=False)
    with pytest.raises(ValueError, match="resource"):
        cluster.journal(resuorce="secrets")


async def test_the_async_client_dials_again_at_the_stream_limit():
    async with Cluster(nodes=0, max_streams=3) as cluster, AsyncExitStack() as stack:
        http = await stack.enter_async_context(cluster.async_client())
        for _ in range(4):
            await stack.enter_async_context(http.stream("GET", SECRETS, params={"watch": "true"}))
        assert [(len(c.streams), c.limit) for c in cluster.connections()] == [(3, 3), (1, 3)]
        async with cluster.async_client(http2=False) as old:
            assert (await old.get(SECRETS)).http_version == "HTTP/1.1"


def test_a_fault_counts_its_firings_and_ends_with_its_block(cluster):
    http = cluster.client()
    with cluster.fault(THROTTLED) as fault:
        assert [http.get(SECRETS).status_code for _ in range(2)] == [429, 429]
        assert cluster.faults() == [fault] and fault.active and cluster.get("secrets") == []
    assert http.get(SECRETS).status_code == 200
    assert (fault.fired, fault.active, cluster.faults()) == (2, False, [])
    assert [entry.faults for entry in cluster.journal(resource="secrets")] == [["respond"], ["respond"], []]


def test_a_handles_rule_is_a_copy(cluster):
    fault = cluster.fault(THROTTLED)
    fault.rule["match"]["verb"] = "get"
    assert fault.rule == THROTTLED


def test_a_count_outlasts_the_cluster_whoever_added_the_rule():
    with Cluster(nodes=0) as cluster:
        cluster.client().post("/kubejam/v1/faults", json=THROTTLED).raise_for_status()
        (fault,) = cluster.faults()
        cluster.client().get(SECRETS)
    assert (fault.fired, fault.active, fault.rule) == (1, False, THROTTLED)


def test_a_bad_rule_is_refused_with_the_choices(cluster):
    with pytest.raises(ValueError, match="blackhole"):
        cluster.fault("blackhoel")
    with pytest.raises(ValueError, match="times"):
        cluster.fault(THROTTLED, tiems=2)
    assert cluster.faults() == []


def test_a_rotation_locks_old_clients_out_but_not_the_nodes(cluster):
    old = cluster.client()
    token = cluster.rotate_token()
    assert token == cluster.token_file.read_text() == Credentials(cluster.kubeconfig).token
    assert (old.get(SECRETS).status_code, cluster.client().get(SECRETS).status_code) == (401, 200)
    cluster.apply(pod())
    cluster.wait("pod/a", "Ready")


def test_a_restart_ends_watches_and_keeps_the_address_and_the_data():
    with Cluster(speed=20) as cluster:
        http, url = cluster.client(), cluster.url
        cluster.apply(configmap("kept"))
        path = "/api/v1/namespaces/default/configmaps"
        with http.stream("GET", path, params={"watch": "true"}) as watch:
            lines = watch.iter_lines()
            assert json.loads(next(lines))["type"] == "ADDED"
            cluster.restart()
            assert len(list(lines)) == 1
        assert cluster.url == url and "kept" in names(http.get(path).json())
        cluster.apply(pod())
        cluster.wait("pod/a", "Ready")


def test_a_failure_that_ends_the_block_takes_the_journal_along():
    with pytest.raises(KeyError) as failure, Cluster() as cluster, cluster.fault(THROTTLED):
        cluster.client().get(SECRETS).json()["items"]
    journal, faults = failure.value.__notes__
    assert "list /api/v1/secrets 429" in journal and "leases" not in journal and faults.endswith("fired 1")


@pytest.mark.parametrize(
    ("given", "meant"),
    [("secret", "secrets"), (["pods", "!cm"], "configmaps"), ("Deploy.apps/scale", "deployments.apps")],
)
def test_a_journal_query_for_a_resource_that_no_request_names_gives_the_plural(cluster, given, meant):
    with pytest.raises(ValueError, match=f'its plural in lower case: "{meant}"'):
        cluster.journal(resource=given)
    assert cluster.journal(resource=["widgets", "secret*"]) == []
