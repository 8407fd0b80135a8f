"""Watches that stay open for the whole run. They have no task, and never list."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from kubejam.load.measure.tally import Operation
from kubejam.load.measure.watching import WatchCall, WatchedObject
from kubejam.load.traffic.sender import Sender
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.client import ApiError, Params, with_query

_LEAST_LIFE = 1.0
"""A watch that ends sooner waits out the rest before it opens again."""


@dataclass(frozen=True, slots=True)
class Subject:
    """What is watched, and who hears of it: each event, and when its watch last began afresh."""

    operation: Operation
    path: str
    listener: Callable[[str, WatchedObject, float], None]
    pool: Pool | None = None


class HeldWatch:
    __slots__ = ("_params", "_sender", "_timer", "call", "since", "subject", "version")

    def __init__(self, sender: Sender, subject: Subject, params: Params, version: str) -> None:
        self.subject = subject
        self.version = version
        self.since = time.monotonic()
        self._sender = sender
        self._params = params
        self._timer: asyncio.TimerHandle | None = None
        self._open()

    @property
    def opening(self) -> bool:
        return self.call in self._sender.meter.open

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self.call.stream is not None:
            self.call.stream.cancel()

    def open_again(self) -> None:
        delay = max(0.0, self.call.due + _LEAST_LIFE - time.monotonic())
        self._timer = asyncio.get_running_loop().call_later(delay, self._open)

    def _open(self) -> None:
        params = {
            **self._params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.version,
        }
        self.call: _HeldCall = _HeldCall(self._sender.meter, self.subject.operation, time.monotonic())
        self.call.watch = self
        request = self._sender.prepare("GET", with_query(self.subject.path, params))
        self._sender.send(self.call, request, self.subject.pool)


class _HeldCall(WatchCall):
    __slots__ = ("watch",)

    background = True
    watch: HeldWatch

    def event(self, event_type: str, obj: WatchedObject) -> None:
        self.watch.version = obj.metadata.resource_version
        if event_type != "BOOKMARK":
            self.watch.subject.listener(event_type, obj, self.watch.since)

    def fail(self, error: Exception) -> None:
        super().fail(error)
        if isinstance(error, ApiError) and error.code in (410, 504):  # Too old, or too new.
            self.watch.version = "0"
            self.watch.since = time.monotonic() + _LEAST_LIFE

    def ended(self) -> None:
        self.watch.open_again()
