"""Concurrent writers and watchers under faults, and a check of everything that each of them saw.

Every write to an object counts its `step` up under a precondition, so each object has one true
sequence. A watcher's events form runs: each begins with a list and lasts until a 410.

- No two acknowledged writes share a step, and the final list holds the last of them.
- Whoever saw a revision saw the same change in it.
- A run holds every revision in its span that anyone knows of, once and in order.
- Each event follows from the watcher's copy, and that copy ends as the final list.
"""

import asyncio
import random
from array import array
from bisect import bisect_right
from collections import Counter
from contextlib import AsyncExitStack, suppress
from itertools import count

import msgspec

from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.settings import EtcdSettings
from kubejam_base.clock import Clock
from kubejam_base.tasks import together
from kubejam_wire.client.errors import TransportError
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, connect
from tests.objects import configmap

MAPS = "/api/v1/namespaces/default/configmaps"
SHARED = [f"shared-{number}" for number in range(4)]
_WATCHES = {"verb": "watch"}
_RULES = [
    {"fault": "disconnect", "at": "now"},
    {"fault": "disconnect", "at": "now", "mode": "rst"},
    {"fault": "disconnect", "match": _WATCHES, "after_bytes": 700, "times": 2},
    {"fault": "goaway", "at": "now", "grace": "20ms"},
    {"fault": "goaway", "last_stream": "previous", "at": "request", "times": 2},
    {"fault": "reset_stream", "times": 3},
    {"fault": "lost_reply", "times": 3},
    {"fault": "compact"},
    {"fault": "end_body", "match": _WATCHES, "after_bytes": 1000, "times": 2},
    {"fault": "throttle", "match": _WATCHES, "bytes_per_second": 20_000, "duration": "300ms"},
    {"fault": "watch_buffer", "size": 5, "grace": "1ms", "duration": "300ms"},
    {"fault": "watch_buffer", "size": 5, "overflow": "resume", "duration": "300ms"},
]
_PAUSE = 0.01
_TIMEOUT = 30


async def start_server(stack, **etcd):
    settings = ServerSettings(controllers=("none",), etcd=EtcdSettings(**etcd))
    return await stack.enter_async_context(ControlPlane(settings, Clock()))


def version_of(obj):
    return int(obj["metadata"]["resourceVersion"])


def steps_of(listing):
    return {item["metadata"]["name"]: int(item["data"]["step"]) for item in listing["items"]}


