"""Past each limit comes a refusal that names it. The server has 1 GiB, and other streams go on."""

import asyncio
import json
import resource

import pytest

from kubejam_apiserver.storage import etcd, turns
from kubejam_apiserver.storage.selection import Selection
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.protobuf import envelope, proto
from tests.objects import configmap
from tests.sequences import APPLY

MAPS, PODS = (f"/api/v1/namespaces/default/{plural}" for plural in ("configmaps", "pods"))
ONE = f"{MAPS}/one?fieldManager=m"
JSON, YAML, PROTOBUF = "application/json", "application/yaml", "application/vnd.kubernetes.protobuf"
JSON_PATCH = "application/json-patch+json"
MILLION = 1_000_000
LAUGHS = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
DOUBLINGS = json.dumps([{"op": "copy", "from": "/data", "path": f"/data/{n}"} for n in range(60)])

CASES = {
    "body": ("POST", MAPS, JSON, "x" * (3 * 2**20 + 1), 413, "3145728"),
    "stored object": ("POST", PODS, JSON, None, 413, "etcd stores no object"),
    "JSON nesting": ("POST", MAPS, JSON, "[" * 102 + "]" * 102, 400, "100 deep"),
    "endless JSON nesting": ("POST", MAPS, JSON, "[" * MILLION, 400, "deep"),
    "YAML nesting": ("POST", MAPS, YAML, "a: " + "[" * MILLION, 400, "nest"),
    "YAML block nesting": ("PATCH", ONE, APPLY, "- " * MILLION, 400, "100 deep"),
    "JSON values": ("POST", PODS, JSON, '{"spec":{"containers":[%s{}]}}' % ("{}," * MILLION), 400, "100000"),
    "YAML values": ("POST", MAPS, YAML, "- a\n" * 700_000, 400, "100000 values"),
    "YAML documents": ("POST", MAPS, YAML, "---\n" * 700_000, 400, "is unrecognized"),
    "JSON documents": ("POST", MAPS, YAML, "{}\n" * MILLION, 422, "metadata.name"),
    "protobuf fields": ("POST", PODS, PROTOBUF, None, 400, "200000 fields"),
    "aliases of lists": ("POST", MAPS, YAML, LAUGHS, 400, "aliases expand"),
    "aliases of text": (
        "POST",
        MAPS,
        YAML,
        f"a: &a {'x' * MILLION}\nb: [{'*a, ' * 9000}]",
        400,
        "characters",
    ),
    "aliases as keys": (
        "POST",
        MAPS,
        YAML,
        f"- &a {'x' * MILLION}\n" + "- *a : 1\n" * 9000,
        400,
        "characters",
    ),
    "an alias of itself": ("POST", MAPS, YAML, "a: &a [*a]", 400, "contains itself"),
    "patch operations": ("PATCH", ONE, JSON_PATCH, json.dumps([{"op": "test"}] * 10_001), 413, "10000"),
    "patch copies": ("PATCH", ONE, JSON_PATCH, DOUBLINGS, 413, "may copy"),
    "label selector": ("GET", f"{MAPS}?labelSelector={'a,' * 40_000}a", JSON, "", 400, "65536"),
    "field selector": ("GET", f"{MAPS}?watch=1&fieldSelector={'a' * 70_000}", JSON, "", 400, "65536"),
    "headers": ("GET", MAPS, "x" * (2**20 + 1), "", 431, ""),
}
LARGE_POD = {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "x" * 2 * MILLION}]}}
BODIES = {
    "stored object": json.dumps(LARGE_POD).encode(),
    "protobuf fields": envelope("v1", "Pod", proto((2, proto((2, b"")) * MILLION)))["body"],
}


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("limits"), "--nodes", "0") as serve:
        resource.prlimit(serve.process.pid, resource.RLIMIT_AS, (2**30, 2**30))
        with Credentials(serve.kubeconfig).client() as http:
            http.post(MAPS, json=configmap("one")).raise_for_status()
        yield serve
        assert "internal error" not in serve.output


@pytest.mark.parametrize("case", CASES)
async def test_it_is_refused_while_a_watch_on_the_same_connection_lives(serve, case):
    method, target, content_type, text, code, words = CASES[case]
    access = load_access(serve.kubeconfig)
    async with connect(access) as client:
        watch = await client.watch(MAPS, {"fieldSelector": f"metadata.name=after-{len(target)}"})
        headers, body = [*access.headers(), ("content-type", content_type)], BODIES.get(case) or text.encode()
        with watch, client.pool.submit(Request(method, target, headers, body)) as stream:
            reply = await stream.read_all()
            assert (stream.status, words in reply.decode()) == (code, True), reply[:300]
            await client.post(MAPS, configmap(f"after-{len(target)}"))
            assert b"ADDED" in await watch.read()
            await client.delete(f"{MAPS}/after-{len(target)}")
        assert client.pool.dialled == 1


async def test_a_watcher_that_never_reads_is_ended_after_its_backlog(serve):
    async with connect(load_access(serve.kubeconfig)) as client:
        await client.post(MAPS, configmap("large"))
        with await client.watch(MAPS, {"fieldSelector": "metadata.name=large"}) as watch:
            for step in range(40):
                await client.put(f"{MAPS}/large", configmap("large", {"step": f"{step:<{MILLION}}"}))
            events = [json.loads(line) for line in (await watch.read_all()).splitlines()]
    steps = [int(event["object"]["data"]["step"]) for event in events[1:]]
    assert steps == list(range(len(steps)))
    assert 8 <= len(steps) < 20


@pytest.mark.parametrize("token", ["", "wrong"])
@pytest.mark.parametrize("http2", [False, True])
def test_without_credentials_only_health_and_version_answer(serve, token, http2):
    routes = ("faults", "faults/1", "journal", "connections", "clock", "nothing")
    closed = [
        *("/", "/api", "/apis", "/api/v1", MAPS, f"{MAPS}?watch=1", "/openapi/v2", "/openapi/v3", "/metrics"),
        *("/debug/pprof", "//api/v1/secrets", "/healthzz", *(f"/kubejam/v1/{route}" for route in routes)),
    ]
    with Credentials(serve.kubeconfig).client(token=token, http2=http2) as http:
        for method in ("GET", "HEAD", "POST", "DELETE", "OPTIONS"):
            assert {
                path for path in closed if http.request(method, str(http.base_url) + path).status_code != 401
            } == set()
        for path in ("/healthz", "/livez", "/readyz", "/version"):
            assert http.get(path).status_code == (401 if token else 200)
            assert http.get(f"{path}/%2e%2e{MAPS}").status_code in (401, 404)


@pytest.mark.parametrize("params", [{}, {"limit": "500"}], ids=["from the cache", "from etcd"])
async def test_a_list_that_looks_at_every_object_lets_other_work_in(start_rig, monkeypatch, params):
    rig = await start_rig(controllers=())
    for number in range(30):
        await rig.create(configmap(f"map-{number}"))
    loop, seen, matches = asyncio.get_running_loop(), [], Selection.matches

    def noting(selection, record):
        if not seen:
            loop.call_soon(seen.append, "other work")
        seen.append(record.name)
        return matches(selection, record)

    for module in (turns, etcd):
        monkeypatch.setattr(module, "SCANNED_PER_TURN", 10)
    monkeypatch.setattr(Selection, "matches", noting)
    assert await rig.items("configmaps", labelSelector="a=b", **params) == []
    assert (len(seen), seen.index("other work") <= 10) == (31, True)
