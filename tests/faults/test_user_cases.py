"""What client authors need to stage, each seen from a client's side."""

import json

import pytest

from kubejam_wire.client.errors import ConnectionLost
from tests.faults.stage import FAULTS, MAPS, WATCHES, broken, hangs
from tests.objects import configmap, names
from tests.waiting import eventually


async def test_a_watch_goes_silent_after_its_first_event_and_outlives_its_timeout(virtual_time, stage):
    await stage.create("a", "b")
    rule = await stage.add("delay", match=WATCHES, after_events=1)
    watch = await stage.watch(timeoutSeconds=1)
    await watch.until("a")
    await eventually(lambda: len(stage.server.watches) == 0)
    await watch.stays_silent()
    assert (await stage.client.get(MAPS)).status_code == 200
    await stage.remove(rule)
    await watch.ends(cleanly=True)
    assert watch.names == ["a", "b"]


@pytest.mark.parametrize("form", ["event", "status", "empty"])
async def test_a_watch_expires_in_three_forms(stage, form):
    await stage.create("a")
    await stage.add("expire_watch", form=form, times=1)
    expired = await stage.watch()
    await expired.ends(cleanly=True)
    seen = [(e.get("type"), e.get("object", e)["code"], e.get("object", e)["reason"]) for e in expired.events]
    assert (expired.response.status_code, seen) == {
        "event": (200, [("ERROR", 410, "Expired")]),
        "status": (410, [(None, 410, "Expired")]),
        "empty": (200, []),
    }[form]
    await (await stage.watch()).until("a")


async def test_an_event_is_split_inside_a_character(stage):
    await stage.add("rechunk", match=WATCHES)
    watch = await stage.watch()
    await stage.create("a", greeting="こんにちは")
    await watch.until("a")
    with pytest.raises(UnicodeDecodeError, match="unexpected end"):
        watch.chunks[0].decode()
    assert watch.events[0]["object"]["data"] == {"greeting": "こんにちは"}


async def test_the_journal_shows_whether_a_client_obeyed_retry_after(virtual_time, stage):
    keys = {"match": {"verb": "list"}, "times": 2, "status": 429, "headers": {"Retry-After": "1"}}
    await stage.add("respond", **keys)
    replies = [await stage.client.get(MAPS) for _ in range(3)]
    assert [(r.status_code, r.headers.get("retry-after")) for r in replies] == [
        (429, "1"),
        (429, "1"),
        (200, None),
    ]
    assert replies[0].json()["reason"] == "TooManyRequests"
    await stage.add("respond", **keys)
    await (await stage.go_client()).get(MAPS)
    hasty, patient = await stage.journal(), await stage.journal(user_agent="kubejam")
    for entries in (hasty, patient):
        assert [(e["status"], e["faults"]) for e in entries] == [(429, ["respond"])] * 2 + [(200, [])]
    assert hasty[2]["time"] - hasty[0]["time"] < 2 <= patient[2]["time"] - patient[0]["time"]


async def test_after_a_rotation_the_old_token_gets_401(stage):
    own, watch = await stage.go_client(), await stage.watch()
    token = (await stage.admin.post(FAULTS, json={"fault": "rotate_token"})).json()["token"]
    assert (await stage.client.get(MAPS)).status_code == 401
    stage.admin.headers["authorization"] = f"Bearer {token}"
    await stage.create("a")
    await watch.until("a")
    assert names(await own.get(MAPS)) == ["a"]
    assert token not in (await stage.admin.get(FAULTS)).text


@pytest.mark.parametrize("mode", ["fin", "rst"])
async def test_a_create_commits_and_its_reply_is_lost(stage, mode):
    await stage.add("lost_reply", times=1, mode=mode)
    assert (await stage.client.get(MAPS)).status_code == 200
    with broken():
        await stage.client.post(MAPS, json=configmap())
    assert (await stage.client.post(MAPS, json=configmap())).status_code == 409
    lost, _ = await stage.journal(verb="create")
    assert (lost["status"], lost["state"], lost["faults"]) == (201, "disconnected", ["lost_reply"])


