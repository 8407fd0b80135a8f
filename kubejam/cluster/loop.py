"""The cluster's event loop. It shares a process with tests, which may freeze time or fork."""

import asyncio
import os
import selectors
import threading
import weakref
from collections.abc import Callable
from typing import Any

import anyio

from kubejam_base import realtime

_selectors: weakref.WeakSet[selectors.BaseSelector] = weakref.WeakSet()


class ClusterLoop(asyncio.SelectorEventLoop):
    """It is not uvloop, whose close never returns under `-W error` if a peer is still in its handshake."""

    def __init__(self) -> None:
        selector = selectors.DefaultSelector()
        _selectors.add(selector)
        super().__init__(selector)

    def time(self) -> float:
        return realtime.monotonic()


async def sleep_in_real_time(seconds: float) -> None:
    """Sleep on the caller's loop, whose own timers never ring while freezegun has stopped its clock."""
    over = anyio.Event()
    timer = threading.Timer(seconds, _scheduler_of_running_loop(), [over.set])
    timer.start()
    try:
        await over.wait()
    finally:
        timer.cancel()
        timer.join()


def on_asyncio() -> bool:
    """Whether the caller runs on asyncio. Otherwise it runs on trio."""
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False


def _scheduler_of_running_loop() -> Callable[[Callable[[], None]], Any]:
    if on_asyncio():
        return asyncio.get_running_loop().call_soon_threadsafe
    import trio

    return trio.lowlevel.current_trio_token().run_sync_soon


def _drop_inherited_sockets() -> None:
    """A forked child's copies would keep a connection open after the cluster has closed it.

    Each descriptor is replaced instead of closed, because a socket object still owns its number.
    """
    for selector in _selectors:
        for key in (selector.get_map() or {}).values():
            nothing = os.open(os.devnull, os.O_RDWR)
            os.dup2(nothing, key.fd, inheritable=False)
            os.close(nothing)
    _selectors.clear()


os.register_at_fork(after_in_child=_drop_inherited_sockets)
