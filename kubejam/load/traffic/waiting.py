"""Waits for a part of the set-up, for as long as it makes progress."""

import asyncio
import time
from collections.abc import Callable

POLL = 0.02

_STALLED = 3.0
"""Set-up goes on without what has made no progress for this long. A starved node never will."""


async def wait_until_none(remaining: Callable[[], int]) -> bool:
    """Return True once nothing remains, or False if the count has stopped changing."""
    last = -1
    since = time.monotonic()
    while left := remaining():
        if left != last:
            last = left
            since = time.monotonic()
        elif time.monotonic() - since > _STALLED:
            return False
        await asyncio.sleep(POLL)
    return True
