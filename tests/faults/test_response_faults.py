import time

import pytest

from tests.faults.stage import MAPS, WATCHES, hangs
from tests.objects import configmap, names
from tests.waiting import eventually

TESTED = {"user_agent": "tested"}
MANY = [f"m{number:02}" for number in range(30)]


async def test_respond_sends_a_status_or_the_body_that_it_is_given(stage):
    await stage.add("respond", times=1)
    await stage.add("respond", times=1, status=502, body="<h1>é</h1>", headers={"Content-Type": "text/html"})
    await stage.add("respond", times=1, status=200, body={"items": None})
    await stage.add("respond", times=1, status=204)
    status, page, forged, empty = [await stage.client.post(MAPS, json=configmap()) for _ in range(4)]
    assert (status.status_code, status.json()["kind"], status.json()["code"]) == (500, "Status", 500)
    assert (page.status_code, page.headers["content-type"], page.text) == (502, "text/html", "<h1>é</h1>")
    assert forged.json() == {"items": None}
    assert (empty.status_code, empty.content) == (204, b"")
    assert names((await stage.client.get(MAPS)).json()) == []


async def test_respond_at_commit_hides_a_write_that_happened(stage):
    await stage.add("respond", at="commit", status=504, times=2)
    for reply in (await stage.client.post(MAPS, json=configmap()), await stage.client.get(MAPS + "?watch=1")):
        assert (reply.status_code, reply.json()["reason"]) == (504, "Timeout")
    assert names((await stage.client.get(MAPS)).json()) == ["a"]
    assert len(stage.server.watches) == 0


@pytest.mark.parametrize("at", ["request", "commit", "headers"])
async def test_a_delay_lasts_its_duration(stage, at):
    await stage.add("delay", at=at, duration="100ms")
    assert (await stage.client.get(MAPS)).status_code == 200
    assert (await stage.journal())[0]["duration"] >= 0.099


async def test_a_delayed_request_is_dropped_if_its_client_leaves(http2):
    rule = await http2.add("delay", match={"verb": "create"})
    creating = await hangs((await http2.go_client()).post(MAPS, configmap()))
    await http2.until_fired(rule)
    creating.cancel()
    await eventually(lambda: http2.server.journal.entries(state="cancelled"))
    await http2.remove(rule)
    assert names((await http2.client.get(MAPS)).json()) == []


async def test_two_rules_that_hold_one_watch_must_both_go(stage):
    watch = await stage.watch()
    first, second = await stage.add("delay", match=WATCHES), await stage.add("delay", match=WATCHES)
    await stage.create("a")
    await stage.remove(first)
    await watch.stays_silent()
    await stage.remove(second)
    await watch.until("a")


async def test_events_are_counted_from_now_on_an_open_watch(stage):
    await stage.create("a")
    await (watch := await stage.watch()).until("a")
    await stage.add("end_body", at="now", after_events=2)
    await stage.create("b", "c", "d")
    await watch.ends(cleanly=True)
    assert watch.names == ["a", "b", "c"]
    await (await stage.watch()).until("a", "b", "c", "d")


async def test_a_quiet_response_is_ended(stage):
    await stage.create("a")
    await stage.add("end_body", after_idle="50ms")
    await (watch := await stage.watch()).ends(cleanly=True)
    assert watch.names == ["a"]
    assert (await stage.journal())[0]["duration"] >= 0.049


async def test_a_throttle_slows_only_what_it_matches_and_only_while_it_stands(stage):
    await stage.create("a", k="x" * 20_000)
    await stage.add("throttle", match={"verb": "get"}, bytes_per_second=100_000)
    started = time.monotonic()
    assert len((await stage.client.get(f"{MAPS}/a")).json()["data"]["k"]) == 20_000
    assert time.monotonic() - started >= 0.17
    crawl = await stage.add("throttle", match={"verb": "list"}, bytes_per_second=1)
    listing = await hangs(stage.client.get(MAPS))
    await stage.remove(crawl)
    assert names((await listing).json()) == ["a"]


