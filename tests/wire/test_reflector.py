"""The client and the reflector, against a server whose every answer the test chooses."""

import asyncio
import gzip
import json
import random
import time
from dataclasses import replace
from urllib.parse import parse_qsl

import pytest

from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_wire.client.connection import HealthCheck
from kubejam_wire.client.errors import DialError
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import ApiError, Client
from kubejam_wire.kube.media import PROTOBUF
from kubejam_wire.kube.protobuf.encoding import encode, encode_event
from kubejam_wire.kube.ratelimit import Backoff, TokenBucket
from kubejam_wire.kube.reflector import Reflector, ReflectorContext, ReflectorSettings

OLD = ReflectorSettings(Backoff(1, 1), False, False, False, times_watch_from_request=False)
TOO_LARGE = {"message": "Timeout: Too large resource version: 7, current: 5"}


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
        return Client(
            Access(self.site.endpoint),
            self.site.pool(health_check=HealthCheck(30, 15)),
            Clock(speed),
            **options,
        )

    def reflect(self, settings=None, speed=1, version=None, store=True, **options):
        tasks = Tasks()
        settings = settings or ReflectorSettings()
        context = ReflectorContext(
            self.client(speed, retries_reads=settings is not OLD, **options),
            settings,
            tasks,
            random.Random(1),
        )
        reflector = Reflector(context, "/api/things", "metadata.name=a", self if store else None)
        self.site.stack.push_async_callback(tasks.aclose)
        self.site.stack.callback(reflector.stop)
        reflector.start(version)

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


def error_event(**status):
    def send(script):
        script.exchange.start(200, [])
        script.exchange.end(json.dumps({"type": "ERROR", "object": status}).encode() + b"\n")

    return send


def refuse(status, body=None, **headers):
    return lambda script: script.reply(body or {}, status, [("retry-after", v) for v in headers.values()])


def disconnect(script):
    script.exchange.link.close()


def disconnect_in_the_body(script):
    script.exchange.start(200, [])
    script.exchange.write(b'{"items": [')
    script.exchange.link.close()


@pytest.mark.parametrize(
    ("failing", "failure", "then", "after"),
    [
        ("watch", disconnect, "watch", (1, 1)),
        ("watch", refuse(429, retry_after="3"), "watch", (3, 3)),
        ("watch", refuse(503, retry_after="3"), "watch", (3, 3)),
        ("watch", refuse(503), "list", (0.8, 1.6)),
        ("watch", refuse(410), "list", (0.8, 1.6)),
        ("watch", error_event(code=429, details={"retryAfterSeconds": 9}), "watch", (0.8, 1.6)),
        ("watch", error_event(code=500), "list", (0.8, 1.6)),
        ("watch", error_event(code=504, **TOO_LARGE), "list", (0.8, 1.6)),
        ("list", disconnect, "list", (1, 1)),
        ("list", disconnect_in_the_body, "list", (0.8, 1.6)),
        ("list", refuse(500), "list", (0.8, 1.6)),
    ],
)
async def test_each_failure_has_the_recovery_of_client_go(script, failing, failure, then, after):
    script.reflect(version="7" if failing == "watch" else None)
    await script.next()
    failure(script)
    failed = time.monotonic()
    query = await script.next()
    assert ("watch" if "watch" in query else "list") == then
    assert query["resourceVersion"] == ("7" if failing == "watch" else "0")
    assert after[0] <= time.monotonic() - failed < after[1] + 1.5


async def test_a_watch_that_loses_eleven_connections_is_asked_for_anew_without_a_list(script):
    script.reflect(version="7")
    for _ in range(11):
        assert "watch" in await script.next()
        disconnect(script)
    assert "watch" in await script.next()


async def test_a_dead_connection_leads_to_a_list(script):
    script.reflect(version="7")
    await script.watched()
    script.event("ADDED", "8")
    await asyncio.sleep(1)
    script.exchange.link._transport.pause_reading()
    assert (await script.listed("9"))["resourceVersion"] == "8"


@pytest.mark.parametrize(("settings", "then_watches"), [(OLD, False), (None, True)])
async def test_a_watch_is_timed_from_its_request_in_recent_releases(script, settings, then_watches):
    script.reflect(settings, version="7")
    await script.next()
    await asyncio.sleep(2)
    script.exchange.start(200, [])
    script.exchange.end()
    assert ("watch" in await script.next()) == then_watches


@pytest.mark.parametrize("failure", [refuse(410), refuse(504, TOO_LARGE)])
async def test_a_lost_version_is_left_out_until_a_list_succeeds(script, failure):
    script.reflect(version="7")
    await script.next()
    refuse(410)(script)
    assert (await script.next())["resourceVersion"] == "7"
    failure(script)
    assert await script.next() == {"fieldSelector": "metadata.name=a"}
    refuse(500)(script)
    assert await script.listed("50") == {"fieldSelector": "metadata.name=a", "limit": "500"}
    await script.next()
    refuse(410)(script)
    assert (await script.next())["resourceVersion"] == "50"


async def test_an_expired_page_leads_to_one_whole_list(script):
    script.reflect()
    await script.next()
    script.reply({"metadata": {"resourceVersion": "5", "continue": "more"}, "items": []})
    await script.next()
    refuse(410)(script)
    assert await script.next() == {"fieldSelector": "metadata.name=a", "resourceVersion": "0"}


@pytest.mark.parametrize("store", [True, False])
async def test_protobuf_is_read_from_a_gzipped_list_and_from_frames_cut_anywhere(script, store):
    def encoded(kind, version):
        return encode({"apiVersion": "v1", "kind": kind, "metadata": {"resourceVersion": version}})

    script.reflect(store=store, protobuf=True)
    await script.next()
    assert script.exchange.headers["accept-encoding"] == "gzip"
    headers = [("content-type", PROTOBUF), ("content-encoding", "gzip")]
    script.exchange.respond(200, headers, gzip.compress(encoded("ServiceList", "7")))
    assert (await script.next())["resourceVersion"] == "7"
    script.exchange.start(200, [("content-type", f"{PROTOBUF};stream=watch")])
    for byte in b"".join(encode_event("ADDED", encoded("Service", version)) for version in "89"):
        script.exchange.write(bytes([byte]))
    script.exchange.end()
    assert (await script.next())["resourceVersion"] == "9"
    assert script.seen == (["list", "ADDED", "ADDED"] if store else [])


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


@pytest.mark.parametrize("read", [Client.watch, Client.get])
async def test_a_read_that_a_dying_server_drops_in_the_handshake_is_sent_again(script, read):
    """The second attempt is refused, and after a refusal a reflector watches again instead of listing."""

    def die(reader, writer):
        dying.close()
        writer.close()

    dying = await asyncio.start_server(die, "127.0.0.1", 0)
    endpoint = replace(script.site.endpoint, port=dying.sockets[0].getsockname()[1])
    client = Client(Access(endpoint), Pool(endpoint), Clock(), retries_reads=True)
    script.site.stack.push_async_callback(client.pool.aclose)
    with pytest.raises(DialError, match="connection refused"):
        await read(client, "/api/things", {})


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
