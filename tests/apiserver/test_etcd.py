"""The apiserver with its etcd across a connection, and through restarts."""

import json
from contextlib import aclosing

import pytest

from kubejam_apiserver.storage.settings import EtcdSettings, Sharing
from kubejam_base.errors import CannotRun
from kubejam_etcdshim.api import Delete, Put
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.front import Front
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.access import bearer
from kubejam_wire.kube.client import ApiError
from tests.contract.widgets import WIDGET_V2, crd, crd_version
from tests.objects import configmap, deployment, manifest, names, owned_by


class Outside:
    """An etcd that can go away, and come back with its data."""

    def __init__(self, store):
        self.store, self.port = store, 0

    async def start(self):
        self.front = await Front(self.store, self.port).__aenter__()
        self.port = self.front.listener.port

    async def stop(self):
        await self.front.__aexit__()


@pytest.fixture
async def etcd(virtual_time, stack):
    etcd = Outside(await stack.enter_async_context(aclosing(EmbeddedEtcd())))
    await etcd.start()
    stack.push_async_callback(etcd.stop)
    return etcd


@pytest.fixture
def start(start_rig, etcd):
    return lambda **settings: start_rig(etcd=EtcdSettings(servers=(etcd.front.url,), **settings))


async def raw(rig, method, target, body=b""):
    headers = (*rig.server.access().headers(), ("content-type", "application/json"))
    with rig.client.pool.submit(Request(method, target, headers, body)) as stream:
        await stream.response()
        return stream.status, stream.header(b"content-type"), (await stream.read_all()).decode()


async def watch_from_now(rig, plural):
    version = (await rig.client.get(rig.path(plural)))["metadata"]["resourceVersion"]
    return await rig.client.watch(rig.path(plural), {"resourceVersion": version, "timeoutSeconds": "300"})


async def events(stream):
    lines = map(json.loads, (await stream.read_all()).splitlines())
    return [(e["type"], e["object"]["metadata"].get("name") or e["object"]["code"]) for e in lines]


@pytest.mark.parametrize(
    ("sharing", "opened", "kept"),
    [(Sharing.PER_VERSION, 6, 0), (Sharing.SHARED_CRDS, 1, 1), (Sharing.SHARED, 0, 0)],
)
async def test_a_crd_dials_for_every_version_on_first_use(start, etcd, sharing, opened, kept):
    rig, groups = await start(clients=sharing), ("a.example.com", "b.example.com")
    before = len(links := etcd.front.listener.links)
    for group in groups:
        await rig.create(crd(group, crd_version(), WIDGET_V2, crd_version("v3", served=False, storage=False)))
    await rig.settle()
    await rig.client.get("/apis/a.example.com/v1")
    assert len(links) == before
    for group in groups:
        await rig.client.get(f"/apis/{group}/v2/widgets")
    assert len(links) == rig.server.etcd.connections == before + opened
    for group in groups:
        await rig.delete("customresourcedefinitions", f"widgets.{group}")
    await rig.until_count("customresourcedefinitions", 0)
    await rig.until(lambda: len(links) == before + kept)


async def test_a_lost_etcd_gives_the_real_504s_and_a_failing_readyz(start, etcd):
    rig = await start()
    await etcd.stop()
    path = rig.path("configmaps")
    assert await raw(rig, "GET", path) == (
        504,
        "text/plain; charset=utf-8",
        '{"metadata":{},"status":"Failure","message":"Timeout: request did not complete within the '
        'allotted timeout","reason":"Timeout","details":{},"code":504}\n',
    )
    assert await raw(rig, "POST", path, json.dumps(configmap()).encode()) == (
        504,
        "application/json",
        '{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"Timeout: request '
        'did not complete within requested timeout - context deadline exceeded","reason":"Timeout",'
        '"details":{},"code":504}\n',
    )
    code, _, text = await raw(rig, "GET", "/readyz")
    assert code == 500 and "[-]etcd failed" in text
    assert (await raw(rig, "GET", "/readyz?exclude=etcd&exclude=etcd-readiness"))[0] == 200
    assert names(await rig.client.get(path, {"resourceVersion": "0"})) == ["kube-root-ca.crt"]
    await etcd.start()
    await rig.create(configmap())
    assert (await raw(rig, "GET", "/readyz"))[0] == 200


