"""Records Events as client-go does. They are sent one at a time, through a QPS bucket of their own.

- An Event that repeats is a PATCH that raises its count.
- From the tenth different message for one reason, the messages share one combined Event.
- The spam filter lets 25 Events of each type through for an object, and then one every five minutes.
"""

import asyncio
import logging
import random
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from kubejam_base import realtime
from kubejam_base.tasks import Tasks
from kubejam_wire.client.errors import TransportError
from kubejam_wire.kube.client import ApiError, Client
from kubejam_wire.kube.objects import Object, timestamp

log = logging.getLogger(__name__)

NORMAL = "Normal"
WARNING = "Warning"

_MAX_QUEUED = 1000
_MAX_SERIES = 64
_SPAM_BURST = 25
_SPAM_PERIOD = 300.0
_ROUNDING = 1e-6
_COMBINE_FROM = 10
_COMBINE_WINDOW = 600.0
_COMBINED = "(combined from similar events): "
_TRIES = 12
_RETRY_AFTER = 10.0


class _Series(msgspec.Struct, eq=False):
    """The occurrences that share one Event object."""

    reason: str
    key: int | None
    """A hash of the type, field and message. The combined Event of a reason has None."""
    first_nanoseconds: int
    count: int = 0
    last_seen: float = 0


class Subject:
    """A pod or a node, with the history of the Events about it. A node has no namespace."""

    __slots__ = ("_normal_refilled", "_series", "_warning_refilled", "name", "namespace", "uid")

    def __init__(self, namespace: str, name: str, uid: str) -> None:
        self.namespace = namespace
        self.name = name
        self.uid = uid
        self._series: list[_Series] = []
        # The times at which the spam filter's two buckets are full again.
        self._normal_refilled = self._warning_refilled = 0.0

    def count(self, reason: str, key: int, now: float) -> _Series:
        """Add an occurrence to the series that it belongs to, and return that series."""
        similar = [series for series in self._series if series.reason == reason]
        recent = {s.key for s in similar if now - s.last_seen <= _COMBINE_WINDOW} | {key}
        wanted = None if None in recent or len(recent) >= _COMBINE_FROM else key
        series = next((s for s in similar if s.key == wanted), None)
        if series is None:
            series = _Series(reason, wanted, realtime.time_ns())
        else:
            self._series.remove(series)
        self._series = [*self._series[1 - _MAX_SERIES :], series]
        series.count += 1
        series.last_seen = now
        return series

    def passes_spam_filter(self, kind: str, now: float) -> bool:
        refilled = max(now, self._normal_refilled if kind == NORMAL else self._warning_refilled)
        if refilled - now > (_SPAM_BURST - 1) * _SPAM_PERIOD + _ROUNDING:
            return False
        if kind == NORMAL:
            self._normal_refilled = refilled + _SPAM_PERIOD
        else:
            self._warning_refilled = refilled + _SPAM_PERIOD
        return True


class _Occurrence(NamedTuple):
    subject: Subject
    field: str
    type: str
    reason: str
    message: str
    first_nanoseconds: int
    number: int
    time: float


class EventRecorder:
    def __init__(
        self, client: Client, tasks: Tasks, rng: random.Random, node: str, labels: Mapping[str, str]
    ) -> None:
        self._client = client
        self._tasks = tasks
        self._rng = rng
        self._node = node
        self._labels = labels
        self._queue: deque[_Occurrence] = deque()
        self._sender: asyncio.Task[None] | None = None

    def record(self, subject: Subject, kind: str, reason: str, message: str, field: str = "") -> None:
        """Queue an Event. It is dropped if the queue is full. `field` names a container of a pod."""
        now = self._client.clock.now()
        series = subject.count(reason, hash((kind, field, message)), now)
        if len(self._queue) >= _MAX_QUEUED or not subject.passes_spam_filter(kind, now):
            return
        if series.key is None:
            message = _COMBINED + message
        first = series.first_nanoseconds
        self._queue.append(
            _Occurrence(subject, field, kind, reason, message, first, series.count, realtime.time())
        )
        if self._sender is None:
            self._sender = self._tasks.spawn(self._send_all())

    async def _send_all(self) -> None:
        try:
            while self._queue:
                await self._send_with_retries(self._queue.popleft())
        finally:
            self._sender = None

    async def _send_with_retries(self, event: _Occurrence) -> None:
        for tried in range(1, _TRIES + 1):
            try:
                await self._send(event)
                return
            except ApiError as error:
                log.debug("%s: the server refused an event: %s", self._node, error)
                return
            except TransportError as error:
                log.debug("%s: an event was not sent: %s", self._node, error)
            if tried < _TRIES:
                await self._client.clock.sleep(_RETRY_AFTER * (self._rng.random() if tried == 1 else 1))

    async def _send(self, event: _Occurrence) -> None:
        path = f"/api/v1/namespaces/{event.subject.namespace or 'default'}/events"
        name = f"{event.subject.name[:230].rstrip('.-')}.{event.first_nanoseconds:x}"
        latest = {"count": event.number, "lastTimestamp": timestamp(event.time), "message": event.message}
        if event.number > 1:
            try:
                await self._client.patch(f"{path}/{name}", latest)
                return
            except ApiError as error:
                if error.code != 404:
                    raise
        await self._client.post(path, self._manifest(event, name) | latest)

    def _manifest(self, event: _Occurrence, name: str) -> Object:
        subject = event.subject
        about = {"kind": "Node", "name": subject.name, "uid": subject.uid}
        if subject.namespace:
            about |= {"apiVersion": "v1", "kind": "Pod", "namespace": subject.namespace}
        if event.field:
            about["fieldPath"] = event.field
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "labels": dict(self._labels)},
            "involvedObject": about,
            "source": {"component": "kubelet", "host": self._node},
            "reportingComponent": "kubelet",
            "reportingInstance": self._node,
            "type": event.type,
            "reason": event.reason,
            "firstTimestamp": timestamp(event.first_nanoseconds / 1e9),
        }