@pytest.mark.parametrize(("keys", "sizes"), [({"size": 7}, [7, 7, 7]), ({"offsets": [30, 5]}, [5, 25])])
async def test_rechunk_cuts_where_it_is_told(stage, keys, sizes):
    await stage.create("a")
    await stage.add("rechunk", **keys)
    await (watch := await stage.watch()).until("a")
    assert [len(chunk) for chunk in watch.chunks][: len(sizes)] == sizes


async def test_an_injected_bookmark_is_the_kinds_skeleton_at_a_true_version(stage):
    watch = await stage.watch(path="/apis/batch/v1/jobs")
    version = await stage.create("a")
    await stage.add("inject", type="BOOKMARK")
    await watch.until("BOOKMARK")
    job = watch.events[0]["object"]
    assert job["metadata"]["resourceVersion"] == version
    assert job["spec"]["template"]["spec"]["containers"] is None


async def test_an_injected_event_comes_between_two_others(stage):
    await stage.create("a", "b")
    await stage.add("inject", type="ADDED", object=configmap("huge", {"k": "x" * 2_000_000}), after_events=1)
    await (await stage.watch()).until("a", "huge", "b")


@pytest.mark.parametrize("form", ["event", "status", "empty"])
async def test_an_open_watch_is_ended_so_that_it_meets_its_expiry(stage, form):
    watch = await stage.watch()
    rule = await stage.add("expire_watch", form=form, times=1)
    await watch.ends(cleanly=True)
    assert (watch.names, await stage.fired(rule)) == ((["ERROR"], 1) if form == "event" else ([], 0))


async def test_a_full_watch_buffer_closes_the_slow_reader_after_a_whole_event(stage):
    slow, healthy = await stage.watch(), await stage.watch(await stage.connect("healthy"))
    throttle = await stage.add("throttle", match={**TESTED, **WATCHES}, bytes_per_second=1)
    rule = await stage.add("watch_buffer", size=5)
    await stage.create(*MANY)
    await stage.until_fired(rule)
    await stage.remove(throttle)
    await slow.ends(cleanly=True)
    assert slow.names == MANY[:1]
    await healthy.until(*MANY)
    assert await stage.fired(rule) == 1


async def test_other_watches_wait_with_the_dispatcher(stage):
    await stage.watch()
    healthy = await stage.watch(await stage.connect("healthy"))
    await stage.add("delay", match={**TESTED, **WATCHES})
    rule = await stage.add("watch_buffer", match=TESTED, size=1, grace="1m")
    await stage.create("a", "b", "c")
    await healthy.until("a", "b", "c")
    await stage.create("d")
    await healthy.stays_silent()
    await stage.remove(rule)
    await healthy.until("a", "b", "c", "d")


@pytest.mark.parametrize("compacted", [False, True])
async def test_a_paused_watch_resumes_from_history(stage, compacted):
    watch = await stage.watch()
    stall = await stage.add("delay", match=WATCHES)
    rule = await stage.add("watch_buffer", size=2, overflow="resume")
    await stage.create(*MANY)
    if compacted:
        await stage.add("compact")
    await stage.remove(stall)
    await watch.until(*([*MANY[:4], "ERROR"] if compacted else MANY))
    assert await stage.fired(rule) == 1


async def test_removing_a_watch_buffer_resumes_the_watch_that_it_paused(stage):
    watch = await stage.watch()
    await stage.add("delay", match=WATCHES)
    await stage.add("watch_buffer", size=2, overflow="resume")
    await stage.create(*MANY[:8])
    for rule in reversed(stage.server.faults.rules()):
        await stage.remove(rule.id)
    await watch.until(*MANY[:8])


async def test_a_compaction_expires_continue_tokens_and_leaves_open_watches(stage):
    await stage.create("a", "b")
    watch = await stage.watch()
    token = (await stage.client.get(MAPS, params={"limit": 1})).json()["metadata"]["continue"]
    await stage.add("compact")
    assert (await stage.admin.get(MAPS, params={"limit": 1, "continue": token})).status_code == 410
    await stage.create("c")
    await watch.until("a", "b", "c")
