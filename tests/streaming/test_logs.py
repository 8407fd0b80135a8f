import re

from tests.objects import container, pod
from tests.streaming.site import POD
from tests.waiting import eventually


async def test_the_options_choose_the_lines(site):
    for query, text in {
        "": "one\ntwo\nthree\n",
        "tailLines=1": "three\n",
        "tailLines=0": "",
        "tailLines=9&limitBytes=6": "one\ntw",
        "follow=true&limitBytes=2": "on",
        "sinceSeconds=600&container=main": "one\ntwo\nthree\n",
        "sinceTime=2001-01-01T00:00:00%2B02:00&tailLines=2": "two\nthree\n",
        "sinceTime=2999-01-01T00:00:00Z": "",
    }.items():
        reply = await site.http.get(f"{POD}/log?{query}")
        assert (reply.status_code, reply.headers["content-type"], reply.text) == (200, "text/plain", text), (
            query
        )
    stamped = (await site.http.get(f"{POD}/log?timestamps=true&tailLines=1")).text
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z three\n", stamped)


async def test_following_ends_with_the_container_and_a_reader_that_leaves_is_forgotten(site):
    run = site.run
    async with (
        site.client(http2=True) as http,
        http.stream("GET", f"{POD}/log?follow=true&tailLines=1") as reply,
    ):
        async with site.http.stream("GET", f"{POD}/log?follow=true"):
            await eventually(lambda: len(run._listeners) == 2)
        await eventually(lambda: len(run._listeners) == 1)
        lines = reply.aiter_lines()
        assert await anext(lines) == "three"
        run.write("four")
        assert await anext(lines) == "four"
        await site.rig.delete("pods", "a", gracePeriodSeconds=0)
        assert [line async for line in lines] == []


async def test_a_log_larger_than_the_backlog_limit_arrives_whole(site):
    site.run.write(("x" * 999 + "\n") * 12_000)
    assert len((await site.http.get(f"{POD}/log?tailLines=12000")).content) == 12_000_000


async def test_a_log_over_a_websocket_starts_with_an_empty_message(site):
    async with site.websocket(f"{POD}/log?tailLines=1", "binary.k8s.io") as socket:
        assert await socket.rest() == [b"", b"three\n"]
    async with site.websocket(f"{POD}/log?tailLines=1", "base64.binary.k8s.io") as socket:
        assert await socket.rest() == ["", "dGhyZWUK"]


async def test_containers_that_have_crashed_or_not_started(site):
    site.add_rule(match={"container": "crash"}, logs=["boom"], run_for="1ms", exit_code=1)
    site.add_rule(match={"container": "pull"}, image_pull_error="not found")
    await site.rig.create(pod("b", containers=[container("crash"), container("pull")]))
    log = POD.replace("pods/a", "pods/b/log")

    async def says(query, pattern):
        return re.search(pattern, (await site.http.get(f"{log}?{query}")).text)

    await eventually(lambda: says("container=crash&previous=true", "^boom\n$"))
    await eventually(lambda: says("container=pull", "is waiting to start: (image can't|trying and failing)"))
    reply = await site.http.get(f"{POD}/log?previous=true")
    message = 'previous terminated container "main" in pod "a" not found'
    assert (reply.status_code, reply.json()["message"]) == (400, message)


async def test_a_fault_that_ends_a_followed_log_releases_the_kubelet(site):
    async with site.http.stream("GET", f"{POD}/log?follow=true") as reply:
        await eventually(lambda: site.run._listeners)
        links = site.rig.server.listener.links
        (exchange,) = (
            each for link in links for each in link.http.exchanges.values() if "/log" in each.target
        )
        exchange.truncate(between_writes=True)
        await reply.aread()
    await eventually(lambda: not site.run._listeners)
