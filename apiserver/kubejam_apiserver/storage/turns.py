"""Work on many objects, spread over turns of the event loop so that it delays no heartbeat."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from heapq import merge
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

SCANNED_PER_TURN = 1000
"""Objects that a list looks at before it lets other requests in."""


async def in_turns(items: Iterable[T], size: int = 0) -> AsyncIterator[list[T]]:
    """Yield the items as lists, and let other tasks run after each full one."""
    size = size or SCANNED_PER_TURN
    rest = iter(items)
    while some := list(islice(rest, size)):
        yield some
        if len(some) == size:
            await asyncio.sleep(0)


async def sorted_by_key(objects: dict[str, T]) -> list[T]:
    """Return the values as they are at the time of the call, in the order of their keys."""
    if len(objects) <= SCANNED_PER_TURN:
        return [objects[key] for key in sorted(objects)]
    # Only keys are sorted. With 150,000 pairs, the garbage collector would stop the server for over 100 ms.
    snapshot = objects.copy()
    runs = [sorted(some) async for some in in_turns(snapshot)]
    return [snapshot[key] async for some in in_turns(merge(*runs)) for key in some]