async def test_a_token_that_cannot_be_checked_gets_a_504(start, etcd):
    rig = await start()
    token = (await rig.client.post(rig.path("serviceaccounts", "default/token"), {}))["status"]["token"]
    await etcd.stop()
    with rig.client.pool.submit(Request("GET", "/api", bearer(token))) as stream:
        await stream.response()
    assert stream.status == 504
    await etcd.start()


@pytest.mark.parametrize(("compacted", "first"), [(False, ("DELETED", "owner")), (True, ("ERROR", 410))])
async def test_what_happened_while_etcd_was_away_is_not_missed(start, etcd, compacted, first):
    rig = await start()
    owner = await rig.create(configmap("owner"))
    await rig.create(manifest("v1", "Secret", "dependent", {"ownerReferences": owned_by(owner)}))
    stream = await watch_from_now(rig, "configmaps")
    await etcd.stop()
    etcd.store.commit([], [Delete(b"/kubejam/configmaps/default/owner")])
    if compacted:
        etcd.store.store.compact(etcd.store.commit([], [Put(b"other", b"")]).revision)
    await etcd.start()
    await rig.until_gone("secrets", "dependent")
    assert await events(stream) == [first]


async def test_controllers_and_kubelets_work_over_the_wire(start):
    rig = await start()
    await rig.kubelet()
    stream = await watch_from_now(rig, "pods")
    await rig.create(deployment(replicas=5))
    await rig.until_field("deployments", "a", "status.readyReplicas", 5)
    await rig.delete("deployments", "a")
    assert [kind for kind, _ in await events(stream) if kind != "MODIFIED"] == ["ADDED"] * 5 + ["DELETED"] * 5


@pytest.mark.parametrize("loopback", [False, True])
async def test_a_restart_keeps_objects_and_loses_history(start_rig, loopback):
    rig = await start_rig(etcd=EtcdSettings(loopback=loopback))
    await rig.create(crd("a.example.com", crd_version()))
    namespace = await rig.create(manifest("v1", "Namespace", "n"))
    await rig.settle()
    widget = await rig.create(manifest("a.example.com/v1", "Widget", "w", {"namespace": "n"}))
    await rig.create(manifest("rbac.authorization.k8s.io/v1", "Role", "r", {"namespace": "n"}))
    await rig.server.restart()
    rig.client.pool.close_all()
    since = {"resourceVersion": namespace["metadata"]["resourceVersion"]}
    assert await events(await rig.client.watch(rig.path("secrets"), since)) == [("ERROR", 410)]
    assert await rig.get("widgets", "w", "n") == widget
    await rig.delete("namespaces", "n")
    await rig.until_gone("namespaces", "n")
    assert await rig.get("roles", "r", "n") is None and await rig.get("widgets", "w", "n") is None


async def test_a_version_from_the_future_is_a_504(start):
    rig = await start()
    with pytest.raises(ApiError, match="Too large resource version"):
        await rig.client.get(rig.path("configmaps"), {"resourceVersion": "999999"})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [(b"/kubejam/format", b'{"format":2}', "has format 2"), (b"/kubejam/pods/a/b", b"k8s", "did not write")],
)
async def test_data_that_it_cannot_read_is_left_alone(start, etcd, key, value, message):
    etcd.store.commit([], [Put(key, value)])
    with pytest.raises(CannotRun, match=message):
        await start()
    assert etcd.store.store.revision == 2


async def test_format_1_opens(start, etcd):
    value = (
        b'{"kind":"Secret","apiVersion":"v1","metadata":{"name":"a","namespace":"default","uid":"u",'
        b'"creationTimestamp":"2026-12-25T08:00:00Z"},"type":"Opaque"}'
    )
    etcd.store.commit(
        [], [Put(b"/kubejam/format", b'{"format":1}'), Put(b"/kubejam/secrets/default/a", value)]
    )
    meta = (await (await start()).get("secrets", "a"))["metadata"]
    assert (meta["uid"], meta["resourceVersion"]) == ("u", "2")


async def test_an_etcd_that_is_not_there_is_named(start, etcd):
    await etcd.stop()
    with pytest.raises(CannotRun, match=f"cannot use etcd at {etcd.front.url}: .*connection refused"):
        await start()
