"""Several apiservers on one store: the balancer, restarts, lagging caches, and restoring the store."""

import json

import httpx
import pytest

import kubejam
from tests.contract.widgets import WIDGET_V1, crd
from tests.objects import configmap, deployment, names
from tests.waiting import wait_for

MAPS = "/api/v1/namespaces/default/configmaps"
TESTED = {"labelSelector": "tested"}


def labelled(name, data=None):
    return configmap(name, data, labels={"tested": "yes"})


def connect(cluster, agent="tested"):
    """Return a client that has made its first request, and the apiserver that it got."""
    client = cluster.client(headers={"user-agent": agent})
    client.get("/version").raise_for_status()
    return client, cluster.journal(user_agent=agent)[-1].backend


def events(response):
    return (
        f"{each['type']} {each['object']['metadata'].get('name')}"
        for each in map(json.loads, response.iter_lines())
    )


@pytest.fixture
def three():
    with kubejam.Cluster(nodes=0, apiservers=3) as cluster:
        yield cluster


def test_connections_go_round_the_apiservers_and_stay_with_one(three):
    clients, backends = zip(*(connect(three, f"client-{number}") for number in range(4)), strict=True)
    assert backends == (0, 1, 2, 0)
    clients[1].post(MAPS, json=labelled("a")).raise_for_status()
    assert [names(client.get(MAPS, params=TESTED).json()) for client in clients] == [["a"]] * 4
    assert {entry.backend for entry in three.journal(user_agent="client-1")} == {1}
    with three.fault("respond", match={"backend": 2}, status=503):
        assert [client.get(MAPS).status_code for client in clients] == [200, 200, 503, 200]


def test_what_one_apiserver_stores_reaches_the_controllers_and_the_others(three):
    first, second = connect(three)[0], connect(three)[0]
    first.post("/apis/apps/v1/namespaces/default/deployments", json=deployment()).raise_for_status()
    three.wait("pods")
    first.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=crd("example.com", WIDGET_V1))
    wait_for(lambda: second.get("/apis/example.com/v1/widgets").is_success)


def test_a_restart_of_one_apiserver_closes_only_its_connections_and_loses_only_its_history(three):
    clients = [connect(three)[0] for _ in range(3)]
    since = {"watch": "1", "resourceVersion": clients[0].get(MAPS).json()["metadata"]["resourceVersion"]}
    three.apply(labelled("a"))
    with (
        clients[0].stream("GET", MAPS, params=since) as kept,
        clients[1].stream("GET", MAPS, params=since) as lost,
    ):
        three.restart(backend=1)
        three.apply(labelled("b"))
        assert list(events(lost)) == ["ADDED a"]
        seen = events(kept)
        assert [next(seen), next(seen)] == ["ADDED a", "ADDED b"]
    with three.fault("drain", backend=0), three.fault("drain", backend=2):
        client, backend = connect(three)
    assert backend == 1
    assert json.loads(client.get(MAPS, params=since).text)["object"]["code"] == 410


def test_an_apiserver_that_is_shut_down_gets_no_connections_until_the_rule_ends(three):
    with three.fault("shutdown", backend=0), three.fault("shutdown", backend=2):
        assert {connect(three)[1] for _ in range(3)} == {1}
        with three.fault("shutdown", backend=1), pytest.raises(httpx.TransportError):
            connect(three)
    wait_for(lambda: {connect(three)[1] for _ in range(3)} == {0, 1, 2})


@pytest.mark.parametrize("apiservers", [1, 2])
def test_a_frozen_cache_shows_the_past_only_to_reads_that_allow_it(apiservers):
    with kubejam.Cluster(nodes=0, apiservers=apiservers) as cluster:
        client, backend = connect(cluster)
        cluster.apply(labelled("a"))
        with cluster.fault("lag", backend=backend, frozen=True) as lag:
            cluster.delete("configmap/a")
            client.post(MAPS, json=labelled("b")).raise_for_status()
            stale = client.get(MAPS, params=TESTED | {"resourceVersion": "0"}).json()
            assert (names(stale), names(client.get(MAPS, params=TESTED).json())) == (["a"], ["b"])
            assert [
                client.get(f"{MAPS}/a", params=query).status_code for query in ("resourceVersion=0", "")
            ] == [200, 404]
            # The controllers do not lag, not even for a resource that is first used now.
            cluster.apply(deployment())
            cluster.wait("pods")
            assert client.get("/apis/apps/v1/deployments?resourceVersion=0").json()["items"] == []
            since = TESTED | {"watch": "1", "resourceVersion": stale["metadata"]["resourceVersion"]}
            with client.stream("GET", MAPS, params=since) as watch:
                lag.remove()
                seen = events(watch)
                assert [next(seen), next(seen)] == ["DELETED a", "ADDED b"]


def test_a_delayed_cache_catches_up_by_itself(kubejam_cluster):
    client = kubejam_cluster.client()
    with kubejam_cluster.fault("lag", delay="50ms"):
        version = kubejam_cluster.apply(labelled("a"))[0]["metadata"]["resourceVersion"]
        assert names(client.get(MAPS, params=TESTED | {"resourceVersion": version}).json()) == ["a"]


@pytest.mark.parametrize("through", ["method", "rule"])
@pytest.mark.parametrize("bump", [0, 1000])
def test_a_restore_takes_objects_and_versions_back(three, through, bump):
    client = connect(three)[0]
    kept = int(three.apply(labelled("kept"))[0]["metadata"]["resourceVersion"])
    backup = three.snapshot()
    latest = int(three.apply(*(labelled(f"lost-{n}") for n in range(20)))[-1]["metadata"]["resourceVersion"])
    if through == "method":
        three.restore(backup, bump=bump)
    else:
        client.post(
            "/kubejam/v1/faults", json={"fault": "rewind", "revision": kept, "bump": bump}
        ).raise_for_status()
    client = connect(three)[0]
    assert names(client.get(MAPS, params=TESTED).json()) == ["kept"]
    after = int(client.post(MAPS, json=labelled("new")).json()["metadata"]["resourceVersion"])
    assert (after > latest) == bool(bump)
    if bump:
        assert '"code":410' in client.get(MAPS, params={"watch": "1", "resourceVersion": latest}).text


@pytest.mark.parametrize(
    "rule, words",
    [
        ({"fault": "lag", "frozen": True, "delay": "1s"}, "either has a delay"),
        ({"fault": "drain", "backend": 1}, "no backend 1"),
        ({"fault": "rewind"}, "set revision"),
        ({"fault": "rewind", "revision": 10**9}, "no revision 1000000000"),
        ({"fault": "capacity", "queue": 5}, "set seats"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(kubejam_cluster, rule, words):
    with pytest.raises(ValueError, match=words):
        kubejam_cluster.fault(rule)
