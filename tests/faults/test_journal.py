import time
from collections import deque

from tests.faults.stage import MAPS
from tests.objects import manifest
from tests.waiting import eventually

CONTROL = "/kubejam/v1"


async def test_an_entry_tells_who_asked_what_and_how_it_ended(stage):
    before = time.time()
    await stage.client.get(f"{MAPS}/a?resourceVersion=0")
    (entry,) = await stage.journal()
    assert before - 0.01 <= entry.pop("time") <= time.time() - entry.pop("duration") + 0.01
    assert (
        entry.pop("connection") == (await stage.admin.get(f"{CONTROL}/connections")).json()["items"][0]["id"]
    )
    assert entry == {
        "id": 1,
        "backend": 0,
        "stream": 1 if stage.protocol == "HTTP/2" else 0,
        "protocol": stage.protocol,
        "user": "admin",
        "user_agent": "tested",
        "method": "GET",
        "path": f"{MAPS}/a",
        "query": {"resourceVersion": "0"},
        "verb": "get",
        "group": "",
        "resource": "configmaps",
        "subresource": "",
        "namespace": "default",
        "name": "a",
        "resource_version": "0",
        "status": 404,
        "state": "complete",
        "faults": [],
    }


async def test_it_holds_no_secret_and_no_token(http2):
    secret = manifest("v1", "Secret", "s", stringData={"password": "hunter2"})
    await http2.client.post("/api/v1/namespaces/default/secrets", json=secret)
    await http2.client.get(
        MAPS, params={"access_token": "hunter2"}, headers={"authorization": "Bearer hunter2"}
    )
    await http2.watch(token=http2.server.token)
    assert [entry["status"] for entry in await http2.journal()] == [201, 401, 200]
    for route in ("journal", "connections"):
        text = (await http2.admin.get(f"{CONTROL}/{route}")).text
        assert "hunter2" not in text and "aHVudGVyMg" not in text and http2.server.token not in text


async def test_it_is_bounded_but_keeps_what_is_open(stage):
    journal = stage.server.journal
    journal._records = deque(maxlen=3)
    watch = await stage.watch()
    await stage.create(*"abcde")
    assert [(e.id, e.state) for e in journal.entries()] == [
        (1, "open"),
        *((n, "complete") for n in (4, 5, 6)),
    ]
    await watch.__aexit__()
    await stage.client.aclose()
    await eventually(lambda: [entry.id for entry in journal.entries()] == [4, 5, 6])
    assert journal.dropped == 3


async def test_filters(http2):
    await http2.create("a", "b")
    await http2.client.get(f"{MAPS}/c")
    await http2.client.get(MAPS, params={"limit": 1})

    async def ids(**filters):
        return [entry["id"] for entry in await http2.journal(**{"user_agent": "*"} | filters)]

    assert await ids(verb=["get", "list"]) == await ids(since=2) == await ids(limit=2) == [3, 4]
    assert await ids(status="4*") == await ids(name="c") == [3]
    assert await ids(**{"query.limit": 1}) == [4]
    for query, complaint in (
        ("verbs=get", "choose from: verb"),
        ("limit=-1", "from 0 up"),
        ("status=ok", "number"),
        ("query=limit", "query.resourceVersion=0"),
    ):
        refused = await http2.admin.get(f"{CONTROL}/journal?{query}")
        assert refused.status_code == 400 and complaint in refused.json()["message"]
    await http2.admin.delete(f"{CONTROL}/journal")
    assert await ids() == []


async def test_connections_show_what_holds_their_streams(http2):
    client = await http2.go_client()
    for path, selector in ((MAPS, ""), (MAPS, ""), ("/api/v1/pods", "spec.nodeName=n")):
        await client.watch(path, {"fieldSelector": selector})
    (connection,) = (await http2.admin.get(f"{CONTROL}/connections")).json()["items"]
    assert connection["holders"] == {"watch configmaps": 2, "watch pods": 1}
    assert (connection["open"], connection["limit"], connection["node"]) == (3, 100, "n")
    assert [stream["stream"] for stream in connection["streams"]] == [1, 3, 5]
    assert "streams" not in (await http2.admin.get(f"{CONTROL}/connections?streams=false")).json()["items"][0]


async def test_control_routes_need_credentials_and_escape_faults_and_the_journal(stage):
    for fault in ("respond", "blackhole", "disconnect"):
        await stage.add(fault)
    for route in ("clock", "connections", "faults", "journal"):
        assert (await stage.client.get(f"{CONTROL}/{route}")).status_code == 200
        assert (
            await stage.client.get(f"{CONTROL}/{route}", headers={"authorization": ""})
        ).status_code == 401
    assert (await stage.client.put(f"{CONTROL}/faults")).status_code == 405
    assert "/kubejam/v1/faults" in (await stage.client.get(f"{CONTROL}/fault")).json()["message"]
    assert stage.server.journal.entries() == []