async def test_a_goaway_below_a_create_leaves_it_undone(stage):
    await stage.client.get(MAPS)
    await stage.add("goaway", match={"verb": "create"}, last_stream="previous", times=1)
    if stage.protocol == "HTTP/1.1":
        with broken():
            await stage.client.post(MAPS, json=configmap())
    assert (await stage.client.post(MAPS, json=configmap())).status_code == 201
    refused, sent_again = await stage.journal(verb="create")
    assert (refused["status"], refused["faults"]) == (0, ["goaway"])
    assert refused["connection"] != sent_again["connection"]


async def test_a_goaway_reaches_a_create_that_is_in_flight(http2):
    client = await http2.go_client()
    rule = await http2.add("delay", match={"verb": "create"}, times=1)
    creating = await hangs(client.post(MAPS, configmap()))
    await http2.until_fired(rule)
    await http2.add("goaway", at="now", match={"verb": "create"}, last_stream="previous")
    await creating
    assert [e["status"] for e in await http2.journal(user_agent="kubejam")] == [0, 201]


async def test_a_goaway_during_a_watch_ends_it_for_httpx(stage):
    watch = await stage.watch()
    await stage.add("goaway", at="now", match=WATCHES)
    await stage.create("a")
    await watch.ends(cleanly=False)


async def test_a_watch_goes_on_after_a_goaway_until_the_grace_ends(http2):
    client = await http2.go_client()
    stream = await client.watch(MAPS, {})
    await http2.add("goaway", at="now", match=WATCHES)
    await eventually(lambda: client.pool.connections[0].draining)
    await client.post(MAPS, configmap())
    assert json.loads(await stream.read())["type"] == "ADDED"
    assert client.pool.dialled == 2
    await http2.add("goaway", at="now", match=WATCHES, grace="20ms")
    with pytest.raises(ConnectionLost):
        await stream.read()


@pytest.mark.parametrize("objects", [["a"], ["a", "b", "c"]], ids=["sized", "streamed"])
@pytest.mark.parametrize("fault", ["end_body", "disconnect", "reset_stream"])
async def test_a_list_is_cut_after_so_many_bytes(stage, fault, objects):
    await stage.create(*objects)
    whole = (await stage.client.get(MAPS)).content
    await stage.add(fault, match={"verb": "list"}, after_bytes=100)
    cut = await stage.watch(watch="false")
    await cut.ends(cleanly=fault == "end_body")
    assert (cut.response.status_code, b"".join(cut.chunks)) == (200, whole[:100])


async def test_a_delete_is_missed_across_a_disconnect_and_a_compaction(stage):
    version = await stage.create("a")
    watch = await stage.watch(resourceVersion=version)
    keep_out = await stage.add("disconnect", match=WATCHES)
    await watch.ends(cleanly=False)
    with broken():
        await stage.watch(resourceVersion=version)
    await stage.admin.delete(f"{MAPS}/a")
    await stage.add("compact")
    await stage.remove(keep_out)
    resumed = await stage.watch(resourceVersion=version)
    await resumed.ends(cleanly=True)
    assert [(e["type"], e["object"]["code"]) for e in resumed.events] == [("ERROR", 410)]
    assert names((await stage.client.get(MAPS)).json()) == []


async def test_one_api_group_answers_503_in_plain_text(stage):
    await stage.add("respond", match={"group": "batch"}, status=503, body="service unavailable\n")
    for path in ("/apis/batch", "/apis/batch/v1", "/apis/batch/v1/jobs"):
        reply = await stage.client.get(path)
        assert (reply.status_code, reply.text) == (503, "service unavailable\n")
        assert reply.headers["content-type"].startswith("text/plain")
    for path in ("/apis", "/apis/apps/v1", "/api/v1"):
        assert (await stage.client.get(path)).status_code == 200
