"""Watches that stay open for the whole run. Each is a reflector, so it recovers as an informer does."""

import asyncio
import random
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from kubejam.load.cluster.requests import current_version
from kubejam.load.measure.call import Call
from kubejam.load.measure.watching import Writes
from kubejam.load.plan import Plan
from kubejam.load.profile import Watches
from kubejam.load.selectors import selector_params
from kubejam.load.traffic.background import observe, operation_of
from kubejam.load.traffic.sender import USER_AGENT, Sender
from kubejam.load.traffic.waiting import wait_until_none
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_kubelet.impersonation import impersonating
from kubejam_wire.client.stream import Request, Stream
from kubejam_wire.kube.client import Client
from kubejam_wire.kube.objects import Object
from kubejam_wire.kube.reflector import Reflector, ReflectorContext, ReflectorSettings

_OPENING_AT_ONCE = 64


class HeldWatches:
    """One shard's part of one entry of `watches`."""

    def __init__(
        self, entry: Watches, plan: Plan, sender: Sender, writes: Writes, rng: random.Random
    ) -> None:
        self.entry = entry
        self.reflectors: list[Reflector] = []
        self._resource = plan.resources[entry.resource]
        self._path = self._resource.path(plan.namespace)
        self._names = plan.shared_names(self._resource) if entry.scope == "object" else []
        self._sender = sender
        self._writes = writes
        self._tasks = Tasks()
        self._opening: list[Call] | None = None
        access = impersonating(sender.access, *entry.acting_as)
        protobuf = plan.profile.encoding == "protobuf"
        contexts = []
        for pool in sender.pools:
            client = _ObservedClient(
                access, pool, Clock(), user_agent=USER_AGENT, protobuf=protobuf, retries_reads=True
            )
            client.owner = self
            contexts.append(ReflectorContext(client, ReflectorSettings(), self._tasks, rng))
            pool.observe = _observe_stream
        self._contexts = cycle(contexts)

    async def grow(self, client: Client, numbers: Sequence[int]) -> None:
        """Open the watches with these numbers, apart from those that earlier steps have opened.

        They start at the current resourceVersion, so the set-up costs one small list and not one each.
        """
        version = await current_version(client, self._path)
        new = numbers[len(self.reflectors) :]
        moving = True
        for first in range(0, len(new), _OPENING_AT_ONCE):
            self._opening = []
            for number in new[first : first + _OPENING_AT_ONCE]:
                self._open(number, version)
            await asyncio.sleep(0)
            moving = moving and await wait_until_none(self._still_opening)
        self._opening = None

    def observe(self, stream: Stream) -> Call:
        prefix = self._sender.access.path_prefix
        operation = operation_of("watches", stream.request, prefix, self.entry.variant)
        call = observe(self._sender.meter, operation, stream)
        if self._opening is not None:
            self._opening.append(call)
        return call

    async def aclose(self) -> None:
        for reflector in self.reflectors:
            reflector.stop()
        await self._tasks.aclose()

    def _open(self, number: int, version: str) -> None:
        params = selector_params(self.entry.selector, self.entry.field_selector)
        name = self._names[number % len(self._names)] if self._names else ""
        fields = ",".join(filter(None, (name and f"metadata.name={name}", params.get("fieldSelector"))))
        if not params:  # With a selector, it is not known which writes the watch must see.
            self._writes.watchers[f"{self._path}/{name}".rstrip("/")] += 1
        store = _WriteObserver(self._writes, version, expected=not params)
        labels = params.get("labelSelector", "")
        self.reflectors.append(
            Reflector(next(self._contexts), self._path, fields, store, label_selector=labels)
        )
        self.reflectors[-1].start(version)

    def _still_opening(self) -> int:
        """Count the watches that are on their way. One that waits on a full connection is not."""
        full = any(pool.full for pool in self._sender.pools)
        unanswered = (call for call in self._opening or () if call in self._sender.meter.open)
        return sum(not (full and call.stream and call.stream.waiting) for call in unanswered)


class _WriteObserver:
    """A reflector's store that keeps no objects, and only tells `Writes` what it has seen."""

    __slots__ = ("_expected", "_version", "_writes")

    def __init__(self, writes: Writes, version: str, *, expected: bool) -> None:
        self._writes = writes
        self._version = version
        self._expected = expected

    def replace(self, items: list[Object]) -> None:
        """A list after a broken watch delivers the latest write to each object that changed meanwhile."""
        last = _order(self._version)
        for obj in sorted(items, key=lambda obj: _order(obj["metadata"]["resourceVersion"])):
            if _order(obj["metadata"]["resourceVersion"]) > last:
                self.apply("MODIFIED", obj)

    def apply(self, event_type: str, obj: Object) -> None:
        self._version = obj["metadata"]["resourceVersion"]
        if event_type != "DELETED":
            self._writes.seen(obj["metadata"].get("annotations"), self._version, expected=self._expected)


def _order(version: str) -> tuple[int, str]:
    return len(version), version


class _ObservedRequest(Request, frozen=True, kw_only=True):
    owner: HeldWatches


class _ObservedClient(Client):
    """Marks its requests, because it shares its pool with other entries of the profile."""

    owner: HeldWatches

    def prepare(self, *args: Any, **options: Any) -> Request:
        plain = super().prepare(*args, **options)
        return _ObservedRequest(plain.method, plain.target, plain.headers, plain.body, owner=self.owner)


def _observe_stream(stream: Stream) -> Any:
    return stream.request.owner.observe(stream) if isinstance(stream.request, _ObservedRequest) else None