class History:
    def __init__(self, server, seed, *, between_faults=150, upsets=()):
        """`upsets` are more async functions that disturb the server. Its restart is one already."""
        self.tally = Counter()
        self._server, self._seed, self._between_faults = server, seed, between_faults
        self._upsets = [*_RULES, server.restart, self._expire_watches, *upsets]
        self._changes = {}
        """A hash of the change in each revision."""
        self._last_steps = {}
        self._shared_steps = set()

    async def run(self, operations, writers=6, watchers=4):
        async with AsyncExitStack() as stack:
            access = self._server.access()
            clients = [
                await stack.enter_async_context(connect(access, timeout=_TIMEOUT)) for _ in range(writers)
            ]
            for name in SHARED:
                await self._write(clients[0], name, None)
            mirrors = [
                _Mirror(self, await stack.enter_async_context(connect(access))) for _ in range(watchers)
            ]
            async with asyncio.TaskGroup() as group:
                watching = [group.create_task(mirror.follow()) for mirror in mirrors]
                upsetting = group.create_task(self._upset(operations))
                await together(self._keep_writing(each, n, operations) for n, each in enumerate(clients))
                await upsetting
                self._server.faults.clear()
                last = version_of(await self._write(clients[0], "last", None))
                async with asyncio.timeout(_TIMEOUT):
                    while any(mirror.version < last for mirror in mirrors):
                        await asyncio.sleep(_PAUSE)
                for task in watching:
                    task.cancel()
            self._check(steps_of(await self._read(clients[0], MAPS)), mirrors)

    def note(self, event_type, obj):
        change = hash((event_type, obj["metadata"]["name"], *sorted(obj["data"].items())))
        assert self._changes.setdefault(version_of(obj), change) == change, (
            f"two changes in one revision: {obj}"
        )

    def _check(self, final, mirrors):
        assert final == self._last_steps, "an acknowledged write is lost"
        known = sorted(self._changes)
        for mirror in mirrors:
            assert mirror.steps == final, "a watcher's copy is wrong"
            for start, *seen in mirror.runs:
                due = known[bisect_right(known, start) : bisect_right(known, max(seen, default=start))]
                assert seen == due, f"a watcher missed {sorted({*due} - {*seen})[:5]}"

    async def _upset(self, operations):
        """In shuffled rounds, so that even a short run meets each."""
        rng, due = random.Random(self._seed), count(self._between_faults, self._between_faults)
        while True:
            for upset in rng.sample(self._upsets, len(self._upsets)):
                if (moment := next(due)) >= operations:
                    return
                while self.tally["operations"] < moment:
                    await asyncio.sleep(_PAUSE)
                await (upset() if callable(upset) else self._server.faults.add(upset))
                self.tally["faults"] += 1

    async def _expire_watches(self):
        faults = self._server.faults
        held = await faults.add({"fault": "delay", "match": _WATCHES, "at": "request"})
        await faults.add({"fault": "end_body", "match": _WATCHES, "at": "now"})
        await asyncio.sleep(_PAUSE)
        await self._server.compact()
        faults.remove(held.id)

    async def _keep_writing(self, client, writer, operations):
        rng, serials, own = random.Random(f"{self._seed}/{writer}"), count(), None
        while self.tally["operations"] < operations:
            if rng.random() < 0.25:
                name = rng.choice(SHARED)
                await self._write(client, name, await self._read(client, f"{MAPS}/{name}"))
            elif own is None:
                own = await self._write(client, f"own-{writer}-{next(serials)}", None)
            elif rng.random() < 0.8:
                own = await self._write(client, own["metadata"]["name"], own)
            else:
                own = await self._delete(client, own["metadata"]["name"])

    async def _write(self, client, name, current):
        """The object after its next step, whoever has taken that."""
        step = int(current["data"]["step"]) + 1 if current else 0
        precondition = {"resourceVersion": current["metadata"]["resourceVersion"]} if current else {}
        body = configmap(name, {"step": str(step), "by": str(id(client))}, **precondition)
        path = f"{MAPS}/{name}"
        try:
            stored = await self._insist(
                lambda: client.put(path, body) if current else client.post(MAPS, body)
            )
        except ApiError as error:
            assert error.code == 409, error
            stored = await self._read(client, path)
            assert int(stored["data"]["step"]) >= step, f"a conflict, but no newer state: {stored}"
        else:
            self.note("MODIFIED" if current else "ADDED", stored)
            if name in SHARED:
                assert (name, step) not in self._shared_steps, f"two writers took step {step} of {name}"
                self._shared_steps.add((name, step))
        self._last_steps[name] = max(self._last_steps.get(name, 0), step)
        return stored

    async def _delete(self, client, name):
        try:
            await self._insist(lambda: client.delete(f"{MAPS}/{name}"))
        except ApiError as error:
            assert error.code == 404, error
        del self._last_steps[name]

    async def _read(self, client, path):
        return await self._insist(lambda: client.get(path))

    async def _insist(self, ask):
        """Ask until the answer is certain. A precondition makes a write safe to repeat."""
        self.tally["operations"] += 1
        async with asyncio.timeout(4 * _TIMEOUT):
            while True:
                try:
                    return await ask()
                except REQUEST_ERRORS as error:
                    if isinstance(error, ApiError) and error.code != 504:
                        raise
                    self.tally["answers lost"] += 1
                    await asyncio.sleep(_PAUSE)


class _Mirror:
    def __init__(self, history, client):
        self.steps, self.version, self.runs = {}, 0, []
        self._history, self._client = history, client

    async def follow(self):
        expired = True
        while True:
            try:
                if expired:
                    listing = await self._client.get(MAPS)
                    assert version_of(listing) >= self.version, "a list went back in time"
                    self.steps, self.version, expired = steps_of(listing), version_of(listing), False
                    self.runs.append(array("q", [self.version]))
                await self._watch()
            except TransportError:
                await asyncio.sleep(_PAUSE)
            except ApiError as error:
                assert error.code in (410, 504), error
                expired |= error.code == 410
                self._history.tally["410s"] += error.code == 410

    async def _watch(self):
        params = {"resourceVersion": str(self.version), "allowWatchBookmarks": "true"}
        with await self._client.watch(MAPS, params) as stream, suppress(TransportError):
            self._history.tally["watches"] += 1
            rest = b""
            while data := await stream.read():
                *lines, rest = (rest + data).split(b"\n")
                for event in map(msgspec.json.decode, lines):
                    self._apply(event["type"], event["object"])

    def _apply(self, event_type, obj):
        if event_type == "ERROR":
            raise ApiError.from_status(obj)
        assert version_of(obj) >= self.version + (event_type != "BOOKMARK"), f"out of order, or twice: {obj}"
        self.version = version_of(obj)
        if event_type != "BOOKMARK":
            name, step = obj["metadata"]["name"], int(obj["data"]["step"])
            before = {"ADDED": None, "MODIFIED": step - 1, "DELETED": step}[event_type]
            assert self.steps.pop(name, None) == before, f"a watcher missed a step before {obj}"
            if event_type != "DELETED":
                self.steps[name] = step
            self._history.note(event_type, obj)
            self._history.tally["events"] += 1
            self.runs[-1].append(self.version)
