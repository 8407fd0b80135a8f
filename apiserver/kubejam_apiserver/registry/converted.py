"""The storage of one version of a custom resource that is converted by a webhook.

It wraps the ordinary storage, which holds objects at whichever version they were written in. Every
read converts them to this version, and every write converts to the version that is stored now.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import cast

from msgspec.structs import replace

from kubejam_apiserver import status
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.storage.cache import CachedStorage
from kubejam_apiserver.storage.etcd import EtcdStorage, Follower
from kubejam_apiserver.storage.paging import ListOptions, Page
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection
from kubejam_apiserver.storage.watching import Sink, Subscription, WatchEvent
from kubejam_apiserver.webhooks.client import WebhookClient
from kubejam_apiserver.webhooks.conversion import OBJECTS_PER_CALL, convert
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.objects import Object

_MOST_WAITING_EVENTS = 10_000


class ConvertedRecord(Record):
    __slots__ = ("source",)

    def __init__(self, obj: Object, source: Record) -> None:
        super().__init__(source.namespace, source.name, Record.of(obj).value, source.revision)
        self.source = source
        """The same object as it is stored."""


class ConvertedStorage(EtcdStorage):
    def __init__(self, inner: EtcdStorage, resource: Resource, webhooks: WebhookClient, tasks: Tasks) -> None:
        assert resource.versions is not None
        super().__init__(inner.client, "", resource.rules)
        self._inner = cast(CachedStorage, inner)
        self._resource = resource
        self._versions = resource.versions
        self._convert = partial(convert, webhooks, resource)
        self._tasks = tasks

    @property
    def revision(self) -> int:
        return self._inner.revision

    @property
    def count(self) -> int:
        return self._inner.count

    def follow(self, follower: Follower) -> None:
        """Followers get objects as they are stored. They read only metadata, which all versions share."""
        self._inner.follow(follower)

    async def get(self, namespace: str, name: str, min_version: int = 0) -> Record | None:
        record = await self._inner.get(namespace, name, min_version)
        return record and (await self.read([record]))[0]

    async def put(self, record: Record, replacing: int) -> Record | None:
        stored, shown = await self.round_trip(record)
        written = await self._inner.put(stored, replacing)
        return written and shown.at(written.revision)

    async def delete(self, record: Record) -> Record | None:
        return await self._inner.delete(record)

    async def page(self, selection: Selection, options: ListOptions) -> Page:
        inner = self._before_conversion(selection)
        page = await self._inner.page(inner, options)
        records = await self.read(page.records)
        if inner is selection:
            return replace(page, records=records)
        return replace(page, records=list(filter(selection.matches, records)), remaining=None)

    async def watch(
        self, selection: Selection, sink: Sink, *, version: int | None, initial: bool
    ) -> Subscription:
        inner = self._before_conversion(selection)
        watch = _ConvertedWatch(self.read, sink, self._tasks)
        if inner is not selection:
            known: list[Record] = []
            if not initial:
                page = await self.page(selection, ListOptions(version, exact=bool(version)))
                known = page.records
                version = page.revision
            watch.select = _Selector(selection, known).select
        watch.subscription = await self._inner.watch(inner, watch, version=version, initial=initial)
        return watch

    async def read(self, records: Sequence[Record]) -> list[Record]:
        """Convert records as they are stored to this version."""
        converted: list[Record] = []
        for start in range(0, len(records), OBJECTS_PER_CALL):
            batch = records[start : start + OBJECTS_PER_CALL]
            objects = [self._versions.with_defaults(record.decode()) for record in batch]
            results = await self._convert(objects, self._resource.api_version)
            converted += map(ConvertedRecord, results, batch)
        return converted

    async def round_trip(self, record: Record) -> tuple[Record, Record]:
        """Return a record as it would be stored, and as it would then be read."""
        (obj,) = await self._convert([record.decode()], self._versions.stored)
        stored = Record.of(obj, record.revision)
        return stored, (await self.read([stored]))[0]

    def _before_conversion(self, selection: Selection) -> Selection:
        """Selectable fields differ between versions, so they can be matched only after conversion."""
        return (
            selection
            if selection.plain or not self.rules.fields
            else Selection(self.rules, selection.namespace)
        )


class _Selector:
    """Narrows a watch to a selection, by remembering which objects are in it."""

    def __init__(self, selection: Selection, selected: list[Record]) -> None:
        self._selection = selection
        self._selected = {(record.namespace, record.name) for record in selected}

    def select(self, event_type: str, record: Record) -> WatchEvent | None:
        key = record.namespace, record.name
        was_selected = key in self._selected
        if event_type != "DELETED" and self._selection.matches(record):
            self._selected.add(key)
            return "MODIFIED" if was_selected else "ADDED", record
        self._selected.discard(key)
        return ("DELETED", record) if was_selected else None


class _ConvertedWatch:
    """Queues what storage reports, and passes it on in order. It has a task only while something waits."""

    def __init__(
        self, read: Callable[[list[Record]], Awaitable[list[Record]]], sink: Sink, tasks: Tasks
    ) -> None:
        self.subscription: Subscription | None = None
        self.select: Callable[[str, Record], WatchEvent | None] = lambda *event: event
        self._read = read
        self._sink = sink
        self._tasks = tasks
        self._waiting: deque[WatchEvent | Iterator[WatchEvent] | Callable[[], None]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._cancelled = False

    def request_bookmark(self) -> None:
        if self.subscription is not None:
            self.subscription.request_bookmark()

    def cancel(self) -> None:
        self._cancelled = True
        self._waiting.clear()
        if self._task is not None:
            self._task.cancel()
        if self.subscription is not None:
            self.subscription.cancel()

    def backlog(self, events: Iterator[WatchEvent]) -> None:
        self._queue(events)

    def caught_up(self, revision: int) -> None:
        self._queue(partial(self._sink.caught_up, revision))

    def event(self, event_type: str, record: Record) -> None:
        self._queue((event_type, record))

    def bookmark(self, revision: int) -> None:
        if self._task is None:
            self._sink.bookmark(revision)

    def ended(self, error: status.StatusError | None) -> None:
        self._queue(partial(self._sink.ended, error))

    def _queue(self, item: WatchEvent | Iterator[WatchEvent] | Callable[[], None]) -> None:
        if len(self._waiting) >= _MOST_WAITING_EVENTS:
            self.cancel()
            self._sink.ended(None)
        elif not self._cancelled:
            self._waiting.append(item)
            self._task = self._task or self._tasks.spawn(self._drain())

    async def _drain(self) -> None:
        try:
            while self._waiting:
                item = self._waiting.popleft()
                if callable(item):
                    item()
                elif isinstance(item, tuple):
                    for event in await self._convert([item]):
                        self._sink.event(*event)
                else:
                    while batch := list(islice(item, OBJECTS_PER_CALL)):
                        self._sink.backlog(iter(await self._convert(batch)))
        except status.StatusError as error:
            self._sink.ended(error)
            self.cancel()
        self._task = None

    async def _convert(self, events: list[WatchEvent]) -> list[WatchEvent]:
        records = await self._read([record for _, record in events])
        selected = (self.select(event[0], record) for event, record in zip(events, records, strict=True))
        return [event for event in selected if event is not None]
