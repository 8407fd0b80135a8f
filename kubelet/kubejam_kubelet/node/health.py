"""Tracks failed heartbeats, and closes the node's connections when they repeat."""

import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from kubejam_base import realtime
from kubejam_kubelet.meter import Meter
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.client import ApiError, RequestTimeout

log = logging.getLogger(__name__)

_FAILURES_KEPT = 1000


class Failure(NamedTuple):
    """A failed attempt. Its times are readings of `realtime.monotonic()`."""

    started: float
    ended: float
    starved: bool
    """It timed out while it waited for a stream on a full connection."""


class HeartbeatHealth:
    def __init__(
        self, name: str, pool: Pool, meter: Meter, on_missing: Callable[[], None], *, closes_busy: bool
    ) -> None:
        """`on_missing` is called when the server seems to have lost the Node or its Lease."""
        self.failed = 0
        self.recent_failures: deque[Failure] = deque(maxlen=_FAILURES_KEPT)
        self.on_missing = on_missing
        self._name = name
        self._pool = pool
        self._meter = meter
        self._closes_busy = closes_busy
        self._last_error = ""

    def note_success(self) -> None:
        if self._last_error:
            log.info("%s: a heartbeat got through again", self._name)
        self._last_error = ""

    def note_failure(self, started: float, error: Exception, *, repeated: bool = False) -> None:
        """A `repeated` failure, which is not the first of its round, closes connections."""
        starved = isinstance(error, RequestTimeout) and error.starved
        self.failed += 1
        self._meter.heartbeat_failures[_cause(error)] += 1
        if has_code(error, 404):
            self.on_missing()
        self.recent_failures.append(Failure(started, realtime.monotonic(), starved))
        if starved or str(error) != self._last_error:
            log.warning("%s: a heartbeat failed: %s", self._name, error)
        self._last_error = str(error)
        if repeated and not has_code(error, 409):
            self._close_connections()

    def _close_connections(self) -> None:
        if not self._closes_busy:
            self._pool.close_idle()
            return
        if self._pool.full:
            log.warning("%s: closing every connection, so every watch opens again", self._name)
        self._pool.close_all()


def has_code(error: Exception, code: int) -> bool:
    return isinstance(error, ApiError) and error.code == code


def _cause(error: Exception) -> str:
    if isinstance(error, RequestTimeout):
        return "no_stream" if error.starved else "timeout"
    return "response" if isinstance(error, ApiError) else "connection"
