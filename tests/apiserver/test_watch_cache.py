"""What only kubejam can be made to show: expiry on demand, timers, and the cost of an event."""

import asyncio
import json
import time

import pytest

from kubejam_apiserver.storage import cache
from kubejam_apiserver.storage.selection import Selection
from kubejam_wire.kube.client import ApiError, connect
from tests.objects import configmap, manifest, names, pod


@pytest.fixture
async def rig(start_rig):
    return await start_rig(controllers=(), max_streams=1000)


def version(obj):
    return obj["metadata"]["resourceVersion"]


async def events(stream):
    return [json.loads(line) for line in (await stream.read_all()).splitlines()]


async def test_an_event_is_matched_against_its_own_watchers_only(rig, monkeypatch):
    for index in range(200):
        await rig.client.watch(rig.path("pods"), {"fieldSelector": f"metadata.name=p{index}"})
        await rig.client.watch("/api/v1/pods", {"fieldSelector": f"spec.nodeName=n{index}"})
        await rig.client.watch(rig.path("pods", namespace=f"ns{index}"), {})
    asked, matches = [], Selection.matches
    monkeypatch.setattr(Selection, "matches", lambda s, r: (asked.append(s.index), matches(s, r))[1])
    await rig.create(pod("p7", nodeName="n9"))
    assert asked == [("field", "n9")]  # The watch of its name needs no matching.


async def test_a_cancelled_watch_leaves_the_cache(rig):
    stream = await rig.client.watch(rig.path("secrets"), {})
    storage = (await rig.server.registry.named("secrets")).storage
    assert "1 watchers" in repr(storage)
    stream.cancel()
    await rig.until(lambda: "0 watchers" in repr(storage) and not len(rig.server.watches))


async def test_a_watch_from_before_the_history_gets_a_410_event(rig, monkeypatch):
    monkeypatch.setattr(cache, "HISTORY", 2)
    a, b, *_ = [await rig.create(configmap(name)) for name in "abcd"]
    path, params = rig.path("configmaps"), {"timeoutSeconds": "1"}
    (error,) = await events(await rig.client.watch(path, params | {"resourceVersion": version(a)}))
    assert (error["type"], error["object"]["code"], error["object"]["reason"]) == ("ERROR", 410, "Expired")
    replayed = await events(await rig.client.watch(path, params | {"resourceVersion": version(b)}))
    assert [event["object"]["metadata"]["name"] for event in replayed] == ["c", "d"]


async def test_compaction_expires_pages_exact_lists_and_uncached_watches(rig):
    for name in "abc":
        await rig.create(configmap(name))
    path = rig.path("configmaps")
    first = await rig.client.get(path, {"limit": "1"})
    await rig.create(configmap("d"))
    await rig.server.store.compact(int(version(await rig.create(configmap("e")))))
    for params in (
        {"limit": "1", "continue": first["metadata"]["continue"]},
        {"resourceVersion": version(first), "resourceVersionMatch": "Exact"},
    ):
        with pytest.raises(ApiError) as failure:
            await rig.client.get(path, params)
        assert (failure.value.code, failure.value.reason) == (410, "Expired")
    stream = await rig.client.watch(rig.path("events"), {"resourceVersion": version(first)})
    assert [event["object"]["code"] for event in await events(stream)] == [410]


@pytest.mark.parametrize("plural", ["secrets", "events"])
@pytest.mark.parametrize(("wanted", "count"), [("true", 3), ("false", 0)])
async def test_bookmarks_come_each_minute_and_at_the_end(rig, plural, wanted, count):
    start = version(await rig.client.get(rig.path(plural)))
    params = {"resourceVersion": start, "allowWatchBookmarks": wanted, "timeoutSeconds": "70"}
    stream = await rig.client.watch(rig.path(plural), params)
    latest = version(await rig.create(configmap()))
    seen = [(event["type"], version(event["object"])) for event in await events(stream)]
    assert seen == [("BOOKMARK", latest)] * count


async def test_bookmarks_are_spread_over_the_minute_as_the_connections_were(rig):
    async def bookmark_times(delay):
        await rig.clock.sleep(delay)
        async with connect(rig.server.access()) as client:
            began, times = rig.clock.now(), []
            params = {"resourceVersion": version(await rig.create(configmap(f"c{delay}")))}
            stream = await client.watch(rig.path("secrets"), params | {"allowWatchBookmarks": "true"})
            while len(times) < 2:
                assert b'"BOOKMARK"' in await stream.read()
                times.append(rig.clock.now() - began)
            return times

    for times in await asyncio.gather(*map(bookmark_times, (5.5, 25.5, 45.5, 110.5))):
        assert times == pytest.approx([60, 120], abs=8)


async def test_a_large_initial_state_does_not_count_as_a_slow_watcher(rig):
    for index in range(20):
        await rig.create(configmap(f"c{index:02}", {"k": "x" * 900_000}))
    stream = await rig.client.watch(rig.path("configmaps"), {"timeoutSeconds": "60"})
    await rig.create(configmap("a-later-one"))
    seen = names({"items": [event["object"] for event in await events(stream)]})
    assert seen == [*(f"c{index:02}" for index in range(20)), "a-later-one"]


@pytest.mark.slow
async def test_events_expire_after_an_hour(rig):
    await rig.create(manifest("v1", "Event", "e", involvedObject={"namespace": "default"}))
    await rig.until_gone("events", "e", within=2 * 3700)
    assert rig.clock.real(rig.clock.now()) >= 3600


async def test_a_long_watch_ends_on_time_though_its_timer_is_set_late(rig):
    began = time.monotonic()
    assert await events(await rig.client.watch(rig.path("secrets"), {"timeoutSeconds": "205"})) == []
    assert time.monotonic() - began == pytest.approx(205, abs=4)  # On virtual time.


async def test_history_ages_out_but_for_its_last_changes(rig):
    made = [await rig.create(configmap(f"map-{number}")) for number in range(110)]
    await asyncio.sleep(cache.HISTORY_SECONDS + 1)
    await rig.create(configmap("late"))
    for start, count in ((made[9], 1), (made[10], 100)):
        params = {"resourceVersion": version(start), "timeoutSeconds": "1"}
        seen = await events(await rig.client.watch(rig.path("configmaps"), params))
        assert (len(seen), seen[0]["type"]) == (count, "ERROR" if count == 1 else "ADDED")
