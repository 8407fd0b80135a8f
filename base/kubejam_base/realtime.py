"""The machine's own clocks, which keep running when a test freezes time.

A `Cluster` shares its process with the user's tests. freezegun, time-machine and `mock.patch` replace
the functions of `time` and `datetime` for every thread, which would stop the cluster's timers and give
it certificates that have expired. A real cluster does not notice a test's clock, so ours does not either.
"""

import datetime
import sys
import time as system
from collections.abc import Callable
from functools import partial

_MONOTONIC = getattr(system, "CLOCK_UPTIME_RAW", system.CLOCK_MONOTONIC)  # macOS has the first.

monotonic: Callable[[], float] = partial(system.clock_gettime, _MONOTONIC)
"""Reads the same clock as an unpatched `time.monotonic`."""


def time_ns() -> int:
    # time-machine patches the C function itself, and offers the original.
    machine = sys.modules.get("time_machine")
    escape_hatch = getattr(machine, "escape_hatch", None)
    if escape_hatch is not None and escape_hatch.is_travelling():
        return int(escape_hatch.time.time_ns())
    return system.clock_gettime_ns(system.CLOCK_REALTIME)


def time() -> float:
    return time_ns() / 1e9


def utc_now() -> datetime.datetime:
    return datetime.datetime.fromtimestamp(time(), datetime.UTC)
