"""Events, sent one at a time through their own QPS bucket. Repeats raise a count."""

import asyncio
import logging
import time
from collections import OrderedDict, deque
from collections.abc import Mapping
from typing import NamedTuple

from kubejam_base.tasks import Tasks
from kubejam_wire.kube.client import REQUEST_ERRORS, Client
from kubejam_wire.kube.objects import Object, timestamp

log = logging.getLogger(__name__)

_QUEUED = 1000
_REMEMBERED = 256


class _Occurrence(NamedTuple):
    namespace: str
    pod: str
    uid: str
    type: str
    reason: str
    message: str


class EventRecorder:
    def __init__(self, client: Client, tasks: Tasks, node: str, labels: Mapping[str, str]) -> None:
        self._client = client
        self._tasks = tasks
        self._node = node
        self._labels = labels
        self._queue: deque[_Occurrence] = deque()
        self._sent: OrderedDict[_Occurrence, tuple[str, int]] = OrderedDict()
        self._sender: asyncio.Task[None] | None = None

    def record(self, pod: Object, kind: str, reason: str, message: str) -> None:
        """When the queue is full, the event is dropped, as client-go drops it."""
        if len(self._queue) < _QUEUED:
            self._queue.append(_Occurrence(pod["namespace"], pod["name"], pod["uid"], kind, reason, message))
            if self._sender is None:
                self._sender = self._tasks.spawn(self._send_all())

    async def _send_all(self) -> None:
        while self._queue:
            try:
                await self._send(self._queue.popleft())
            except REQUEST_ERRORS as error:
                log.debug("%s: an event was lost: %s", self._node, error)
        self._sender = None

    async def _send(self, event: _Occurrence) -> None:
        path, now = f"/api/v1/namespaces/{event.namespace}/events", timestamp()
        name, count = self._sent.pop(event, (f"{event.pod[:230]}.{time.time_ns():x}", 0))
        if count:
            await self._client.patch(f"{path}/{name}", {"count": count + 1, "lastTimestamp": now})
        else:
            await self._client.post(path, self._manifest(event, name, now))
        if event.type == "Warning":
            self._sent[event] = name, count + 1
            if len(self._sent) > _REMEMBERED:
                self._sent.popitem(last=False)

    def _manifest(self, event: _Occurrence, name: str, now: str) -> Object:
        about = {"namespace": event.namespace, "name": event.pod, "uid": event.uid}
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "labels": dict(self._labels)},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "source": {"component": "kubelet", "host": self._node},
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
