"""The client and the reflector, against a server whose every answer the test chooses."""

import asyncio
import json
import random
import time
from urllib.parse import parse_qsl

import pytest

from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import ApiError, Client
from kubejam_wire.kube.ratelimit import Backoff, TokenBucket
from kubejam_wire.kube.reflector import Reflector, ReflectorContext, ReflectorSettings

OLD = ReflectorSettings(Backoff(1, 1), False, False, False)


class Script:
    def __init__(self, site):
        self.site, self.seen, self._requests = site, [], asyncio.Queue()
        site.app.api = self._hold

    async def _hold(self, exchange, rest):
        self._requests.put_nowait((exchange, dict(parse_qsl(rest.partition("?")[2]))))
        await asyncio.Event().wait()

    async def next(self):
        self.exchange, query = await asyncio.wait_for(self._requests.get(), 600)
        return query

    def reply(self, body, status=200, headers=()):
        self.exchange.respond(status, headers, json.dumps(body).encode())
        self.exchange.task.cancel()

    async def listed(self, version):
        query = await self.next()
        assert "watch" not in query
        self.reply({"metadata": {"resourceVersion": version}, "items": []})
        return query

    async def watched(self):
        query = await self.next()
        assert query["watch"] == "true"
        self.exchange.start(200, [])
        self.exchange.task.cancel()
        return query

    def event(self, kind, version):
        line = json.dumps({"type": kind, "object": {"metadata": {"resourceVersion": version}}})
        self.exchange.write(line[:9].encode())
        self.exchange.write(line[9:].encode() + b"\n")

    def client(self, speed=1, **options):
        return Client(Access(self.site.endpoint), self.site.pool(), Clock(speed), **options)

    def reflect(self, settings=None, speed=1):
        tasks = Tasks()
        settings = settings or ReflectorSettings()
        context = ReflectorContext(self.client(speed), settings, tasks, random.Random(1))
        reflector = Reflector(context, "/api/things", "metadata.name=a", self)
        self.site.stack.push_async_callback(tasks.aclose)
        self.site.stack.callback(reflector.stop)
        reflector.start()

    def replace(self, items):
        self.seen.append("list")

    def apply(self, kind, obj):
        self.seen.append(kind)


@pytest.fixture
async def script(virtual_time, serve):
    return Script(await serve())


async def test_it_lists_then_watches_with_real_seconds_on_the_wire(script):
    script.reflect(speed=10)
    selector = {"fieldSelector": "metadata.name=a"}
    assert await script.listed("7") == selector | {"limit": "500", "resourceVersion": "0"}
    query = await script.watched()
    seconds = int(query.pop("timeoutSeconds"))
    assert 30 <= seconds <= 60 and query.pop("timeout") == f"{seconds}s"
    assert query == selector | {"resourceVersion": "7", "watch": "true", "allowWatchBookmarks": "true"}


@pytest.mark.parametrize("ending", ["cleanly", "with its connection"])
async def test_a_watch_that_ends_resumes_from_its_last_event_or_bookmark(script, ending):
    script.reflect()
    await script.listed("7")
    await script.watched()
    script.event("ADDED", "8")
    script.event("BOOKMARK", "9")
    script.exchange.end() if ending == "cleanly" else script.exchange.link.close()
    assert (await script.watched())["resourceVersion"] == "9"
    assert script.seen == ["list", "ADDED"]


@pytest.mark.parametrize(("settings", "version"), [(OLD, "0"), (None, "7")])
@pytest.mark.parametrize("last_words", [b"", b'{"type":"ERROR","object":{"code":410}}\n', b"not json\n"])
async def test_a_short_or_failed_watch_pauses_and_lists_again(script, last_words, settings, version):
    script.reflect(settings)
    await script.listed("7")
    await script.watched()
    script.exchange.end(last_words)
    ended = time.monotonic()
    query = await script.listed("9")
    assert time.monotonic() - ended >= 0.8
    assert (query["resourceVersion"], "limit" in query) == (version, version == "0")


async def test_a_relist_that_gets_410_asks_for_the_latest(script):
    script.reflect()
    await script.listed("7")
    await script.watched()
    script.exchange.end()
    await script.next()
    script.reply({"message": "too old"}, 410)
    assert "resourceVersion" not in await script.listed("50")


@pytest.mark.parametrize(("settings", "then_watches"), [(OLD, False), (None, True)])
async def test_after_a_429_only_recent_releases_skip_the_list(script, settings, then_watches):
    script.reflect(settings)
    await script.listed("7")
    await script.next()
    script.reply({"message": "slow down"}, 429)
    assert ("watch" in await script.next()) == then_watches


async def test_the_client_follows_pages_and_retry_after(script):
    listing = asyncio.create_task(script.client().list("/api/things", {"resourceVersion": "0"}))
    await script.next()
    script.reply({"metadata": {"resourceVersion": "5", "continue": "more"}, "items": [1]})
    assert await script.next() == {"continue": "more"}
    script.reply({}, 429, [("retry-after", "3")])
    refused = time.monotonic()
    await script.next()
    assert time.monotonic() - refused >= 3
    script.reply({"metadata": {"resourceVersion": "5"}, "items": [2]})
    assert (await listing)["items"] == [1, 2]


async def test_an_error_that_is_not_a_status_still_has_its_code(script):
    with pytest.raises(ApiError, match="HTTP 403: no") as failure:
        await script.client().get("/deny")
    assert failure.value.code == 403


def test_the_bucket_allows_its_burst_and_then_its_rate():
    class Stopped(Clock):
        def now(self):
            return 0

    bucket = TokenBucket(Stopped(), qps=5, burst=10)
    assert [bucket.reserve() for _ in range(12)] == [0] * 10 + [0.2, 0.4]
